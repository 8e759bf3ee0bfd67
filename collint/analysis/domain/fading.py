"""Lets variation fade on a long way through the heap.

Fields are tracked without regard to order, and objects of one class are often merged. So the more
fields a variation has passed through, the more likely it is to belong to some other object. Real
causes are rarely more than one field away from their test, except for the rank itself and for
loaders, which are handed on unchanged.
"""

from __future__ import annotations

from collint.analysis.domain import facets as f
from collint.analysis.domain.values import Value, mapped

_FADING = f.CAUSE | f.STRUCTURE | f.BY_RANK | f.RAW | f.WIDTH | f.POLARITY


def filed(value: Value, *, among_many: bool = False) -> Value:
    """A value as a field holds it. `among_many` says that unrelated objects share the field."""
    if value.flags & (f.STREAM | f.LAZY):
        return value
    if value.elem is not None or value.items or value.entries:
        value = mapped(value, lambda part: filed(part, among_many=among_many))
    flags = value.flags
    if not flags & (f.DATA | f.CLOCK | f.STRUCTURE | f.IMPLIED):
        return value
    if among_many or flags & f.FILED:
        return value.minus(_FADING).plus(f.UNKNOWN)
    return value.plus(f.FILED)
