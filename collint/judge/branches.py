"""Judges one test, by what its two sides communicate until they meet again."""

from __future__ import annotations

from collint.domain.budgets import MAX_STEPS_OF_ASSUMED_CONTENT
from collint.domain.effects import (
    BACKWARD,
    FORWARD,
    Choice,
)
from collint.domain.variation import (
    EXHAUSTED,
    GRADIENT,
    IMPLIED,
    OUTPUT,
    SYNCED,
    TOKEN,
    UNKNOWN,
    Variation,
    source,
)
from collint.domain.witness import Site
from collint.judge import buffers
from collint.judge import stretches as s
from collint.judge.comparison import difference
from collint.judge.measure import Ahead, Measure
from collint.judge.partings import Certainty, Kind, Parting
from collint.judge.stretches import NOTHING, Reach, Stretch

_DEPTH = {"continue": 1, "break": 2, "return": 3, "exit": 3}
"""How much of what is ahead each exit skips."""
_LAST = "last"


def of_choice(measure: Measure, choice: Choice, ahead: Ahead) -> Parting | None:
    a, b = measure.arms(choice)
    variation = choice.variation
    if a.fails or b.fails or (choice.condition.final is not None and variation.cause != "rank"):
        return None
    if variation.traits & EXHAUSTED and any("vote" in each.tags for each in ahead.passes.reaches):
        return None
    ours, theirs = (max((_DEPTH[e.kind] for e in side.exits), default=0) for side in (a, b))
    skipped = NOTHING
    for part in ahead[:3][min(ours, theirs) : max(ours, theirs)]:
        assert isinstance(part, Stretch)
        skipped = s.then(skipped, part._replace(exits=(), falls_through=True))
    if ahead.loop is not None and ours != theirs:
        skipped = s.only(skipped, lambda each: _is_missed(each, variation, max(ours, theirs)))
    leaver = a if ours > theirs else b
    leaving = max(leaver.exits, key=lambda e: _DEPTH[e.kind]) if ours != theirs else None
    if leaving is not None:
        own = choice.condition.if_true if leaver is a else choice.condition.if_false
        skipped = s.under(skipped, leaving.guard - own)
    whole = [
        s.then(side._replace(exits=(), falls_through=True), NOTHING if side is leaver else skipped)
        for side in (a, b)
    ]
    is_error = choice.role == "handler" and not variation.traits & EXHAUSTED
    if is_error and whole[1].reaches and not _repeats(a, b):
        whole[0] = NOTHING  # An error strikes midway, so nothing can make up for the rest.
    at_stake = whole[0].reaches + whole[1].reaches
    variation = _of_payload(choice, at_stake) or _of_race(choice, at_stake) or variation
    found = difference(whole[0], whole[1], variation) if variation.level >= UNKNOWN else None
    if found is None:
        return None
    is_skipped = leaving is not None and (leaver is a) != found.in_first
    kind: Kind = "handler" if choice.role == "handler" else "exit" if is_skipped else "branch"
    floor, detail = found.floor, ""
    if is_skipped and ahead.loop and found.reaches[0].operation.kind == "new_group":
        floor = max(floor, Certainty.WEAK)  # Nobody waits for the groups that it is not in.
    if variation.cause == "rank" and _starts_group(a) != _starts_group(b):
        floor = Certainty.UNPROVEN  # The others must join it in code that is out of sight.
    if _is_another_model(found.reaches[0], variation, choice.site):
        floor = Certainty.UNPROVEN  # One rank may well have a model of its own.
    # As in `if skip_nans and is_nan: continue`, or `if rank == 0 and is_done: break`.
    is_opted_in = is_skipped and (variation.cause != "rank" or choice.has_one_rank_on(leaver is a))
    condition = choice.condition
    if condition.is_overridden and condition.unanimous == found.in_first and not is_opted_in:
        if _is_issued_anyway(found.reaches[0], variation):
            floor, detail = max(floor, Certainty.ASSUMED), "overridden"
        else:
            floor = max(floor, Certainty.WEAK)  # The option sends all ranks here when it matters.
    if (
        kind == "handler"
        and not variation.traits & EXHAUSTED
        and not (ahead.rest.reaches or ahead.loop or ahead.beyond.reaches)
    ):
        floor, detail = Certainty.UNPROVEN, _LAST if floor <= Certainty.ASSUMED else ""
    continues = is_skipped and leaving is not None and leaving.kind == "continue"
    if (continues and _is_last_pass(ahead)) or _polls(choice, a, ahead):
        floor = Certainty.UNPROVEN  # It only tries again, and may then join the others.
    instead = found.instead
    if is_skipped and leaving and leaving.kind == "break":
        instead = instead or next(iter(ahead.beyond.reaches), None)
    plain = choice._replace(then=(), orelse=())
    parting = Parting(
        kind,
        choice.site,
        variation,
        found.reaches,
        floor,
        plain,
        ahead.loop,
        leaving if is_skipped else None,
        found.in_first,
        instead,
        detail,
    )
    return buffers.opened(parting, ahead)


def _is_missed(reach: Reach, test: Variation, depth: int) -> bool:
    """Whether a rank that cuts a loop or a pass short goes without a collective of that loop.

    What is issued once for the whole loop comes in another pass instead. Only the backward pass
    that ends an accumulation does not: it belongs to the last pass, whatever that holds.
    """
    if "joined" in reach.tags:
        return False
    ends_accumulation = reach.operation.kind == BACKWARD and not test.is_positional
    return "once" not in reach.tags or depth == _DEPTH["return"] or ends_accumulation


def _is_issued_anyway(reach: Reach, test: Variation) -> bool:
    """Whether nothing that an option in the test may stand for can turn a collective off.

    A wrapping can, and so can any test on the way that does not hold wherever the ranks part.
    """
    operation = reach.operation
    if operation.sharding is not None and operation.kind != BACKWARD:
        return False
    is_explained = (reach.always or bool(reach.guard)) and "gated" not in reach.tags
    return is_explained and reach.guard <= test.guard | operation.guard


def _repeats(handler: Stretch, skipped: Stretch) -> bool:
    """Whether a handler issues the one collective that is skipped. A model's pass is many."""
    is_single = skipped.order is not None and len(skipped.order) == 1
    is_explicit = all(each.operation.sharding is None for each in skipped.reaches)
    return is_single and is_explicit and handler.order == skipped.order


def in_caller(parting: Parting, ahead: Ahead) -> Parting:
    """A handler that nothing follows in its own function matters once a caller runs it again."""
    if parting.detail == _LAST and ahead.loop is not None:
        return parting._replace(floor=Certainty.ASSUMED, detail="")
    return buffers.followed(parting, ahead)


def _starts_group(arm: Stretch) -> bool:
    return any("starts" in each.tags for each in arm.reaches)


def _polls(choice: Choice, handler: Stretch, ahead: Ahead) -> bool:
    """Whether a rank that finds its queue empty only looks again."""
    is_endless = ahead.loop is not None and "endless" in ahead.loop.tags
    goes_on = {each.kind for each in handler.exits} == {"continue"}
    return is_endless and goes_on and choice.role == "handler" and choice.names == {"Empty"}


def _is_last_pass(ahead: Ahead) -> bool:
    """Whether a rank that goes on leaves the loop, and has all its collectives still ahead."""
    rest = ahead.rest
    leaves = not rest.falls_through and all(each.kind != "continue" for each in rest.exits)
    return leaves and ahead.passes.counts.keys() <= rest.counts.keys()


def _of_payload(choice: Choice, reaches: tuple[Reach, ...]) -> Variation | None:
    """What is tested and then reduced or backpropagated is local, or nobody would do that.

    That is also a better reason than a long chain of evidence.
    """
    tested = choice.variation
    is_shown = tested.varies and len(tested.witness) <= MAX_STEPS_OF_ASSUMED_CONTENT
    if is_shown or tested.traits & SYNCED:
        return None
    for operation in (each.operation for each in reaches):
        if (payload := operation.payload) is None or payload.content.traits & SYNCED:
            continue
        if tested.traits & payload.content.traits & GRADIENT:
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


def _of_race(choice: Choice, reaches: tuple[Reach, ...]) -> Variation | None:
    """A quick rank can change a file before a slow one has looked, unless it first waits."""
    write = choice.write
    if write is None or any(each.site.node < write.node for each in reaches):
        return None
    if all(len(each.trail) > 1 for each in reaches):
        return None  # A launcher prepares its folders too, before there are any ranks.
    note = "one rank changes the file here, with no collective since the test"
    return source("clock", write, note, "another rank has not looked for the file by then")


def _is_another_model(reach: Reach, variation: Variation, test: Site) -> bool:
    """That an unknown model is the wrapped one is a fair guess only in a loop that feeds it."""
    if variation.cause == "rank" and reach.assumption and test.scope.endswith(".forward"):
        return True  # Each stage of a pipeline holds its own parts.
    if "guessed" not in reach.tags or variation.traits & (EXHAUSTED | TOKEN):
        return False
    return variation.cause == "rank" or reach.operation.kind == FORWARD
