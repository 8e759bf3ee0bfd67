"""Questions about a parting that several rules ask."""

from __future__ import annotations

from collint.domain.effects import BACKWARD, FORWARD
from collint.domain.variation import COUNT, EXHAUSTED, TOKEN
from collint.judge.partings import Parting


def is_while_test(parting: Parting) -> bool:
    loop = parting.loop
    return parting.kind == "exit" and loop is not None and loop.site == parting.site


def runs_dry(parting: Parting) -> bool:
    """Whether a rank leaves a loop because it has no more items."""
    traits = parting.variation.traits
    if parting.kind == "length" or (is_while_test(parting) and traits & COUNT):
        return True
    leaves = parting.kind in ("exit", "handler") and parting.loop is not None
    return leaves and bool(traits & EXHAUSTED)


def ends_decoding(parting: Parting) -> bool:
    """Whether a rank stops running the model, in a loop, because of a token that it chose."""
    if parting.loop is None or not parting.variation.traits & TOKEN:
        return False
    kinds = {each.operation.kind for each in parting.reaches}
    if parting.kind not in ("exit", "branch") or FORWARD not in kinds or BACKWARD in kinds:
        return False
    # In a loop over data, or in training, such a test routes tokens or scores predictions.
    stops = parting.exit is not None and parting.exit.kind != "continue"
    trains = any(each.operation.kind == BACKWARD for each in parting.collectives)
    return stops or not (trains or parting.loop.tags & {"data", "loader", "layers"})
