"""The result of a verification, ready for any report format."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from .records import Call, Site

Verdict = Literal["agreed", "unfinished", "diverged", "failed", "timeout", "interrupted"]
State = Literal[
    "issued", "waiting", "running", "exited", "closed", "failed", "missing", "busy", "idle"
]
Position = tuple[State, Call | None, Site | None]


@dataclass(frozen=True)
class View:
    """Ranks that did the same thing at the same place."""

    ranks: tuple[int, ...]
    state: State
    call: Call | None = None
    site: Site | None = None


@dataclass(frozen=True)
class Divergence:
    kind: str
    message: str
    last_agreed: tuple[View, ...]
    next: tuple[View, ...]
    time: float
    """When the last of the records that show it was written."""
    settled: bool
    """Whether no later record can change it."""


@dataclass(frozen=True)
class LineWarning:
    """Equal operations that were issued from different lines."""

    views: tuple[View, ...]
    count: int


@dataclass(frozen=True)
class Failure:
    message: str
    rank: int | None = None
    traceback: str | None = None


@dataclass(frozen=True)
class Summary:
    ranks: int
    groups: int
    collectives: int
    transfers: int
    unchecked: int


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    summary: Summary
    positions: tuple[View, ...]
    warnings: tuple[LineWarning, ...]
    divergence: Divergence | None = None
    failure: Failure | None = None
    is_empty: bool = False
    """No rank has issued anything, so nothing was compared."""
    sites: tuple[Site, ...] = ()
    """Everywhere that a rank was seen."""


def views_of(positions: Mapping[int, Position]) -> tuple[View, ...]:
    alike = defaultdict(list)
    for rank in sorted(positions):
        alike[positions[rank]].append(rank)
    return tuple(View(tuple(ranks), *position) for position, ranks in alike.items())


def name_ranks(ranks: Iterable[int]) -> str:
    """For example "rank 3" or "ranks 0-2, 5", cut short when the list is long."""
    ordered = sorted(ranks)
    runs: list[list[int]] = []
    for rank in ordered:
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    text = ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in runs[:6])
    if len(runs) > 6:
        text += f", ... ({len(ordered)} in all)"
    return f"rank {text}" if len(ordered) == 1 else f"ranks {text}"
