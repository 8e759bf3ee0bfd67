"""What the code behind a test tells of it, where its own value shows nothing."""

from __future__ import annotations

from collint.domain.budgets import MAX_STEPS_OF_ASSUMED_CONTENT
from collint.domain.effects import (
    BACKWARD,
    Choice,
    Loop,
)
from collint.domain.variation import (
    GAP,
    GRADIENT,
    IMPLIED,
    OUTPUT,
    RAGGED,
    SELECTED,
    SYNCED,
    UNKNOWN,
    Variation,
    source,
)
from collint.judge.stretches import Reach


def of_payload(choice: Choice, reaches: tuple[Reach, ...]) -> Variation | None:
    """What is tested and then reduced or backpropagated is local, or nobody would do that.

    That is also a better reason than a long chain of evidence.
    """
    tested = choice.variation
    is_shown = tested.varies and len(tested.witness) <= MAX_STEPS_OF_ASSUMED_CONTENT
    if is_shown or tested.traits & SYNCED:
        return None
    for reach in reaches:
        operation = reach.operation
        if (payload := operation.payload) is None or payload.content.traits & SYNCED:
            continue
        if tested.traits & payload.content.traits & GRADIENT:
            places = (operation.site, *(hop.site for hop in reach.trail))
            if any(each.precedes(choice.site) for each in places):
                continue  # This pass has reduced them already. Only the next one is at stake.
            note = "this reduces the gradients that are tested"
            return source("data", operation.site, note, "they are each rank's own").plus(OUTPUT)
        is_named = payload.names & choice.names - {"self"}
        if operation.kind != BACKWARD and tested.traits & IMPLIED:
            continue  # Whether there is one says nothing of what it holds.
        if is_named and tested.level >= UNKNOWN and payload.content.witness == tested.witness:
            verb = "backpropagates" if operation.kind == BACKWARD else "reduces"
            what = "the loss" if operation.kind == BACKWARD else "it"
            note, assumption = f"this {verb} what is tested", f"{what} is each rank's own"
            return source("data", operation.site, note, assumption).plus(OUTPUT)
    return None


def of_quota(choice: Choice, loop: Loop | None) -> Variation | None:
    """To leave a `for` loop on a count of what the data holds pads nothing. It is a quota."""
    gap = choice.variation
    is_of_content = gap.traits & GAP and gap.traits & (SELECTED | RAGGED) and len(gap.witness) > 1
    if not is_of_content or loop is None or loop.role != "for":
        return None
    count = source("data", choice.site, "", "the ranks reach this count in different passes")
    return count._replace(witness=gap.witness[1:])


def of_race(choice: Choice, reaches: tuple[Reach, ...]) -> Variation | None:
    """A quick rank can change a file before a slow one has looked, unless it first waits."""
    write = choice.write
    if write is None or any(each.site.node < write.node for each in reaches):
        return None
    if all(len(each.trail) > 1 for each in reaches):
        return None  # A launcher prepares its folders too, before there are any ranks.
    note = "one rank changes the file here, with no collective since the test"
    return source("clock", write, note, "another rank has not looked for the file by then")
