"""Records how models are wrapped, and finds out what holds for a given module."""

from __future__ import annotations

from collections.abc import Container, Iterator

from collint.domain import sharding as shardings
from collint.domain import values as v
from collint.domain.objects import ELEMENT, Object
from collint.domain.sharding import Sharding, Shardings
from collint.domain.values import Value
from collint.domain.variation import GIVEN, UNIFORM
from collint.frontend.names import last_name
from collint.index.scripts import Scripts
from collint.index.symbols import Class
from collint.interpret.exports import WRAPS
from collint.interpret.frame import SHARDING, Frame

MODULE = "torch.nn.Module"
SOME_PART = "<some part>"
"""The name of the child that stands for submodules which are found at run time."""
FITTING_ALONE = "fitting-alone"
"""The mode from making an optimizer for unwrapped weights until anything is wrapped."""
_NAMES = {"ddp": "DDP", "fsdp1": "FSDP", "fsdp2": "FSDP2", "zero3": "ZeRO-3"}


def strategy_name(sharding: Sharding) -> str:
    return _NAMES.get(sharding.strategy, sharding.strategy)


def _announce(frame: Frame, sharding: Sharding) -> None:
    step = sharding.witness[-1]
    frame.note("sharded-model", step.site, step.note)
    frame.modes -= {FITTING_ALONE}
    if sharding.strategy in _NAMES:
        frame.machine.exports.publish(frame.machine.home, WRAPS, Value(sharding=(sharding,)))
        frame.machine.wrappings.add(sharding._replace(guard=frozenset()))


def wrapper(frame: Frame, module: Value, sharding: Sharding) -> Value:
    """A new object round a module, as DDP makes. The module itself stays as it was."""
    _announce(frame, sharding)
    if not module.refs:
        module = v.opaque(frame.new_object(sharding.witness[-1].site, "model"))
    if sharding.strategy == "ddp" and any(obj.has_buffers for obj in module.objects):
        sharding = sharding._replace(options=sharding.options | {"buffers"})
    literals = tuple(each for each in module.literals if each is not None)
    both = shardings.join(module.sharding, (sharding,))
    return module._replace(sharding=both, literals=literals).without("unwrapped")


def wrap_in_place(frame: Frame, module: Value, sharding: Sharding) -> Value:
    """Change the module itself, as `fully_shard` does. What holds it now has a wrapped part."""
    _announce(frame, sharding)
    if not module.objects:
        module = v.opaque(frame.new_object(sharding.witness[-1].site, "model"))
    for obj in module.objects:
        obj.touch()
        _add(frame, obj, sharding)
        is_unknown = obj.name == SOME_PART
        for holder in obj.holders():
            if not _is_model(frame, holder):
                break
            _add(frame, holder, sharding._replace(reach="parts" if is_unknown else "part"))
            is_unknown = holder.name == SOME_PART
    return module


def _is_model(frame: Frame, obj: Object) -> bool:
    """A trainer that holds a sharded model is not sharded itself."""
    if not isinstance(obj.cls, Class):
        return obj.cls is None or frame.machine.program.specs.is_a(str(obj.cls), MODULE)
    return frame.machine.program.is_module(obj.cls)


def holds_settings(frame: Frame, obj: Object) -> bool:
    """A model holds its configuration too, and nothing in that is sharded with it."""
    program = frame.machine.program
    if not isinstance(obj.cls, Class):
        return obj.parent is not None and program.specs.is_named_like("@setting-names", obj.name)
    is_record = any(last_name(each) == "dataclass" for each in obj.cls.code.decorators)
    return is_record and not program.is_module(obj.cls)


def is_layer(frame: Frame, module: Value) -> bool:
    """Whether it is sure to be a part of a wrapped model."""
    holders = [obj.holder for obj in module.objects]
    return bool(holders) and all(
        each and _is_model(frame, each) and shardings_of(frame, v.reference(each))
        for each in holders
    )


def may_be_a_layer(frame: Frame, module: Value) -> bool:
    return any(obj.holder and _is_model(frame, obj.holder) for obj in module.objects)


def _add(frame: Frame, obj: Object, sharding: Sharding) -> None:
    known = (frame.read((obj, SHARDING)) or v.PLAIN).sharding
    both = Value(sharding=shardings.join(known, (sharding,)))
    frame.write((obj, SHARDING), both)
    if isinstance(obj.cls, Class):
        frame.machine.exports.publish(obj.cls, SHARDING, both)
    owner = obj.holder
    if owner is not None and isinstance(owner.cls, Class):
        for (holder, name), value in (*frame.cells.items(), *frame.reads.items()):
            if holder is owner and value is not None and obj in value.refs:
                frame.machine.exports.publish(
                    owner.cls, name, value._replace(sharding=both.sharding)
                )


def in_place(frame: Frame, value: Value) -> Shardings:
    found: Shardings = ()
    for obj in value.objects:
        if obj.is_touched and (cell := frame.read((obj, SHARDING))) is not None:
            found = shardings.join(found, cell.sharding)
    return found


def shardings_of(frame: Frame, value: Value, *, is_called: bool = False) -> Shardings:
    """All that makes this module communicate. That it is a unit is guessed only for a call."""
    found = shardings.join(value.sharding, in_place(frame, value))
    for obj in value.objects:
        if inherited := tuple(_inherited(frame, obj, is_called=is_called)):
            found = shardings.join(found, inherited)
    return found


def _inherited(frame: Frame, obj: Object, *, is_called: bool) -> Iterator[Sharding]:
    encoders = frame.machine.program.specs.listed["@encoders"]
    is_unit = is_called and (obj.name in encoders or obj.name == ELEMENT)
    for holder in obj.holders():
        if holds_settings(frame, holder):
            return
        cell = frame.read((holder, SHARDING)) if holder.is_touched else None
        for each in cell.sharding if cell else ():
            if each.reach == "all":
                yield each
            elif each.reach == "parts" and is_unit:
                assumption = "this submodule is wrapped as a unit of its own"
                yield each._replace(reach="self", assumption=each.assumption or assumption)


def inherited_by(value: Value, name: str, encoders: Container[str]) -> Shardings:
    """What a submodule gets from wrappings that are known only as facts about a value."""
    found = []
    for each in value.sharding:
        if each.reach == "all":
            found.append(each._replace(api=""))
        elif each.reach in ("parts", "part") and name in encoders:
            assumption = each.assumption or f"`{name}` is wrapped as a unit of its own"
            found.append(each._replace(api="", reach="self", assumption=assumption))
    return tuple(found)


def unwrapped(value: Value) -> Value:
    """The module inside its wrappers. Hooks on the module itself stay."""
    kept = tuple(
        each._replace(api="") for each in value.sharding if not each.api or each.reach != "self"
    )
    is_replica = value.sharding and value.content.level == GIVEN  # Its weights are no local data.
    content = UNIFORM if is_replica else value.content
    return value._replace(content=content, sharding=kept).noted("unwrapped")


def wrappings_nearby(frame: Frame, *, gathering: bool = False) -> list[Sharding]:
    """How code that can run together with this wraps models, the likeliest first."""
    machine = frame.machine
    program, found = machine.program, list(machine.wrappings)
    is_settled = any(each.gathers for each in found) or (found and machine.script)
    if machine.is_lone_script:
        return []
    for path, known in () if is_settled else machine.exports.wrappings(gathering=gathering):
        home = program.modules[path]
        is_other_job = machine.script is not None and program.service(Scripts).is_job(home)
        if is_other_job or not program.can_meet(home, frame.module):
            continue
        if program.service(Scripts).are_tied(home, machine.home):
            found += known
        else:
            found += (each._replace(options=each.options | {"distant"}) for each in known)
    found = [each for each in found if each.gathers or not gathering]
    return sorted(found, key=lambda s: ("distant" in s.options, bool(s.assumption), s.witness))
