"""Tells whether two values state the same facts, whatever evidence they give for them."""

from __future__ import annotations

from collint.domain.values import Value
from collint.domain.variation import TOKEN


def differs(old: Value, new: Value) -> bool:
    """Whether another pass of a loop could learn something from the new value."""
    if old is new:
        return False
    if _outline(old) != _outline(new):
        return True
    ours, theirs = list(old.parts()), list(new.parts())
    return len(ours) != len(theirs) or any(map(differs, ours, theirs))


def _outline(value: Value) -> tuple[object, ...]:
    content, extent = value.content, value.extent
    levels = (content.level, value.choice.level, extent.length.level, extent.order.level)
    wrappers = (len(value.sharding), len(value.graph.wrappers))
    origin = (content.cause, content.traits & TOKEN)
    return (levels, origin, value.literals, len(value.refs), extent.sample == 0, wrappers)


def is_interchangeable(a: Value | None, b: Value | None) -> bool:
    """Whether a call from the same place with the one does as it did with the other."""
    if a is b:
        return True
    if a is None or b is None or _outline(a) != _outline(b) or _details(a) != _details(b):
        return False
    ours, theirs = list(a.parts()), list(b.parts())
    return len(ours) == len(theirs) and all(map(is_interchangeable, ours, theirs))


def _details(value: Value) -> tuple[object, ...]:
    keys = [name for name, _ in value.entries or ()]
    return (value.refs, value.kind, value.extent.additions, keys, value.graph.modules, value.notes)
