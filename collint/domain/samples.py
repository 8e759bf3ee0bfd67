"""Arithmetic on ranks and lengths, by working it out in one imaginary job.

That job has `RANKS` ranks, and each unknown number has a large, arbitrary value in it. A sample is
a number, or a table with one number for each rank. Shares, remainders and padding then need no
rules of their own, and tests of the rank say exactly which ranks pass. A table that comes out
uneven is a witness. One that comes out even is trusted only where luck plays no part.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any
from zlib import crc32

Number = int | float
Table = tuple[Number, ...]
Sample = Number | Table

RANKS = 13
"""A prime, so that few lengths in real code divide by it."""
RANK: Table = tuple(range(RANKS))
EVERYONE = (1 << RANKS) - 1
"""A set of ranks is a mask of bits."""
_LARGE = 10_000

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "&": operator.and_, "|": operator.or_,
    "^": operator.xor, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne, "min": min, "max": max,
}  # fmt: skip


def arbitrary(seed: int, label: str = "") -> int:
    """A large number that leaves a remainder when it is shared out."""
    return (_LARGE + crc32(label.encode(), seed & 0xFFFFFFFF) % 999_983) * RANKS + 5


SOME_LENGTH = arbitrary(0)


def is_arbitrary(sample: Sample | None) -> bool:
    return not isinstance(sample, tuple) and (sample is None or abs(sample) > _LARGE * RANKS)


def spread(sample: Sample) -> Table:
    return sample if isinstance(sample, tuple) else (sample,) * RANKS


def apply(function: Callable[..., Number], *samples: Sample | None) -> Sample | None:
    """Compute rank by rank. A table with one value throughout becomes that value."""
    known = [each for each in samples if each is not None]
    if len(known) < len(samples):
        return None
    try:
        if not any(isinstance(each, tuple) for each in known):
            return function(*known)
        table = tuple(map(function, *map(spread, known)))
    except (ArithmeticError, TypeError, ValueError):
        return None
    return table if len(set(table)) > 1 else table[0]


def true_ranks(sample: Sample | None) -> int | None:
    """The ranks on which a table is true, if those are some but not all."""
    if not isinstance(sample, tuple):
        return None
    mask = sum(1 << rank for rank, value in enumerate(sample) if value)
    return mask if 0 < mask < EVERYONE else None


def table_of(ranks: int) -> Table:
    return tuple(ranks >> rank & 1 for rank in range(RANKS))


def join(a: Sample | None, b: Sample | None) -> Sample | None:
    return a if a == b else None
