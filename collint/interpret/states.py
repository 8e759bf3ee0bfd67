"""Merges two states of a function, in which a cell may be written on one side only."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.join import Join
from collint.domain.objects import Object
from collint.domain.splitting import Split
from collint.domain.values import Value
from collint.domain.variation import UNIFORM
from collint.frontend.nodes import Const
from collint.index.symbols import Class
from collint.interpret.frame import PRESENCE, SHARDING, Cell, Frame, State


def merge_states(
    frame: Frame, policy: Join, a: State | None, b: State | None, before: State | None = None
) -> State | None:
    if a is None or b is None:
        return a or b
    split = policy if isinstance(policy, Split) and before else None
    merged: dict[tuple[int, int], Value] = {}

    def both(x: Value, y: Value) -> Value:
        """Aliases stay aliases."""
        key = (id(x), id(y))
        found = merged.get(key)
        if found is None:
            found = merged[key] = policy.values(x, y)
        return found

    theirs = b.variables
    variables = {**theirs, **a.variables}
    for name, x in a.variables.items():
        y = theirs.get(name, x)
        if x is not y:
            if split and before:
                split.before = before.variables.get(name)
            variables[name] = both(x, y)
    cells = a.cells
    if cells is not b.cells:
        others = b.cells
        changed = [cell for cell, x in cells.items() if others.get(cell) is not x]
        changed += [cell for cell in others if cell not in cells]
        cells = cells.copy()
        for cell in changed:
            ours, other = cells.get(cell), others.get(cell)
            held = _unwritten(frame, cell) if ours is None or other is None else None
            ours, other = ours or held, other or held
            if split and before:
                split.before = before.cells.get(cell) or held
            if ours and other:
                cells[cell] = policy.values(ours, other)
            else:  # Mostly a field of an object that only one side makes, such as a sampler.
                only = ours or other or v.PLAIN
                is_uneven = only.extent.length.varies
                cells[cell] = policy.alone(only, ours is not None) if is_uneven else only
                if (
                    before
                    and (split or only.constant is not OTHER)
                    and _is_plain_field(frame, cell, before)
                ):
                    presence = Value(split.implied if split else UNIFORM, elem=cells[cell])
                    cells[cell[0], PRESENCE.format(cell[1])] = presence
    return State(variables, cells, a.modes & b.modes)


def _is_plain_field(frame: Frame, cell: Cell, before: State) -> bool:
    """Whether it exists only where it is set: its object is older, and its class has no default."""
    owner, name = cell
    if type(owner) is not Object or not isinstance(owner.cls, Class) or name[:1] == "<":
        return False
    bases = (each for each in frame.machine.program.lineage(owner.cls) if isinstance(each, Class))
    is_older = owner not in frame.made or any(owner in e.refs for e in before.variables.values())
    return is_older and not any(name in each.code.fields for each in bases)


def _unwritten(frame: Frame, cell: Cell) -> Value | None:
    """What a cell holds on a path that has not written it, or None if it does not exist there."""
    owner, name = cell
    if name == SHARDING:
        return frame.inherited(cell) or v.PLAIN
    if type(owner) is Object and owner in frame.made and owner.is_built:
        return _default_of_class(frame, owner.cls, name)
    found = frame.inherited(cell)
    if found is None and (type(owner) is Class or (type(owner) is Object and owner.is_built)):
        found = _default_of_class(frame, owner.cls if type(owner) is Object else owner, name)
    if found is None and name.startswith("<?"):
        return v.FALSE
    if found is None and type(owner) is Object and not owner.is_built and name[:1] != "<":
        return v.opaque(owner.child(name))
    return found


def _default_of_class(frame: Frame, cls: object, name: str) -> Value | None:
    """What the body of a class, or of a base, gives a field. Only a literal is known."""
    for base in frame.machine.program.lineage(cls) if isinstance(cls, Class) else ():
        if isinstance(base, Class) and name in base.code.fields:
            default = base.code.fields[name].value
            if type(default) is Const:
                return v.literal(default.value)
            return None if default is None else v.PLAIN
    return None
