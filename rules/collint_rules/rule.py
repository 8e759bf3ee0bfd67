"""What every rule consists of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from collint.analysis.domain.divergence import Divergence
from collint.report import Fix


@dataclass(frozen=True)
class FixChoices:
    uneven_data: Literal["auto", "truncate", "finish"] = "auto"
    generate_strategy: Literal["lockstep", "pad"] = "lockstep"


class Verdict(NamedTuple):
    message: str
    source: str
    """What the first part of the evidence shows."""
    remedy: Fix | str
    """A fix, or advice that says why there is none."""


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    summary: str
    explanation: str
    matches: Callable[[Divergence], bool] = lambda divergence: False
    judge: Callable[[Divergence, FixChoices], Verdict] | None = None
