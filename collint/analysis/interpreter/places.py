"""Assigns to targets, and follows a change in place to every name for the same object."""

from __future__ import annotations

from collections.abc import Callable

from collint.analysis.domain import containers
from collint.analysis.domain import facets as f
from collint.analysis.domain.values import (
    KEYS,
    MAX_ENTRIES,
    NO_CONST,
    Value,
    content,
    join_optional,
    trimmed,
    varies,
)
from collint.analysis.interpreter.fields import holders, write_field, write_unknown
from collint.analysis.interpreter.frame import Frame
from collint.analysis.interpreter.variables import load, store
from collint.analysis.program import syntax
from collint.frontend import ir
from collint.frontend.ir import Node

Change = Callable[[Value], Value]
_MAX_ALIASES = 6
_WORTH_KEEPING = f.WRAPPED | f.SIZE | f.AGREED | f.ENDLESS | f.SUBGROUP


def assign(frame: Frame, target: Node, value: Value, origin: Node | None = None) -> None:
    """Bind `target`. If `origin` is given, that place holds the very same object."""
    kind = target[0]
    if kind == ir.NAME:
        _rebind(frame, target[1], origin)
        store(frame, target[1], value)
    elif kind == ir.ATTR:
        _set_attribute(frame, target, value, 0)
    elif kind == ir.INDEX:
        index = frame.eval(target[2])
        mutate(frame, target[1], lambda owner: set_item(frame, owner, index, value, target[3]))
    elif kind == ir.SEQUENCE:
        _unpack(frame, target[2], value, origin)
    elif kind == ir.STAR:
        assign(frame, target[1], Value(f.LIST, elem=value))


def _rebind(frame: Frame, name: str, origin: Node | None) -> None:
    if origin is None:
        frame.origins.pop(name, None)
    elif syntax.root(origin) != name:
        frame.origins[name] = origin
    elif origin[0] != ir.NAME:
        # `x = x.inner` makes x a part of whatever x was.
        outer = frame.origins.pop(name, None)
        if outer is not None:
            frame.origins[name] = syntax.rerooted(origin, outer)
    if frame.stored:
        prefix = f"{name}."
        for key in [key for key in frame.stored if key.startswith(prefix)]:
            del frame.stored[key]
            frame.env.pop(key, None)


def _unpack(frame: Frame, targets: tuple[Node, ...], value: Value, origin: Node | None) -> None:
    star = next((i for i, target in enumerate(targets) if target[0] == ir.STAR), len(targets))
    is_literal = origin is not None and origin[0] == ir.SEQUENCE and len(origin[2]) == len(targets)
    for position, target in enumerate(targets):
        key = position if position < star else position - len(targets)
        part = containers.item(value, NO_CONST if position == star else key)
        if value.flags & f.NONE:
            part = part.without_const()
        if not position and part.flags & f.DATA:
            part = part.plus(value.flags & f.MAYBE_KEY)
        inner = origin[2][position] if origin and is_literal else origin
        if inner is not None and not is_literal and not syntax.is_any_item(inner):
            inner = None
        assign(frame, target, part, syntax.place(inner))


def set_item(frame: Frame, owner: Value, index: Value, value: Value, line: int) -> Value:
    if index.const is not NO_CONST and (owner.items or type(index.const) is str):
        return containers.holding(containers.stored(owner, index.const, value), value)
    if not owner.flags & f.CONTAINER:  # A tensor, as far as is known.
        flags, why = content(value)
        if index.flags & f.MASK:
            flags, why = flags | index.flags & f.CAUSE, why or index.why
        if value.refs or value.flags & f.WRAPPED:
            return containers.holding(containers.inserted(owner, value), value)
        twin = owner.plus(flags & ~f.UNKNOWN, None if owner.flags & f.VARIES else why)
        return twin.minus(f.AGREED) if flags & f.VARYING else twin
    twin = containers.inserted(owner, value)
    if not owner.flags & f.DICT:
        twin.grown = owner.grown
        return twin
    return _with_key(frame, twin, index, line)


def _with_key(frame: Frame, owner: Value, index: Value, line: int) -> Value:
    twin = owner.copy()
    key = join_optional(owner.entry(KEYS), trimmed(index, 1).without_const())
    twin.entries = {**(owner.entries or {}), KEYS: key or index}
    if index.flags & f.DATA and not index.flags & f.MAYBE_KEY and not owner.flags & f.LENGTH:
        twin.flags = twin.flags & ~f.AGREED | f.LENGTH
        twin.why = frame.why(line, "its keys come from this rank's own data", index.why)
    elif frame.loops and (loop := frame.loops[-1].extent).flags & f.ORDER:
        twin.flags |= f.ORDER
        twin.why = twin.why or frame.why(line, "its keys are inserted in that order", loop.why)
    return twin


def as_set(frame: Frame, source: Value, line: int) -> Value:
    """A set of the items of `source`. Strings hash differently in every process."""
    elem = containers.element(source)
    result = containers.sequence(f.SET, source, elem).minus(f.ORDER)
    if elem.flags & f.DATA and not elem.flags & f.MAYBE_KEY and not result.flags & f.LENGTH:
        why = frame.why(line, "its members come from this rank's own data", elem.why)
        return result.plus(f.LENGTH, why)
    if elem.flags & f.NUMBER and not elem.flags & f.TEXT:
        return result
    why = frame.why(line, "a set of strings is in hash order, which differs between processes")
    return result.plus(f.ORDER, None if result.flags & f.LENGTH else why)


def peek(frame: Frame, node: Node) -> Value:
    """The value of a place that has just been evaluated, with no second round of effects."""
    if node[0] == ir.NAME:
        return load(frame, node[1])
    ops, splits, alive = len(frame.ops), len(frame.splits), frame.alive
    value = frame.eval(node)
    del frame.ops[ops:], frame.splits[splits:]
    frame.alive = alive
    return value


def mutate(frame: Frame, node: Node | None, change: Change, depth: int = 0) -> None:
    """Change in place the object that an expression denotes."""
    place = node if node is None or node[0] == ir.SEQUENCE else syntax.place(node)
    if place is None or depth > _MAX_ALIASES:
        return
    kind = place[0]
    if kind == ir.NAME:
        _mutate_name(frame, place[1], change, depth)
    elif kind == ir.ATTR:
        old = peek(frame, place)
        new = change(old)
        if new is not old:
            _set_attribute(frame, place, new, depth, in_place=True)
    elif kind == ir.INDEX:
        key = place[2][1] if place[2][0] == ir.CONST else NO_CONST
        index = peek(frame, place[2]) if key is NO_CONST else None

        def change_item(owner: Value) -> Value:
            if (
                index is not None
                and index.flags & f.DATA
                and owner.flags & f.DEFAULTING
                and not depth
            ):
                owner = _with_key(frame, owner, index, place[3])
            return containers.changed(owner, key, change)

        mutate(frame, place[1], change_item, depth)
    elif kind == ir.SEQUENCE and not any(part[0] == ir.STAR for part in place[2]):
        _mutate_each(frame, place[2], change, depth)


def _mutate_name(frame: Frame, name: str, change: Change, depth: int) -> None:
    old = load(frame, name) if name[0] != "&" else frame.env.get(name) or argument(frame, name)
    new = change(old)
    if new is old:
        return
    store(frame, name, new)
    origin = frame.origins.get(name)
    if origin is not None:
        mutate(frame, origin, change, depth + 1)


def _mutate_each(frame: Frame, parts: tuple[Node, ...], change: Change, depth: int) -> None:
    for part in parts:
        if syntax.place(part) is not None:

            def through(value: Value) -> Value:
                items = change(Value(f.LIST, items=(value,))).items
                return items[0] if items else value

            mutate(frame, part, through, depth + 1)


def argument(frame: Frame, key: str) -> Value:
    """What was passed for the parameter that "&name" stands for."""
    names = [parameter[0] for parameter in frame.function.code.parameters]
    return frame.context.arguments[names.index(key[1:])]


def _set_attribute(
    frame: Frame, target: Node, value: Value, depth: int, *, in_place: bool = False
) -> None:
    owner, name = peek(frame, target[1]), target[2]
    if owners := holders(owner):
        is_variable = target[1][0] == ir.NAME and target[1][1][0] != "&"
        key = f"{target[1][1]}.{name}" if is_variable else ""
        if in_place and key and key not in frame.stored and not value.flags & f.SCALAR:
            write_field(frame, owners, name, peek(frame, target), key)
            frame.stored[key] = frame.stored[key]._replace(before=frame.env[key])
        write_field(frame, owners, name, value, key)
        if owner.flags & f.MODULE and value.flags & f.SHARDED:
            mutate(frame, target[1], lambda parent: containers.holding(parent, value), depth)
        return
    if not in_place:
        write_unknown(frame, name)
    entry = f".{name}"
    matters = value.refs or value.flags & _WORTH_KEEPING or varies(value) or varies(owner)
    if owner.entry(entry) or (matters and len(owner.entries or ()) < MAX_ENTRIES):

        def change(parent: Value) -> Value:
            parent = parent.with_entry(entry, trimmed(value))
            return containers.holding(parent, value) if in_place else parent

        mutate(frame, target[1], change, depth)
