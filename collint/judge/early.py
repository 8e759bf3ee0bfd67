"""A collective that some ranks only make early. It is harmless unless another comes in between.

Without gradients DDP broadcasts its buffers once, and then leaves them out of the pass that
follows. Lightning reduces an epoch's metrics when they are first read, and reads them itself after
the hooks for the epoch's end.
"""

from __future__ import annotations

from collint.judge.measure import Ahead
from collint.judge.partings import Parting
from collint.judge.stretches import Reach

_OPEN = "early"
"""The tag of such a collective while it is not known what the other ranks come to.

If that stays unknown it is a weak guess: in real projects most such findings were false."""


def opened(parting: Parting, ahead: Ahead) -> Parting:
    """Judges a test in its own function. Ranks that return come to nothing more there."""
    if parting.variation.cause != "rank" or parting.instead:
        return parting
    if parting.exit and parting.exit.kind != "return":
        return parting
    reaches = (
        each._replace(tags=each.tags | {_OPEN}) if _is_due_anyway(each) else each
        for each in parting.reaches
    )
    return followed(parting._replace(reaches=tuple(reaches)), Ahead() if parting.exit else ahead)


def _is_due_anyway(reach: Reach) -> bool:
    tags = reach.tags
    return "weak" not in tags and ("flushes" in tags or tags >= {"buffers", "no-grad"})


def followed(parting: Parting, ahead: Ahead) -> Parting:
    if not any(_OPEN in each.tags for each in parting.reaches):
        return parting
    reaches = (_met(each, ahead) if _OPEN in each.tags else each for each in parting.reaches)
    return parting._replace(reaches=tuple(sorted(reaches, key=lambda each: each.doubt)))


def _met(early: Reach, ahead: Ahead) -> Reach:
    """One that pairs stays a weak guess, as DDP communicates more in its second step."""
    coming = ahead.rest.reaches[:1] or ahead.passes.reaches[:1] + ahead.beyond.reaches[:1]
    if not coming:
        return early
    stretches = (ahead.rest,) if ahead.rest.reaches else (ahead.passes, ahead.beyond)
    is_in_order = not any(each.is_capped for each in stretches)
    if is_in_order and not all(_pairs(each, early) for each in coming):
        return early._replace(tags=early.tags - {_OPEN, "weak"})
    is_settled = ahead.rest.reaches or ahead.beyond.reaches  # Else a caller follows the last pass.
    return early._replace(tags=(early.tags - {_OPEN} if is_settled else early.tags) | {"weak"})


def _pairs(later: Reach, early: Reach) -> bool:
    if "flushes" in early.tags:
        return not later.tags.isdisjoint(("flushes", "logged"))
    ours, theirs = early.operation.sharding, later.operation.sharding
    is_same_model = ours and theirs and ours.witness[-1:] == theirs.witness[-1:]
    return "buffers" in later.tags and bool(is_same_model)
