"""A named tuple that a type checker sees as a frozen class.

mypy expands a named tuple that holds itself field by field, and does not finish on a wide one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self, dataclass_transform

if TYPE_CHECKING:

    @dataclass_transform(frozen_default=True)
    class RecursiveTuple(tuple[object, ...]):
        def _replace(self, **changes: object) -> Self: ...

else:
    RecursiveTuple = NamedTuple
