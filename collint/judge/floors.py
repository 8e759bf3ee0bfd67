"""The most that can be claimed of a test whose two sides communicate differently."""

from __future__ import annotations

from collint.domain.effects import (
    BACKWARD,
    FORWARD,
    Choice,
)
from collint.domain.groups import MESH
from collint.domain.variation import (
    EXHAUSTED,
    IMPLIED,
    OUTPUT,
    TOKEN,
    Variation,
)
from collint.domain.witness import Site
from collint.judge import early
from collint.judge.loops import VOTES, is_drained
from collint.judge.measure import Ahead
from collint.judge.partings import Certainty, Parting
from collint.judge.stretches import Reach, Stretch

_LAST = "last"


def capped(parting: Parting, arms: tuple[Stretch, Stretch], ahead: Ahead) -> Parting:
    choice, variation, reach = parting.choice, parting.variation, parting.reach
    assert choice is not None
    floor, detail, leaving = parting.floor, "", parting.exit
    if leaving and ahead.loop and reach.operation.kind == "new_group":
        floor = max(floor, Certainty.WEAK)  # Nobody waits for the groups that it is not in.
    if ahead.rest.fails and not ahead.rest.reaches and not arms[parting.issued_if].reaches:
        floor = Certainty.UNPROVEN  # The others go straight on to end the job.
    if leaving and choice.role == "cache":
        floor = max(floor, Certainty.WEAK)  # The rest runs on first use only.
    if variation.cause == "rank" and arms[0].has_tag("starts") != arms[1].has_tag("starts"):
        floor = Certainty.UNPROVEN  # The others must join it in code that is out of sight.
    if _is_another_model(reach, variation, choice.site):
        floor = Certainty.UNPROVEN  # One rank may well have a model of its own.
    if _has_a_synced_mode(parting, choice, ahead):
        floor = max(floor, Certainty.WEAK)
    if _may_pick_members(parting, choice):
        floor = Certainty.UNPROVEN
    if _is_overridden(parting, choice):
        if _is_issued_anyway(reach, variation):
            floor, detail = max(floor, Certainty.ASSUMED), "overridden"
        else:
            floor = max(floor, Certainty.WEAK)  # The option sends all ranks here when it matters.
    if (
        parting.kind == "handler"
        and not variation.traits & EXHAUSTED
        and not (ahead.rest.reaches or ahead.loop or ahead.beyond.reaches)
    ):
        floor, detail = Certainty.UNPROVEN, _LAST if floor <= Certainty.ASSUMED else ""
    if _tells_the_others(parting, arms, ahead):
        floor = Certainty.UNPROVEN
    if _tries_again(parting, ahead) or _polls(choice, arms[0], ahead):
        floor = Certainty.UNPROVEN  # It only tries again, and may then join the others.
    return early.opened(parting._replace(floor=floor, detail=detail), ahead)


def _tells_the_others(parting: Parting, arms: tuple[Stretch, Stretch], ahead: Ahead) -> bool:
    """Whether a rank that leaves takes part in the others' next vote, on which they may leave too.

    It votes on its way out, or in a loop of stand-in passes that follows.
    """
    leaver, stayer = arms if arms[0].exits else arms[::-1]
    if not leaver.exits or stayer.exits or stayer.reaches:
        return False
    if parting.exit and parting.exit.kind == "break" and is_drained(ahead.passes, ahead.beyond):
        return True
    ours, theirs = ([each.key for each in side.reaches[:1]] for side in (leaver, ahead.rest))
    is_a_vote = bool(ours) and ours == theirs and ours[0][0] in VOTES
    later = ahead.rest.reaches[1:]
    return is_a_vote and bool(ahead.rest.exits or (later and not any(e.always for e in later)))


def _has_a_synced_mode(parting: Parting, choice: Choice, ahead: Ahead) -> bool:
    """An option trades this exit for a vote, and the model is only guessed to be sharded.

    Whoever shards it is as likely to set the option.
    """
    if "guessed" not in parting.reach.tags or parting.exit is None:
        return False
    votes = (each for each in ahead.passes.reaches if each.operation.kind in VOTES)
    leaving = choice.condition.if_false if parting.issued_if else choice.condition.if_true
    return any(premise.negated() in vote.guard for vote in votes for premise in leaving)


def _may_pick_members(parting: Parting, choice: Choice) -> bool:
    """Whether several ranks run a model that is wrapped over a subgroup, which may be theirs."""
    test = parting.variation
    if test.cause != "rank" or test.traits & IMPLIED or choice.has_one_rank_on(parting.issued_if):
        return False
    groups = (each.operation.group for each in parting.reaches)
    return all(
        group.role == "model"
        and group.axes.isdisjoint(test.axes)
        and any(not axis.startswith(MESH) for axis in group.axes)
        for group in groups
    )


def _is_overridden(parting: Parting, choice: Choice) -> bool:
    """Whether an option in the test can send all ranks to the collective."""
    # As in `if skip_nans and is_nan: continue`, or `if rank == 0 and is_done: break`.
    is_opted_in = parting.exit is not None and (
        parting.variation.cause != "rank" or choice.has_one_rank_on(not parting.issued_if)
    )
    condition = choice.condition
    return condition.is_overridden and condition.unanimous == parting.issued_if and not is_opted_in


def in_caller(parting: Parting, ahead: Ahead) -> Parting:
    """A handler that nothing follows in its own function matters once a caller runs it again."""
    if parting.detail == _LAST and ahead.loop is not None:
        return parting._replace(floor=Certainty.ASSUMED, detail="")
    return early.followed(parting, ahead)


def _is_issued_anyway(reach: Reach, test: Variation) -> bool:
    """Whether nothing that an option in the test may stand for can turn a collective off.

    A wrapping can, and so can any test on the way that does not hold wherever the ranks part.
    """
    operation = reach.operation
    if operation.sharding is not None and operation.kind != BACKWARD:
        return False
    is_explained = (reach.always or bool(reach.guard)) and "gated" not in reach.tags
    return is_explained and reach.guard <= test.guard | operation.guard


def _polls(choice: Choice, handler: Stretch, ahead: Ahead) -> bool:
    """Whether a rank that finds its queue empty only looks again."""
    is_endless = ahead.loop is not None and "endless" in ahead.loop.tags
    goes_on = {each.kind for each in handler.exits} == {"continue"}
    return is_endless and goes_on and choice.role == "handler" and choice.names == {"Empty"}


def _tries_again(parting: Parting, ahead: Ahead) -> bool:
    """Before a test of its output a model has run, which may communicate in ways not seen."""
    leaving, loop = parting.exit, ahead.loop
    if leaving is None or loop is None or leaving.kind != "continue":
        return False
    has_run = parting.variation.traits & OUTPUT
    return (leaving.site in loop.retries and not has_run) or _is_last_pass(ahead)


def _is_last_pass(ahead: Ahead) -> bool:
    """Whether a rank that goes on leaves the loop, and has all its collectives still ahead."""
    rest = ahead.rest
    leaves = not rest.falls_through and all(each.kind != "continue" for each in rest.exits)
    return leaves and ahead.passes.counts.keys() <= rest.counts.keys()


def _is_another_model(reach: Reach, variation: Variation, test: Site) -> bool:
    """That an unknown model is the wrapped one is a fair guess only in a loop that feeds it."""
    if variation.cause == "rank" and reach.assumption and test.scope.endswith(".forward"):
        return True  # Each stage of a pipeline holds its own parts.
    if "guessed" not in reach.tags or variation.traits & (EXHAUSTED | TOKEN):
        return False
    return variation.cause == "rank" or reach.operation.kind == FORWARD
