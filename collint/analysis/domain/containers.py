"""Reading and writing the items of abstract containers and tensors."""

from __future__ import annotations

import re
from collections.abc import Callable

from collint.analysis.domain import facets as f
from collint.analysis.domain.values import (
    KEYS,
    MAX_ENTRIES,
    NO_CONST,
    NUMBER,
    STRING,
    Value,
    content,
    is_attribute,
    join,
    join_all,
    join_optional,
    mapped,
    trimmed,
)

_MEANS_RANK = re.compile(r"rank|main|master|process|leader|chief", re.IGNORECASE)
_INHERITED = f.CONTENT & ~f.LIMIT | f.RAW | f.WIDTH | f.AGREED
_SUBMODULE = f.ZERO3 | f.ASSUMED | f.AUTO_SYNC | f.RESHARDS


def part_of(owner: Value, part: Value | None) -> Value:
    """An item as read from `owner`, which passes on what is true of all its content."""
    flags = owner.flags & _INHERITED
    if part is None:
        if owner.flags & f.ZERO3:
            flags |= owner.flags & _SUBMODULE
        if owner.flags & f.SCALAR:
            flags |= owner.flags & (f.SCALAR | f.TEXT)
        return Value(
            flags | f.NULLABLE, owner.why if flags & (f.VARYING | f.WIDTH) else None, how=owner.how
        )
    flags &= ~(f.AGREED if part.flags & f.VARIES else 0)
    if not flags & ~part.flags:
        return part
    inherited = part.plus(flags)
    if flags & f.VARYING:
        inherited.why = part.why or owner.why
    inherited.how = part.how or owner.how
    return inherited


def any_value(owner: Value) -> Value:
    """Any one of the values in a container, as opposed to its keys."""
    if not owner.items and not owner.entries:
        return part_of(owner, owner.elem)
    parts = [part for part in owner.parts() if part is not owner.entry(KEYS)]
    found = join_all(parts)
    return part_of(owner, found and timeless(found.without_const().minus(f.ABSENT)))


def timeless(value: Value) -> Value:
    """A timing that is filed among other metrics does not make them all timings."""
    if not value.flags & f.CLOCK:
        return value
    return value.minus(f.CLOCK).plus(f.UNKNOWN)


def any_key(owner: Value) -> Value:
    return owner.entry(KEYS) or STRING


def element(owner: Value) -> Value:
    """What iteration yields."""
    if owner.flags & f.DICT:
        return any_key(owner)
    found = any_value(owner)
    if not owner.flags & f.CONTAINER and found.flags & f.DATA and owner.elem is None:
        return found.plus(f.MAYBE_KEY)
    return found


def item(owner: Value, key: object) -> Value:
    """The item at a constant key, or at any key if that is `NO_CONST`."""
    if key is NO_CONST:
        return any_value(owner)
    items = owner.items
    if items and type(key) is int and -len(items) <= key < len(items):
        return part_of(owner, items[key])
    if (found := owner.entry(key)) is not None:
        return part_of(owner, found.minus(f.ABSENT))
    rest = part_of(owner, join_optional(owner.elem, join_all(items or ())))
    return named(rest, key) if type(key) is str else rest


def named(value: Value, name: str) -> Value:
    """One of many options, which is not the rank just because another of them is."""
    if value.flags & f.VARYING != f.RANK or _MEANS_RANK.search(name):
        return value
    return value.minus(f.CAUSE | f.POLARITY | f.INDEX).plus(f.UNKNOWN)


def changed(owner: Value, key: object, change: Callable[[Value], Value]) -> Value:
    """`owner` after a change in place to one item, or to all if the key is `NO_CONST`."""
    if key is NO_CONST:
        new = change(any_value(owner))
        if owner.elem is None and not owner.items and not owner.entries:
            twin = owner.copy()
            twin.elem = new
        else:
            twin = mapped(owner, change)
            if owner.entries:
                kept = {k: v for k, v in owner.entries.items() if k == KEYS or is_attribute(k)}
                twin.entries = {**(twin.entries or {}), **kept}
    else:
        new = change(item(owner, key))
        twin = stored(owner, key, new)
    if new.flags & f.AGREED and not new.flags & f.VARYING:
        twin.flags = twin.flags & ~f.CAUSE | f.AGREED
    return holding(twin, new)


def holding(parent: Value, child: Value) -> Value:
    """A module that holds a sharded one communicates in its forward pass."""
    if not child.flags & f.SHARDED or parent.flags & f.CHILDREN:
        return parent
    twin = parent.plus(f.CHILDREN | child.flags & (f.RESHARDS | f.KEEPS | f.MESH | f.ASSUMED))
    twin.how = parent.how if parent.flags & f.SHARDED else child.how
    return twin


def stored(owner: Value, key: object, value: Value) -> Value:
    """`owner` after `owner[key] = value`, for a constant key."""
    value = trimmed(value, 2)
    twin = owner.copy()
    items = owner.items
    if items and type(key) is int and -len(items) <= key < len(items):
        changed_items = list(items)
        changed_items[key] = value
        twin.items = tuple(changed_items)
    elif type(key) is str and (
        key in (owner.entries or ()) or len(owner.entries or ()) < MAX_ENTRIES
    ):
        twin.entries = {**(owner.entries or {}), key: value}
    else:
        twin.elem = join_optional(owner.elem, value.without_const())
    return twin


def inserted(owner: Value, value: Value | None) -> Value:
    """`owner` with one more item at a position that is not known."""
    twin = owner.copy()
    loose = join_optional(owner.elem, join_all(owner.items or ()))
    loose = join_optional(loose, value and trimmed(value, 2))
    if loose is not None and owner.flags & f.DICT:
        loose = timeless(loose)
    twin.elem, twin.items, twin.const = loose and loose.without_const(), None, NO_CONST
    twin.grown += 1
    if value is not None and content(value)[0] & f.VARYING:
        twin.flags &= ~f.AGREED
    return twin


def extended(owner: Value, more: Value) -> Value:
    """`owner` followed by the items of `more`."""
    twin = inserted(owner, None if more.items == () else element(more).minus(f.MAYBE_KEY))
    if more.flags & f.LIMIT and (owner.flags | more.flags) & f.LENGTH:
        twin.flags = twin.flags & ~f.LENGTH | f.EVEN  # Padded up to an agreed length.
    elif more.flags & (f.LENGTH | f.ORDER) and not owner.flags & f.LENGTH:
        twin.flags |= more.flags & (f.LENGTH | f.ORDER | f.BY_RANK)
        twin.flags &= ~(f.EVEN | f.AGREED)
        twin.why = more.why
    if more.flags & f.REMAINDER:
        twin.flags |= f.FITTED
    return twin


def merged(owner: Value, more: Value) -> Value:
    """The dict `owner` after `update(more)`."""
    twin = owner.copy()
    entries = dict(owner.entries or {})
    for name, value in (more.entries or {}).items():
        if name == KEYS and KEYS in entries:
            entries[name] = join(entries[name], value)
        elif not is_attribute(name) and (name in entries or len(entries) < MAX_ENTRIES):
            entries[name] = part_of(more, value)
    if more.elem is not None or not more.flags & f.DICT:
        twin.elem = join_optional(owner.elem, part_of(more, more.elem))
        entries = {name: value.without_const() for name, value in entries.items()}
    twin.entries = entries
    if more.flags & (f.LENGTH | f.ORDER) and more.flags & f.DICT:
        twin.flags |= more.flags & (f.LENGTH | f.ORDER | f.BY_RANK)
        twin.why = owner.why if owner.flags & f.LENGTH else more.why
    return twin


def sequence(kind: int, extent: Value, elem: Value | None) -> Value:
    """A new container with one item for each item of `extent`."""
    flags = kind | extent.flags & (f.EXTENT | f.AGREED | f.UNKNOWN | f.REMAINDER)
    flags |= f.KEYED if extent.flags & (f.DICT | f.SET) else 0
    return Value(flags, extent.why if flags & f.STRUCTURE else None, elem=elem)


def count(owner: Value) -> Value:
    """The number of items."""
    flags = f.SCALAR | f.NUMBER | owner.flags & (f.FITTED | f.UNKNOWN | f.AGREED | f.LIMIT)
    if owner.flags & (f.LENGTH | f.RAW) and not owner.flags & f.ENDLESS:
        return Value(flags & ~f.AGREED | structure_cause(owner) | f.COUNT, owner.why)
    return Value(flags)


def dimension(tensor: Value, axis: object) -> Value:
    """The size of one axis of a tensor or a shape."""
    if axis == 0 or tensor.flags & f.RAW:
        return count(tensor)
    if tensor.flags & f.WIDTH and axis in (1, -1):
        return count(tensor.plus(f.LENGTH))
    return NUMBER


def structure_cause(value: Value) -> int:
    """The content facets of something that is computed from a varying structure."""
    source = f.RANK if value.flags & f.BY_RANK else f.DATA
    return (
        source
        | f.IMPLIED
        | value.flags & (f.AXIS | f.FILED | f.GUESS | f.TOKEN | f.EXHAUSTED | f.FAILED)
    )
