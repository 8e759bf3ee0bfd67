"""Judges one test, by what its two sides communicate until they meet again."""

from __future__ import annotations

from collint.domain.effects import (
    BACKWARD,
    UNSEEN,
    Choice,
)
from collint.domain.guards import is_consistent
from collint.domain.variation import (
    EXHAUSTED,
    OUTPUT,
    UNKNOWN,
    Variation,
)
from collint.judge import stretches as s
from collint.judge.comparison import difference
from collint.judge.failures import on_the_way_out
from collint.judge.floors import capped
from collint.judge.measure import Ahead, Measure, is_read
from collint.judge.partings import Kind, Parting
from collint.judge.stretches import NOTHING, Reach, Stretch
from collint.judge.telltales import of_payload, of_quota, of_race

_DEPTH = {"continue": 1, "break": 2, "return": 3, "exit": 3}
"""How much of what is ahead each exit skips."""


def of_choice(measure: Measure, choice: Choice, ahead: Ahead) -> Parting | None:
    a, b = _with_last_exit(*measure.arms(choice), ahead.rest)
    variation = choice.variation
    is_local = variation.cause == "rank" or (variation.varies and variation.traits & OUTPUT)
    if choice.condition.final is not None and not is_local:
        return None  # Each rank has one last pass.
    if a.fails or b.fails:
        return on_the_way_out(choice, (a, b), ahead)
    ours, theirs = (max((_DEPTH[e.kind] for e in side.exits), default=0) for side in (a, b))
    leaver = a if ours > theirs else b
    is_voted_on = variation.traits & EXHAUSTED and ahead.passes.has_tag("vote")
    if is_voted_on and (ours == theirs or not _misses_the_vote(leaver, ahead)):
        if choice.role != "test" or max(ours, theirs) > _DEPTH["continue"]:
            return None
        variation = variation.assuming("the vote lets a rank go on after it has run out")
    skipped = NOTHING
    for part in ahead[:3][min(ours, theirs) : max(ours, theirs)]:
        assert isinstance(part, Stretch)
        skipped = s.then(skipped, part._replace(exits=(), falls_through=True))
    if ahead.loop is not None and ours != theirs:
        depth, due = max(ours, theirs), skipped.reaches
        later = {each.key for each in due if not _is_missed(each, variation, depth)}
        skipped, a, b = (
            s.only(side, lambda e: e.key not in later or _is_missed(e, variation, depth))
            for side in (skipped, a, b)
        )
        leaver = a if ours > theirs else b
    leaving = max(leaver.exits, key=lambda e: _DEPTH[e.kind]) if ours != theirs else None
    if leaving is not None:
        own = choice.condition.if_true if leaver is a else choice.condition.if_false
        skipped = s.under(skipped, leaving.guard - own)
    whole = [
        s.then(side._replace(exits=(), falls_through=True), NOTHING if side is leaver else skipped)
        for side in (a, b)
    ]
    if ahead.passes.reaches and max(ours, theirs) >= _DEPTH["break"] > min(ours, theirs):
        side = int(leaver is b)  # No call on the way out makes up for all the passes that are left.
        whole[side] = s.only(whole[side], lambda each: each.operation.kind != UNSEEN)
    is_error = choice.role == "handler" and not variation.traits & EXHAUSTED
    if is_error and whole[1].reaches and not _repeats(a, b):
        whole[0] = NOTHING  # An error strikes midway, so nothing can make up for the rest.
    if whole[0].reaches or whole[1].reaches:
        survived = measure.survived(choice.then) | measure.survived(choice.orelse)
        if survived:
            whole = [s.only(e, lambda each: is_consistent(each.guard | survived)) for e in whole]
    at_stake = whole[0].reaches + whole[1].reaches
    variation = of_payload(choice, at_stake) or of_race(choice, at_stake) or variation
    skips_a_pass = max(ours, theirs) > _DEPTH["continue"] or any(r.always for r in at_stake)
    if leaving is not None and skips_a_pass and not (a.reaches or b.reaches):
        variation = of_quota(choice, ahead.loop) or variation
    found = difference(whole[0], whole[1], variation) if variation.level >= UNKNOWN else None
    if found is None:
        return None
    is_skipped = leaving is not None and (leaver is a) != found.in_first
    kind: Kind = "handler" if choice.role == "handler" else "exit" if is_skipped else "branch"
    instead = found.instead
    if is_skipped and leaving and leaving.kind == "break":
        instead = instead or next(iter(ahead.beyond.reaches), None)
    plain = choice._replace(then=(), orelse=())
    parting = Parting(
        kind,
        choice.site,
        variation,
        found.reaches,
        found.floor,
        plain,
        ahead.loop,
        leaving if is_skipped else None,
        found.in_first,
        instead,
    )
    return capped(parting, (a, b), ahead)


def _misses_the_vote(leaver: Stretch, ahead: Ahead) -> bool:
    """Whether a rank leaves while this pass's vote is still to come, and casts none elsewhere."""
    votes = {each.key for each in ahead.rest.reaches if is_read(each)}
    coming = (*leaver.reaches, *ahead.beyond.reaches)[:1]
    return bool(votes) and votes.isdisjoint(each.key for each in coming)


def _with_last_exit(a: Stretch, b: Stretch, rest: Stretch) -> tuple[Stretch, Stretch]:
    """An exit that skips an error decides who fails.

    Likewise a `continue` that only skips a `break` or `return` decides who leaves the loop.
    """
    if rest.fails and bool(a.exits) != bool(b.exits):
        return s.then(a, rest), s.then(b, rest)
    only_leaves = not (rest.falls_through or rest.fails or rest.reaches)
    goes_on = {each.kind for each in (*a.exits, *b.exits)} == {"continue"}
    if not (only_leaves and goes_on) or any(each.kind == "continue" for each in rest.exits):
        return a, b
    return s.then(a, rest), s.then(b, rest)


def _is_missed(reach: Reach, test: Variation, depth: int) -> bool:
    """Whether a rank that cuts a loop or a pass short goes without a collective of that loop.

    What is issued once for the whole loop comes in another pass instead. Only the backward pass
    that ends an accumulation does not: it belongs to the last pass, whatever that holds.
    """
    if "joined" in reach.tags:
        return False
    ends_accumulation = reach.operation.kind == BACKWARD and not test.is_positional
    return "once" not in reach.tags or depth == _DEPTH["return"] or ends_accumulation


def _repeats(handler: Stretch, skipped: Stretch) -> bool:
    """Whether a handler issues the one collective that is skipped. A model's pass is many."""
    is_single = skipped.order is not None and len(skipped.order) == 1
    is_explicit = all(each.operation.sharding is None for each in skipped.reaches)
    return is_single and is_explicit and handler.order == skipped.order
