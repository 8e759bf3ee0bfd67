"""A parting: a place where ranks can go different ways, with the collectives at risk."""

from __future__ import annotations

from enum import IntEnum
from typing import Literal, NamedTuple

from collint.domain.budgets import (
    MAX_STEPS_OF_CONTENT,
)
from collint.domain.effects import BACKWARD, FORWARD, Choice, Effect, Exit, Loop
from collint.domain.groups import STAGES
from collint.domain.guards import Guard
from collint.domain.variation import (
    EVERY_AXIS,
    EXHAUSTED,
    IMPLIED,
    KEYS,
    OUTPUT,
    PROVEN,
    TOKEN,
    Variation,
)
from collint.domain.witness import Site
from collint.frontend.records import quickly_replaced
from collint.judge.distance import is_distant, is_far_fetched, needs_an_assumption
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


@quickly_replaced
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
    `staggered`, for a collective in a block that ranks enter in turn, `limited`, for a loop that
    all ranks can also leave together, or `overridden`, for a test that an option can settle."""
    guard: Guard = frozenset()
    reached_by_all: bool = True
    hides_data: bool = False
    """A rank guard hides a test of local data, which would matter once it is lifted."""
    via: Site | None = None
    """While it is passed up, the call in the current function that leads to it."""
    collectives: tuple[Reach, ...] = ()
    """All those of the enclosing function, one for each place and kind."""
    others: tuple[Control, ...] = ()

    @property
    def reach(self) -> Reach:
        return self.reaches[0]

    def shares_a_collective(self, other: Parting) -> bool:
        return any(x.key == y.key for x in self.reaches for y in other.reaches)

    def beyond(self, partner: Parting) -> Parting | None:
        """With only the collectives that its partner has nothing to match."""
        matched = {each.key for each in partner.reaches}
        left = tuple(each for each in self.reaches if each.key not in matched)
        return self._replace(reaches=left) if left else None

    @property
    def runs_dry(self) -> bool:
        """Whether a rank leaves a loop because `next` has no more items for it."""
        is_break = self.exit is not None and self.exit.kind == "break"
        return is_break and bool(self.variation.traits & EXHAUSTED)

    def leaves_at(self, effect: Effect) -> bool:
        """Whether it is this effect, and ranks that take its exit come to nothing after it."""
        return self.kind == "exit" and self.via is None and isinstance(effect, Choice)

    @property
    def assumptions(self) -> tuple[str, ...]:
        of_cause = self.variation.assumption or self.assumption_of_spread
        stated = tuple(filter(None, dict.fromkeys((of_cause, self.reach.assumption))))
        if stated:
            return stated
        if self.detail == "limited":
            return ("the items run out before the loop's own limit",)
        if self.detail == "overridden":
            return ("the options leave this test to each rank",)
        if self.exit and self.exit.is_gated:
            return ("the tests on its way out let it leave",)
        if self.reach.depends_on_state:
            return ("the tests on the way to it let it run",)
        return ("these steps come together in one run",) if needs_an_assumption(self) else ()

    @property
    def assumption_of_spread(self) -> str:
        """That the ranks hold different samples does not prove that those differ in some respect.

        What a model makes of them does, and so does a count that is close to its split.
        """
        variation = self.variation
        if variation.level < PROVEN or variation.cause != "data":
            return ""
        if (self.kind == "length" and not variation.traits & KEYS) or variation.traits & EXHAUSTED:
            is_far = len(variation.witness) > MAX_STEPS_OF_CONTENT
            return "the counts do not come out equal" if is_far else ""
        return "" if variation.traits & (OUTPUT | TOKEN) else "the ranks' data differ in this"

    @property
    def certainty(self) -> Certainty:
        if not self.variation.varies or is_far_fetched(self):
            return Certainty.UNPROVEN
        if self._may_share_inputs or self._is_by_stage:
            return Certainty.UNPROVEN
        tags, is_data = self.reach.tags, self.variation.cause == "data"
        if "buffers" in tags and "once" in tags and is_data:
            return Certainty.UNPROVEN  # Only the first forward pass of a series broadcasts them.
        if tags & {"weak", "early"} or ("sooner-or-later" in tags and is_data) or is_distant(self):
            return max(self.floor, Certainty.WEAK)
        is_proven = self.variation.level == PROVEN and not self.assumptions
        return max(self.floor, Certainty.PROVEN if is_proven else Certainty.ASSUMED)

    @property
    def _is_by_stage(self) -> bool:
        """Each stage of a pipeline runs its own layers, whichever group they seem wrapped over."""
        axes, operation = self.variation.axes, self.reach.operation
        is_pass = operation.kind in (FORWARD, BACKWARD) and axes.isdisjoint(operation.group.axes)
        return is_pass and EVERY_AXIS not in axes and not axes.isdisjoint(STAGES)

    @property
    def _may_share_inputs(self) -> bool:
        """Ranks that sum activations inside a layer are model-parallel, and share their input."""
        variation, reach = self.variation, self.reach
        wrapping, layers = reach.operation.sharding, sum(e.name == "forward" for e in reach.trail)
        is_inside = self.kind != "length" and (
            (reach.operation.kind == "all_reduce" and layers > 1)
            or (wrapping is not None and wrapping.strategy == "tensor-parallel")
        )
        is_sampled = variation.traits & TOKEN and not variation.traits & IMPLIED
        return (
            is_inside and variation.cause == "data" and variation.level < PROVEN and not is_sampled
        )

    @property
    def is_finding(self) -> bool:
        return self.certainty <= Certainty.ASSUMED
