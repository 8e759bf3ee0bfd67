"""A named tuple that a type checker sees as a frozen class.

mypy expands a named tuple that holds itself field by field, and does not finish on a wide one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar, dataclass_transform

if TYPE_CHECKING:

    @dataclass_transform(frozen_default=True)
    class RecursiveTuple(tuple[object, ...]):
        def _replace(self, **changes: object) -> Self: ...

else:
    RecursiveTuple = NamedTuple


R = TypeVar("R", bound=type[tuple[Any, ...]])


def quickly_replaced(record: R) -> R:
    """Give a named tuple a `_replace` that touches only the fields which change."""
    positions = {name: index for index, name in enumerate(vars(record)["_fields"])}
    new = tuple.__new__

    def _replace(self: tuple[Any, ...], /, **changes: object) -> object:
        fields = [*self]
        for name in changes:
            fields[positions[name]] = changes[name]
        return new(record, fields)

    type.__setattr__(record, "_replace", _replace)
    return record
