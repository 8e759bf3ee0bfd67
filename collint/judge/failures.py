"""A rank that fails ends the job, which is no hang, unless it waits in a collective first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from collint.domain.effects import UNSEEN, Choice, Effect, Invoke, Loop
from collint.domain.guards import Guard, after_a_failure
from collint.domain.variation import EXHAUSTED, IMPLIED
from collint.domain.witness import Site
from collint.judge.comparison import at_risk, ranked
from collint.judge.measure import Ahead, Measure
from collint.judge.partings import Certainty, Parting
from collint.judge.stretches import Stretch

FAILS = "fails"
"""The `detail` of a parting whose collective lies on the way to an error."""


def on_the_way_out(choice: Choice, arms: tuple[Stretch, Stretch], ahead: Ahead) -> Parting | None:
    """One arm ends the job, but first waits in a collective that the others do not come to next.

    A test of the rank is left alone: it checks the set-up, and mostly lets every rank pass.
    """
    variation, is_handler = choice.variation, choice.role == "handler"
    if not variation.varies or variation.cause == "rank" or variation.traits & EXHAUSTED:
        return None
    if arms[0].fails == arms[1].fails or (is_handler and not arms[0].fails):
        return None
    failing, other = arms if arms[0].fails else arms[::-1]
    issued = [each for each in at_risk(failing, variation).reaches if each.operation.kind != UNSEEN]
    if not issued or (is_handler and not other.reaches):
        return None
    parts = (other, *ahead[:3]) if not other.exits else (other,)
    coming = next((each for part in parts for each in part.reaches), None)
    reaches, floor = ranked(issued[:1], variation)
    may_pair = coming is not None and coming.operation.kind in (issued[0].operation.kind, UNSEEN)
    if may_pair and not (is_handler and coming and coming.operation.sharding):
        floor = Certainty.UNPROVEN
    return Parting(
        "handler" if is_handler else "branch",
        choice.site,
        variation,
        reaches,
        floor,
        choice._replace(then=(), orelse=()),
        ahead.loop,
        issued_if=arms[0].fails,
        instead=coming,
        detail=FAILS,
    )


def unless_they_fail(
    measure: Measure, partings: Iterable[Parting], effect: Effect, later: Iterable[Effect]
) -> Iterator[Parting]:
    """Ranks that part in `effect` with a flag set, and then raise for that flag, end the job."""
    causes: set[Site] = set()
    guards: set[Guard] = set()
    for test in (each for each in later if isinstance(each, Choice)):
        for arm, guard in zip(measure.arms(test), test.condition[:2], strict=True):
            if arm.fails:
                guards.add(guard)
                if test.variation.varies and test.variation.traits & IMPLIED:
                    causes.update(step.site for step in test.variation.witness)
    for each in partings:
        if each.kind == "handler":
            leaves = each.exit is not None and each.exit.kind != "continue"
            is_last = leaves or (each.via is None and not isinstance(effect, Loop))
            is_last |= isinstance(effect, Invoke) and each.loop is None
            is_flagged = each.site in causes or after_a_failure(each.site).if_true in guards
            fails = is_last and is_flagged
        else:
            fails = each.kind == "exit" and each.site in causes and each.variation.cause != "rank"
        yield each._replace(floor=Certainty.UNPROVEN) if fails else each
