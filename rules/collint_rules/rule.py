"""What every rule consists of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from collint.domain.witness import Site
from collint.judge.partings import Parting
from collint_rules.repairs.scene import Repair


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    summary: str
    explanation: str


@dataclass(frozen=True, kw_only=True)
class Check(Rule):
    """A rule that reports partings."""

    precedence: int
    """Of the rules that match a parting, the one with the lowest number reports it."""
    matches: Callable[[Parting], bool]
    message: Callable[[Parting], str]
    topics: tuple[str, str]
    """The headings of the evidence: for what varies, and for what communicates."""
    advice: str
    """What to do where no fix is offered."""
    repair: Repair | None = None
    place: Callable[[Parting], Site] = field(default=lambda parting: parting.site)
