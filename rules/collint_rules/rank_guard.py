"""CLD301: a collective that only some ranks reach, because of a test of the rank."""

from __future__ import annotations

from collint.analysis.domain import facets as f
from collint.analysis.domain.divergence import Divergence
from collint_rules.evidence import phrase
from collint_rules.rule import FixChoices, Rule, Verdict

EXPLANATION = """\
A collective needs every rank, and a test of the rank keeps some of them away. The collective is
often hidden: a forward pass of a sharded model, FSDP's `state_dict()`, `full_tensor()`, or
DeepSpeed's and Lightning's `save_checkpoint`. The test may be hidden too, as when a value is only
ever set on rank 0.

    if rank == 0:
        torch.save(fsdp_model.state_dict(), path)

Make the call on every rank, and guard only what is done with the result. A barrier after the guard
does not help: it cannot pair with the collective inside.

It is a false alarm when the collective runs in a group that holds only the guarded ranks. collint
stays silent where it sees a subgroup, but it cannot see one that is set up elsewhere by default.
"""


def matches(divergence: Divergence) -> bool:
    return bool(divergence.cause & f.RANK)


def judge(divergence: Divergence, choices: FixChoices) -> Verdict:
    who = {f.IS_MAIN: "only the main rank reaches", f.NOT_MAIN: "the main rank skips"}
    message = f"{who.get(divergence.side, 'only some ranks reach')} {phrase(divergence.op)}"
    advice = "make the call on every rank and guard only the use of its result; no fix is offered"
    return Verdict(f"{message}, which needs them all", "the test depends on the rank", advice)


RULE = Rule(
    "CLD301",
    "rank-guard",
    "A test of the rank keeps some ranks out of a collective.",
    EXPLANATION,
    matches,
    judge,
)
