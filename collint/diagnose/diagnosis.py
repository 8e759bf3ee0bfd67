"""The result of a diagnosis, ready for any report format."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

from ..verify.outcome import View
from .candidates import Candidate

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True)
class Diagnosis:
    verdict: Literal["diverged", "stalled", "undecided"]
    message: str
    ranks: tuple[int, ...] = ()
    """The odd ones out, sorted."""
    positions: tuple[View, ...] = ()
    last_agreed: tuple[View, ...] = ()
    parting: Candidate | None = None
    candidates: tuple[Candidate, ...] = ()
    notes: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    """What to collect next time."""


def camps(places: Mapping[int, T]) -> list[list[int]]:
    """The ranks that are alike, the largest set first."""
    alike = defaultdict(list)
    for rank in sorted(places):
        alike[places[rank]].append(rank)
    return sorted(alike.values(), key=len, reverse=True)


def fewer(gone: Collection[int], waiting: Collection[int]) -> tuple[int, ...]:
    """The odd ones out. A rank that waits alone for all the others is the one that strayed."""
    return tuple(sorted(waiting if len(waiting) < len(gone) else gone))
