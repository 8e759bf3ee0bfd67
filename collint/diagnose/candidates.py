"""A place at which the ranks may have parted, and the order of such places."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from ..report import Finding
from ..verify.records import Site


class Suspicion(IntEnum):
    """What the source alone says about a place."""

    FINDING = 0
    WEAK_FINDING = 1
    UNPROVEN = 2
    UNREMARKED = 3
    UNLIKELY = 4
    """A test of constants, or a call into torch that would have to behave differently by rank."""


@dataclass(frozen=True)
class Candidate:
    path: str
    line: int
    source: str
    kind: str
    suspicion: Suspicion
    finding: Finding | None = None
    departed: int = 1
    """Which of the two ranks took the less usual way."""
    span: range = range(0)
    """The lines of a loop, or of an `if` that has an `else`."""
    is_far_fetched: bool = False

    def holds(self, site: Site) -> bool:
        return any(frame.path == self.path and frame.line in self.span for frame in site.stack)

    @property
    def rating(self) -> tuple[Suspicion, bool]:
        return self.suspicion, self.is_far_fetched


def ranked(candidates: Iterable[Candidate]) -> tuple[Candidate, ...]:
    """Each place once, the likeliest first. Unlikely ones are listed only for want of others."""
    places: dict[tuple[str, int], Candidate] = {}
    for each in sorted(
        candidates, key=lambda each: (each.rating, each.kind == "call", each.path, -each.line)
    ):
        places.setdefault((each.path, each.line), each)
    likely = [each for each in places.values() if each.suspicion < Suspicion.UNLIKELY]
    return tuple(likely or places.values())


def choose(candidates: Sequence[Candidate], *, from_stacks: bool = False) -> Candidate | None:
    """The first of the `ranked` candidates, if it stands out.

    Stacks have no history to rule places out, so there it must be the only one in doubt.
    """
    if not candidates or candidates[0].suspicion == Suspicion.UNLIKELY:
        return None
    bar = candidates[0].rating
    if from_stacks:
        bar = max(bar, (Suspicion.UNPROVEN, True))
    return candidates[0] if all(each.rating > bar for each in candidates[1:]) else None
