"""The conditions and rewrites that several rules' fixes share."""

from __future__ import annotations

from collint.analysis.domain import effects
from collint.analysis.domain.divergence import Divergence, LoopFacts
from collint.report import Fix, Rewrite

GUARDED = "no fix is offered, because some ranks may never get here to vote; "


def votes_in_world(divergence: Divergence) -> bool:
    """Whether all ranks of the job run this loop together, so that they can all vote."""
    ops = divergence.loop.ops if divergence.loop else ()
    return divergence.world_follows or any(op.group == effects.WORLD for op in ops)


def lockstep_fix(loop: LoopFacts) -> Fix | None:
    """`with lockstep(model):` needs `no_grad` forwards of one model to be all that communicates."""
    subjects = {op.subject for op in loop.ops}
    if loop.statement is None or loop.is_async or loop.yields or len(subjects) != 1:
        return None
    (subject,) = subjects
    if not subject or subject.partition(".")[0] in loop.assigned:
        return None
    if not all(op.kind == effects.FORWARD and op.no_grad for op in loop.ops):
        return None
    rewrite = Rewrite("with", loop.statement, "lockstep", (subject,))
    description = f"run the loop inside `with lockstep({subject}):`"
    if all(op.decoder for op in loop.ops):
        return Fix("safe", description, (rewrite,))
    caveat = "a rank that has finished replays a call, which must visit the same sharded modules"
    return Fix("unsafe", description, (rewrite,), caveat)


def vote_fix(divergence: Divergence, function: str, caveat: str) -> Fix | str:
    """Wrap the test in a vote, if every rank evaluates it equally often."""
    loop = divergence.loop
    if not divergence.reached_by_all:
        return GUARDED + "make the ranks agree on this test"
    if loop is not None and (not loop.even or loop.local_exits > 1):
        return "no fix is offered, because ranks also leave the loop elsewhere; vote once on all"
    if not (votes_in_world(divergence) or divergence.op.group == effects.WORLD):
        return f"no fix is offered, because the group is not known; use {function}(..., group=...)"
    rewrite = Rewrite("call", divergence.span, function)
    return Fix("unsafe", f"wrap the test in {function}(...)", (rewrite,), caveat)
