"""CLD102: an exit that each rank decides on by itself."""

from __future__ import annotations

from collint.analysis.domain import facets as f
from collint.analysis.domain.divergence import Divergence, Kind
from collint_rules.evidence import phrase
from collint_rules.remedies import vote_fix
from collint_rules.rule import FixChoices, Rule, Verdict

EXPLANATION = """\
A `break`, `continue`, `return` or `while` tests something that only this rank knows: its own loss,
its own clock, or a flag that a signal handler sets. The ranks that leave skip collectives which the
others then wait in.

    if not torch.isfinite(loss):  # NaN on one rank only
        continue
    loss.backward()

All ranks must take the same decision. The fix wraps the test in `any_rank`, so that all leave when
one would. It is unsafe, because that may not be the policy that you want.

It is a false alarm when the tested value is equal on all ranks for a reason that the source does
not show. If a helper of yours makes it so, declare that in `synchronisers`.
"""


def matches(divergence: Divergence) -> bool:
    return divergence.kind in (Kind.EXIT, Kind.WHILE)


def judge(divergence: Divergence, choices: FixChoices) -> Verdict:
    what = "its own data" if divergence.cause & f.DATA else "its own clock or signals"
    action = "leave this loop" if divergence.kind is Kind.WHILE else divergence.exit
    message = f"each rank decides from {what} whether to {action}, skipping {phrase(divergence.op)}"
    if divergence.is_handler:
        return Verdict(
            message, "the test differs by rank", "make the ranks agree before they leave"
        )
    function = "all_ranks" if divergence.stays_if_true else "any_rank"
    remedy = vote_fix(divergence, function, "all ranks then leave as soon as one would")
    return Verdict(message, "the test differs by rank", remedy)


RULE = Rule(
    "CLD102",
    "local-exit",
    "One rank alone can leave a loop or function that still has collectives to issue.",
    EXPLANATION,
    matches,
    judge,
)
