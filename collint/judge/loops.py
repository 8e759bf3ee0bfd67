"""What excuses a loop whose length differs by rank."""

from __future__ import annotations

from collections.abc import Iterable

from collint.domain.effects import (
    BACKWARD,
    FORWARD,
    UNSEEN,
    Choice,
    Effects,
    Exit,
    Invoke,
    Loop,
    communicates,
    exit_tests,
    reductions,
)
from collint.domain.variation import (
    EXHAUSTED,
    FITTED,
    GIVEN,
    KEYS,
    LEAST,
    PASS,
    PROVEN,
    RAGGED,
    SIZED,
    SYNCED,
    UNKNOWN,
    Variation,
)
from collint.judge.measure import Measure, is_within_every_share, may_be_within_every_share
from collint.judge.partings import Certainty, Parting
from collint.judge.stretches import Key, Reach, Stretch

VOTES = ("all_reduce", "all_gather")


def stops_together(loop: Loop, body: Stretch, after: Stretch) -> bool:
    """Whether the ranks tell each other that one has run out, or stop at a shared count."""
    if any("vote" in each.tags and not _is_optional(each, loop) for each in body.reaches):
        return True
    if is_drained(body, after):
        return True
    asks = any(each.operation.kind in VOTES for each in body.reaches)
    counts_down = any("countdown" in each.tags for each in body.reaches)
    for test in (each.variation for each in exit_tests(loop.body)):
        is_synced = test.traits & SYNCED
        # A share of the items says nothing of what is left of it after packing or filtering.
        if is_within_every_share(test) and (is_synced or not loop.trips.traits & RAGGED):
            return True
        if counts_down and is_synced:
            return True
        if _is_exchanged(test) and (
            _is_answered(body, after) or (test.traits & LEAST and not asks)
        ):
            return True
    return False


def _is_exchanged(test: Variation) -> bool:
    return test.level <= GIVEN and bool(test.traits & FITTED and test.traits & SYNCED)


def _is_answered(body: Stretch, after: Stretch) -> bool:
    """Whether each pass starts with a vote, in which a rank that has run out then says so."""
    seen = (each for each in body.reaches if each.operation.kind != UNSEEN)
    question, answer = next(seen, None), next(iter(after.reaches), None)
    if question is None or answer is None or answer.operation.kind not in VOTES:
        return False
    is_for_all = answer.always and all(each.kind == "break" for each in body.exits)
    return question.key == answer.key and not (is_for_all or "measurement" in answer.tags)


def may_stop_together(loop: Loop, reaches: Iterable[Reach]) -> bool:
    """Whether it ends, or falls silent, at a count that may be the least of all the ranks'."""
    ends = any(may_be_within_every_share(each.variation) for each in exit_tests(loop.body))
    return ends or all("capped" in each.tags for each in reaches)


def is_drained(body: Stretch, after: Stretch) -> bool:
    """Whether a rank that has run out goes on at once to stand-in passes, until all have."""
    if not after.reaches or "draining" not in after.reaches[0].tags:
        return False
    issued = _seen(body.reaches)
    answered = {each.key for each in after.reaches if "draining" in each.tags}
    return issued <= answered and any(kind in VOTES for kind, _ in issued)


def may_be_topped_up(body: Stretch, after: Stretch) -> bool:
    """Whether just the same collectives follow at once, in a loop to an exchanged count."""
    if not after.reaches or "to-a-count" not in after.reaches[0].tags:
        return False
    return _seen(body.reaches) == _seen(each for each in after.reaches if "to-a-count" in each.tags)


def _seen(reaches: Iterable[Reach]) -> set[Key]:
    return {each.key for each in reaches if each.operation.kind != UNSEEN}


def within_the_least(parting: Parting, loop: Loop) -> Parting:
    """No rank runs out in a loop that is as long as the shortest has said that it is."""
    is_own = parting.via is None and parting.kind in ("exit", "branch", "handler")
    is_limited = loop.trips.is_of_the_least or (parting.runs_dry and _ends_at_the_least(loop))
    is_spared = is_limited and is_own and parting.variation.traits & EXHAUSTED
    return parting._replace(floor=Certainty.UNPROVEN) if is_spared else parting


def _ends_at_the_least(loop: Loop) -> bool:
    """The result of a vote in the loop itself looks like such a count, but may come too late."""
    tests = [each.variation for each in exit_tests(loop.body)]
    if any(map(is_within_every_share, tests)):
        return True
    has_count = any(each.is_of_the_least and each.traits & FITTED for each in tests)
    return has_count and not any(reductions(loop.body))


def dealt_evenly(parting: Parting, loop: Loop) -> Parting:
    """Ranks that take turns by the number of the pass get equally many in whole rounds."""
    test = parting.variation
    is_by_turn = test.cause == "rank" and not ~test.traits & (PASS | SIZED)
    is_own = parting.via is None and parting.kind in ("exit", "branch")
    goes_on = parting.exit is None or parting.exit.kind == "continue"
    is_even = "whole-rounds" in loop.tags and is_by_turn and is_own and goes_on
    return parting._replace(floor=Certainty.UNPROVEN) if is_even else parting


def ends_after_one_pass(loop: Loop) -> bool:
    """Whether it only takes the first item, or the first that passes a test."""
    return _breaks_if_it_communicates(loop.body)


def _breaks_if_it_communicates(effects: Effects) -> bool:
    match effects[-1:]:
        case (Exit("break"),):
            return True
        case (Choice() as last,) if not communicates(effects[:-1]):
            return all(map(_breaks_if_it_communicates, (last.then, last.orelse)))
    return not communicates(effects)


def has_limit(loop: Loop) -> bool:
    """Whether all ranks can leave together under any options, as they do after enough steps."""
    tests = (each.variation for each in exit_tests(loop.body) if not each.condition.if_true)
    return any(
        each.level <= GIVEN or (each.level == UNKNOWN and each.traits & PASS) for each in tests
    )


def _is_optional(vote: Reach, loop: Loop) -> bool:
    """A vote for one mode among several does not excuse lengths that differ in every mode."""
    trips = loop.trips
    is_for_one_mode = any(each.holds and each.test.startswith("== '") for each in vote.guard)
    return is_for_one_mode and trips.level == PROVEN and not trips.guard


def spans_epochs(measure: Measure, parting: Parting, outer: Loop) -> bool:
    """An uneven loop that is simply started again ends by the count of steps, on all ranks."""
    if (
        parting.kind != "length"
        or parting.loop is None
        or parting.loop.role not in ("for", "framework")
    ):
        return False
    if "counted" in outer.tags:
        return False
    body = tuple(
        each
        for effect in outer.body
        for each in (
            effect.body if isinstance(effect, Invoke) and effect.site == parting.via else [effect]
        )
    )
    sites = {each.site for each in measure.collectives(body)}
    for effect in body:
        if isinstance(effect, Loop) and effect.site == parting.site:
            inner = {each.site for each in measure.collectives(effect.body)}
            is_bounded = any(True for _ in exit_tests(outer.body))
            return sites <= inner and (not is_bounded or any(True for _ in exit_tests(effect.body)))
    return False


def is_data(loop: Loop, reaches: list[Reach]) -> bool:
    """Something unknown that is looped over is configuration, unless it is batches or a table."""
    is_fed = any(each.operation.kind in (FORWARD, BACKWARD) for each in reaches)
    is_table = "passed-in" in loop.tags or bool(loop.trips.traits & KEYS)
    return "layers" not in loop.tags and (is_fed or is_table or "batches" in loop.tags)
