"""Small sets of the literals that a value can be."""

from __future__ import annotations

from enum import Enum

from collint.domain.budgets import MAX_LITERALS
from collint.frontend.nodes import Constant


class Other(Enum):
    """Stands for every value that is neither a listed literal nor a listed reference."""

    OTHER = "other"


OTHER = Other.OTHER
Literals = tuple[Constant | Other, ...]
ANYTHING: Literals = (OTHER,)
ONLY_NONE: Literals = (None,)


def join(a: Literals, b: Literals) -> Literals:
    if a == b:
        return a
    both = a + tuple(each for each in b if each not in a)
    if OTHER in both or len(both) > MAX_LITERALS:
        return (OTHER, None) if None in both else ANYTHING
    return both


def closed(literals: Literals) -> tuple[Constant, ...] | None:
    """The literals, if the value can be nothing else."""
    known = tuple(each for each in literals if each is not OTHER)
    return known if len(known) == len(literals) else None
