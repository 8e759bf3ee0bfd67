"""CLD305: a test of local data that decides which wrapped parameters the loss depends on."""

from __future__ import annotations

from collint.judge.partings import Parting
from collint_rules.repairs.zero_term import zero_term
from collint_rules.rule import Check

EXPLANATION = """\
DDP and FSDP reduce each gradient when the backward pass reaches its parameter. If one rank's loss
does not depend on a parameter, that rank never joins the reduction, although it does call
`backward()`. The others hang, or DDP fails in the next step with "Expected to have finished
reduction". A fresh zero as the loss, a skipped head or expert, and a `training_step` that returns
None all do this.

    if mask.any():
        loss = criterion(logits[mask], labels[mask])
    else:
        loss = torch.tensor(0.0, requires_grad=True)  # cut off from the model

Keep the parameters in the graph with a weight of zero, as in `logits.sum() * 0`. The fix does so
with `zero_loss`. It is unsafe, because momentum and weight decay act on a zero gradient and not on
a missing one. `find_unused_parameters=True` excuses a skipped part, but not a loss that is cut off.
A layer that is frozen, or has no weights, may be skipped.

It is a false alarm when the data makes all ranks take the same arm.
"""


def message(parting: Parting) -> str:
    if parting.detail == "total":
        return "this test cuts some ranks' loss off from the model, so they reduce no gradients"
    return "this test decides which parameters get gradients, and all ranks must reduce the same"


RULE = Check(
    "CLD305",
    "local-graph",
    "A test of local data decides which wrapped parameters the loss depends on.",
    EXPLANATION,
    precedence=1,
    matches=lambda parting: parting.kind == "graph",
    message=message,
    topics=("the test differs by rank", "the graph decides what is sent"),
    advice="make the loss depend on the same parameters on every rank, with zero weight if need be",
    repair=zero_term,
)
