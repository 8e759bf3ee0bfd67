"""Evaluation through DDP on only some ranks, which is harmless if a forward pass comes next.

Without gradients DDP broadcasts its buffers once, and then leaves them out of the pass that
follows. So those ranks have only made early the broadcast of the others' next pass.
"""

from __future__ import annotations

from collint.judge.measure import Ahead
from collint.judge.partings import Parting
from collint.judge.stretches import Reach

_OPEN = "early"
"""The tag of such a broadcast while it is not known what the other ranks come to.

If that stays unknown it is a weak guess: in real projects most such findings were false."""


def opened(parting: Parting, ahead: Ahead) -> Parting:
    """Judges a test in its own function. Ranks that return come to nothing more there."""
    if parting.variation.cause != "rank" or parting.instead:
        return parting
    if parting.exit and parting.exit.kind != "return":
        return parting
    reaches = (
        each._replace(tags=each.tags | {_OPEN})
        if each.tags & {"buffers", "no-grad", "weak"} == {"buffers", "no-grad"}
        else each
        for each in parting.reaches
    )
    return followed(parting._replace(reaches=tuple(reaches)), Ahead() if parting.exit else ahead)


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
    if not all(_pairs(each, early) for each in coming):
        return early._replace(tags=early.tags - {_OPEN, "weak"})
    is_settled = ahead.rest.reaches or ahead.beyond.reaches  # Else a caller follows the last pass.
    return early._replace(tags=(early.tags - {_OPEN} if is_settled else early.tags) | {"weak"})


def _pairs(later: Reach, early: Reach) -> bool:
    ours, theirs = early.operation.sharding, later.operation.sharding
    is_same_model = ours and theirs and ours.witness[-1:] == theirs.witness[-1:]
    return "buffers" in later.tags and bool(is_same_model)
