"""A parting: a place where ranks can go different ways, with the collectives at risk."""

from __future__ import annotations

from enum import IntEnum
from typing import Literal, NamedTuple

from collint.domain.budgets import (
    MAX_CALLS_TO_A_GUESS,
    MAX_DISTANCE,
    MAX_DISTANCE_OF_AN_ERROR,
    MAX_STEPS_OF_ANY_OUTPUT,
    MAX_STEPS_OF_ASSUMED_CONTENT,
    MAX_STEPS_OF_CONTENT,
    USUAL_DISTANCE_OF_A_LOOP,
)
from collint.domain.effects import FORWARD, Choice, Exit, Loop
from collint.domain.guards import Guard
from collint.domain.variation import (
    EXHAUSTED,
    IMPLIED,
    LOCAL_BY_DEFAULT,
    NAMED,
    OUTPUT,
    PROVEN,
    RAGGED,
    TOKEN,
    Variation,
)
from collint.domain.witness import Site
from collint.judge.stretches import Reach

Kind = Literal["length", "order", "branch", "exit", "handler", "graph", "payload"]


class Certainty(IntEnum):
    PROVEN = 0
    """An error."""
    ASSUMED = 1
    """A warning, which states its assumption."""
    WEAK = 2
    """Reported only on request."""
    UNPROVEN = 3
    """Neither shown to be agreed nor to differ. `inspect` lists it."""


class Control(NamedTuple):
    """Another parting of the same function. For one in a callee, `site` is the call."""

    site: Site
    kind: Kind
    variation: Variation
    certainty: Certainty


class Parting(NamedTuple):
    kind: Kind
    """`length` and `order` are those of a loop. An `exit` leaves a loop or a function early."""
    site: Site
    """The iterable, test or handler. For a payload it is the collective."""
    variation: Variation
    reaches: tuple[Reach, ...]
    """What some ranks issue and others do not, the best evidence first."""
    floor: Certainty = Certainty.PROVEN
    """The most that can be claimed, whatever the variation and the collective allow."""
    choice: Choice | None = None
    loop: Loop | None = None
    """The loop in question, or the innermost one round the test in the same function."""
    exit: Exit | None = None
    issued_if: bool = True
    """The outcome of the test for which ranks issue `reaches`."""
    instead: Reach | None = None
    """What the other ranks come to meanwhile."""
    detail: str = ""
    """For a payload, what differs. For a graph, `total` or `partial`. Otherwise it may be
    `staggered`, for a collective in a block that ranks enter in turn."""
    guard: Guard = frozenset()
    reached_by_all: bool = True
    via: Site | None = None
    """While it is passed up, the call in the current function that leads to it."""
    collectives: tuple[Reach, ...] = ()
    """All those of the enclosing function, one for each place and kind."""
    others: tuple[Control, ...] = ()

    @property
    def reach(self) -> Reach:
        return self.reaches[0]

    @property
    def assumptions(self) -> tuple[str, ...]:
        of_cause = self.variation.assumption or self._assumption_of_spread
        stated = tuple(filter(None, dict.fromkeys((of_cause, self.reach.assumption))))
        is_long = self._distance > MAX_DISTANCE_OF_AN_ERROR
        return stated or (("these steps come together in one run",) if is_long else ())

    @property
    def _distance(self) -> int:
        """The steps from the cause, the calls to the collective, and the options that they need.

        Each is a chance that the analysis has joined two things which no run joins.
        """
        variation, reach = self.variation, self.reach
        options = self.guard | variation.guard | reach.guard
        distance = len(variation.witness) + len(reach.trail) + len(options)
        if self.kind == "payload":
            return distance + len(variation.witness)  # Most operations on shapes are not modelled.
        is_founding = self.kind == "length" or variation.traits & (EXHAUSTED | TOKEN)
        return distance - (USUAL_DISTANCE_OF_A_LOOP if is_founding else 0)

    @property
    def _is_in_plain_sight(self) -> bool:
        """The cause is in the function that acts on it, with no test in between."""
        variation = self.variation
        if self.kind == "handler":
            return len(variation.witness) == 1
        is_here = all(step.site[:2] == self.site[:2] for step in variation.witness)
        return (is_here or len(variation.witness) == 1) and not variation.traits & IMPLIED

    @property
    def _assumption_of_spread(self) -> str:
        """That the ranks hold different samples does not prove that those differ in some respect.

        What a model makes of them does, and so does a count that is close to its split.
        """
        variation = self.variation
        if variation.level < PROVEN or variation.cause != "data":
            return ""
        if self.kind == "length" or variation.traits & EXHAUSTED:
            is_far = len(variation.witness) > MAX_STEPS_OF_CONTENT
            return "the counts do not come out equal" if is_far else ""
        return "" if variation.traits & (OUTPUT | TOKEN) else "the ranks' data differ in this"

    @property
    def certainty(self) -> Certainty:
        if not self.variation.varies or self._is_far_fetched or self._may_share_inputs:
            return Certainty.UNPROVEN
        if self.variation.traits & NAMED:
            return Certainty.UNPROVEN  # Such names are mostly tested for what they have in common.
        tags = self.reach.tags
        is_deep = (
            self.reach.operation.kind == FORWARD and len(self.reach.trail) > MAX_CALLS_TO_A_GUESS
        )
        if is_deep and ("guessed" in tags or "buffers" in tags):
            return Certainty.UNPROVEN
        if "buffers" in tags and "once" in tags and self.variation.cause == "data":
            return Certainty.UNPROVEN  # Only the first forward pass of a series broadcasts them.
        if self._distance > MAX_DISTANCE and not self._is_in_plain_sight:
            return max(self.floor, Certainty.WEAK)
        if "weak" in tags or ("sooner-or-later" in tags and self.variation.cause == "data"):
            return max(self.floor, Certainty.WEAK)
        is_proven = self.variation.level == PROVEN and not self.assumptions
        return max(self.floor, Certainty.PROVEN if is_proven else Certainty.ASSUMED)

    @property
    def _is_far_fetched(self) -> bool:
        """Content that has come a long way has been mixed with much that the ranks share.

        Only a count of items is known to survive packing and filtering.
        """
        variation = self.variation
        runs_out = variation.traits & EXHAUSTED and self.loop is not None and self.kind != "branch"
        if (
            variation.cause == "rank"
            or self.kind == "length"
            or runs_out
            or variation.traits & TOKEN
            or (variation.traits & OUTPUT and len(variation.witness) <= MAX_STEPS_OF_ANY_OUTPUT)
        ):
            return False
        is_guess = variation.traits & RAGGED and variation.traits & IMPLIED
        is_assumed = variation.level < PROVEN and not variation.traits & (OUTPUT | RAGGED)
        most = MAX_STEPS_OF_ASSUMED_CONTENT if is_assumed else MAX_STEPS_OF_CONTENT
        return bool(is_guess) or len(variation.witness) > most or self._is_assumed_elsewhere

    @property
    def _is_assumed_elsewhere(self) -> bool:
        """That a tensor is local is trusted in its own file, one step from it, and in an output."""
        variation = self.variation
        return (
            variation.assumption == LOCAL_BY_DEFAULT
            and all(step.site.path != self.site.path for step in variation.witness[:2])
            and variation.traits & (OUTPUT | IMPLIED) != OUTPUT
        )

    @property
    def _may_share_inputs(self) -> bool:
        """Ranks that sum activations inside a layer are model-parallel, and share their input."""
        variation, reach = self.variation, self.reach
        is_inside = (
            reach.operation.kind == "all_reduce"
            and sum(hop.name == "forward" for hop in reach.trail) > 1
        )
        is_sampled = variation.traits & TOKEN and not variation.traits & IMPLIED
        return (
            is_inside and variation.cause == "data" and variation.level < PROVEN and not is_sampled
        )

    @property
    def is_finding(self) -> bool:
        return self.certainty <= Certainty.ASSUMED
