"""How far the evidence of a parting has to reach. The further it does, the less is claimed."""

from __future__ import annotations

from itertools import dropwhile
from typing import TYPE_CHECKING

from collint.domain.budgets import (
    MAX_CALLS_TO_A_BACKWARD_PASS,
    MAX_CALLS_TO_A_COLLECTIVE,
    MAX_CALLS_TO_A_GUESS,
    MAX_DISTANCE,
    MAX_DISTANCE_OF_AN_ERROR,
    MAX_FILES_OF_A_CAUSE,
    MAX_STEPS_OF_ANY_OUTPUT,
    MAX_STEPS_OF_ASSUMED_CONTENT,
    MAX_STEPS_OF_CONTENT,
    STEPS_OF_A_LOADER,
    USUAL_DISTANCE_OF_A_LOOP,
)
from collint.domain.effects import BACKWARD, FORWARD
from collint.domain.guards import SAID, WORKED_OUT, Premise
from collint.domain.variation import (
    EXHAUSTED,
    FOLDED,
    IMPLIED,
    LOCAL_BY_DEFAULT,
    NAMED,
    OUTPUT,
    PROVEN,
    RAGGED,
    TOKEN,
)
from collint.domain.witness import Parted, Returned, Witness

if TYPE_CHECKING:
    from collint.judge.partings import Parting


def distance(parting: Parting) -> int:
    """The steps from the cause, the calls to the collective, and the options that they need.

    Each is a chance that the analysis has joined two things which no run joins.
    """
    variation, reach = parting.variation, parting.reach
    steps = _steps(variation.witness)
    total = len(steps) + len(reach.trail) + len(_options(parting))
    if parting.kind == "payload":
        return total + len(steps)  # Most operations on shapes are not modelled.
    ends_a_loop = parting.kind == "length" or variation.traits & (EXHAUSTED | TOKEN)
    return total - (USUAL_DISTANCE_OF_A_LOOP if ends_a_loop else 0)


def _options(parting: Parting) -> list[Premise]:
    """Which variables are set is up to the launcher, so a test of that is no option."""
    guard = parting.guard | parting.variation.guard | parting.reach.guard
    return [e for e in guard if not e.subject.startswith((WORKED_OUT, SAID, "os.environ"))]


def _steps(witness: Witness) -> Witness:
    """It makes no difference through how many helpers the source itself is asked."""
    return (*witness[:1], *dropwhile(lambda step: isinstance(step, Returned), witness[1:]))


def is_distant(parting: Parting) -> bool:
    """Whether the evidence is too long, or too scattered, for a default finding."""
    reach = parting.reach
    is_pass = reach.operation.kind in (FORWARD, BACKWARD)
    if _is_scattered(parting) or _is_doubly_unsure(parting):
        return True
    is_elsewhere = reach.operation.site.path != parting.site.path
    if is_elsewhere and _is_up_to_the_helper(parting):
        return True
    if is_elsewhere and not is_pass and len(reach.trail) > MAX_CALLS_TO_A_COLLECTIVE:
        return True
    is_training = parting.loop is not None and reach.operation.kind == BACKWARD
    uncounted = max(0, len(reach.trail) - MAX_CALLS_TO_A_BACKWARD_PASS) if is_training else 0
    if is_pass and parting.loop is not None and not reach.trail:
        uncounted += len(_options(parting))  # A loop that feeds a model is there to be run.
    elif parting.variation.cause == "clock" and parting.loop and parting.exit:
        uncounted += len(_options(parting))  # So is one with a limit on its time.
    return not _is_in_plain_sight(parting) and distance(parting) - uncounted > MAX_DISTANCE


def _is_in_plain_sight(parting: Parting) -> bool:
    variation = parting.variation
    steps = _steps(variation.witness)
    if parting.kind == "handler":
        return len(steps) == 1
    is_here = len(steps) == 1 or all(step.site[:2] == parting.site[:2] for step in steps)
    return is_here and not variation.traits & IMPLIED


def _is_scattered(parting: Parting) -> bool:
    """A count of items and a model's output differ, however many files the data has been through.

    A rank and a batch are local wherever they are asked for. But what another file makes of a
    batch is mostly alike on all ranks, in a way that is not seen.
    """
    variation, home = parting.variation, parting.site.path
    paths = [step.site.path for step in _steps(variation.witness)]
    is_a_count = parting.kind == "length" and variation.cause != "clock"
    if is_a_count or variation.traits & (EXHAUSTED | OUTPUT | TOKEN):
        return False
    if parting.kind == "payload" and variation.cause == "data":
        is_direct = len(paths) <= STEPS_OF_A_LOADER + 1 and not variation.guard
        if is_direct or all(each == home for each in paths[STEPS_OF_A_LOADER:] or paths[1:]):
            return False  # One mask or one padding may lie anywhere on the way.
    if parting.kind == "payload":
        return any(each != home for each in paths[1:] or paths)
    if parting.assumption_of_spread:
        return any(each != home for each in paths[STEPS_OF_A_LOADER:])
    return len({home, *paths[variation.cause == "rank" :]}) > MAX_FILES_OF_A_CAUSE


def _is_doubly_unsure(parting: Parting) -> bool:
    """The data only picks a side of some earlier test, and another test guards the collective.

    Neither is shown to go the way that is needed. In real projects most such were false.
    """
    variation = parting.variation
    if variation.cause != "data" or variation.traits & (EXHAUSTED | OUTPUT):
        return False
    is_implied = any(isinstance(step, Parted) for step in variation.witness)
    is_gated = "gated" in parting.reach.tags and parting.reach.operation.kind != BACKWARD
    return is_implied and is_gated and parting.kind != "handler"


def _is_up_to_the_helper(parting: Parting) -> bool:
    """A helper works out whether to wait, which is whether all ranks call it.

    One that was misjudged would give a false alarm at each of its callers.
    """
    return parting.variation.cause == "rank" and "self-gated" in parting.reach.tags


def needs_an_assumption(parting: Parting) -> bool:
    """Whether proven steps still fall short of a proof.

    That a test of data leaves different things is sure only close to it. A rank's quotient or
    membership may be the same throughout the collective's group.
    """
    variation = parting.variation
    if distance(parting) > MAX_DISTANCE_OF_AN_ERROR:
        return True
    if not variation.varies or variation.cause == "clock" or variation.traits & EXHAUSTED:
        return False
    later = _steps(variation.witness)[STEPS_OF_A_LOADER:] if variation.cause == "data" else ()
    is_near = all(step.site[:2] == parting.site[:2] for step in later)
    is_of_a_subgroup = parting.reach.operation.group.role != "world"
    return bool(
        (variation.traits & IMPLIED and not is_near)
        or (variation.traits & FOLDED and is_of_a_subgroup)
    )


def is_far_fetched(parting: Parting) -> bool:
    """Whether the cause or the collective is too remote to be claimed at all."""
    reach = parting.reach
    is_deep = reach.operation.kind == FORWARD and len(reach.trail) > MAX_CALLS_TO_A_GUESS
    is_name = parting.variation.traits & NAMED  # Names are tested for what they have in common.
    return bool(is_name or (is_deep and reach.tags & {"guessed", "buffers"}) or _is_mixed(parting))


def _is_mixed(parting: Parting) -> bool:
    """Content that has come a long way has been mixed with much that the ranks share.

    Only a count of items is known to survive packing and filtering.
    """
    variation, kind = parting.variation, parting.kind
    traits, steps = variation.traits, len(variation.witness)
    runs_out = traits & EXHAUSTED and parting.loop is not None and kind != "branch"
    is_output = traits & TOKEN or (traits & OUTPUT and steps <= MAX_STEPS_OF_ANY_OUTPUT)
    if variation.cause == "rank" or kind == "length" or runs_out or is_output:
        return False
    is_guess = traits & RAGGED and traits & IMPLIED
    is_assumed = variation.level < PROVEN and not traits & (OUTPUT | RAGGED)
    most = MAX_STEPS_OF_ASSUMED_CONTENT if is_assumed else MAX_STEPS_OF_CONTENT
    return bool(is_guess) or steps > most or _is_assumed_elsewhere(parting)


def _is_assumed_elsewhere(parting: Parting) -> bool:
    """That a tensor is local is trusted in its own file, one step from it, and in an output."""
    variation = parting.variation
    return (
        variation.assumption == LOCAL_BY_DEFAULT
        and all(step.site.path != parting.site.path for step in variation.witness[:2])
        and variation.traits & (OUTPUT | IMPLIED) != OUTPUT
    )
