"""CLD301: a collective that only some ranks reach, because of a test of the rank."""

from __future__ import annotations

from collint.domain.samples import EVERYONE
from collint.judge.partings import Parting
from collint.judge.protocols import issuers
from collint.report import Fix
from collint_rules.evidence import phrase
from collint_rules.repairs.decision import decision
from collint_rules.repairs.guards import lift, reach_barrier
from collint_rules.repairs.lockstep import lockstep
from collint_rules.repairs.scene import Scene, repair
from collint_rules.repairs.unwrapping import unwrapping
from collint_rules.rule import Check

EXPLANATION = """\
A collective needs every rank, and a test of the rank keeps some of them away. The collective is
often hidden: a forward pass of a sharded model, FSDP's `state_dict()`, `full_tensor()`, or
DeepSpeed's and Lightning's `save_checkpoint`. The test may be hidden too, as when a value is only
ever set on rank 0.

    if rank == 0:
        torch.save(fsdp_model.state_dict(), path)

Make the call on every rank, and guard only what is done with the result. A barrier after the guard
does not help: it cannot pair with the collective inside. The fix lifts the collective out of the
guard, or lets a rank that returns early reach the barrier first. It is unsafe, because every rank
must then have what the call needs. A hidden test, of a score or a clock that only the main rank
keeps, is wrapped in `main_rank`, so that all follow its decision.

It is a false alarm when the collective runs in a group that holds only the guarded ranks. collint
stays silent where it sees a subgroup, but it cannot see one that is set up elsewhere by default.
"""


_WHO = {1: "only the main rank reaches", EVERYONE - 1: "the main rank skips"}


def message(parting: Parting) -> str:
    if parting.detail == "staggered":
        return f"ranks enter this block in turn, but {phrase(parting.reach)} needs them all at once"
    who = _WHO.get(issuers(parting) or 0, "only some ranks reach")
    return f"{who} {phrase(parting.reach)}, which needs them all"


def fix(scene: Scene) -> Fix:
    return repair(scene, lift, first=[decision, reach_barrier, unwrapping, lockstep])


RULE = Check(
    "CLD301",
    "rank-guard",
    "A test of the rank keeps some ranks out of a collective.",
    EXPLANATION,
    precedence=60,
    matches=lambda parting: parting.variation.cause == "rank",
    message=message,
    topics=("the test depends on the rank", "only some ranks reach"),
    advice="make the call on every rank and guard only the use of its result",
    repair=fix,
)
