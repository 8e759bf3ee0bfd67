"""CLD102: an exit that each rank decides on by itself."""

from __future__ import annotations

from collint.judge.partings import Parting
from collint.report import Fix
from collint_rules.evidence import phrase
from collint_rules.queries import is_while_test
from collint_rules.repairs.lockstep import lockstep
from collint_rules.repairs.scene import Scene, repair
from collint_rules.repairs.votes import votes
from collint_rules.rule import Check

EXPLANATION = """\
A `break`, `continue`, `return` or `while` tests something that only this rank knows: its own loss,
its own clock, or a flag that a signal handler sets. The ranks that leave skip collectives which the
others then wait in.

    if not torch.isfinite(loss):  # NaN on one rank only
        continue
    loss.backward()

All ranks must take the same decision. The fix wraps the test in `any_rank`, so that all leave when
one would. It is unsafe, because that may not be the policy that you want. If the exit skips only
forward passes without gradients, the fix is `lockstep`, and each rank keeps its own decision.

Two kinds of exit are only listed as unproven: a `continue` that takes another batch in a loop which
counts complete steps, and one after which the rank raises an error before it communicates.

It is a false alarm when the tested value is equal on all ranks for a reason that the source does
not show. If a helper of yours makes it so, declare that in `synchronisers`.
"""


def message(parting: Parting) -> str:
    what = "its own clock or signals" if parting.variation.cause == "clock" else "its own data"
    action = parting.exit.kind if parting.exit and not is_while_test(parting) else "leave this loop"
    return f"each rank decides from {what} whether to {action}, skipping {phrase(parting.reach)}"


def fix(scene: Scene) -> Fix:
    return repair(scene, votes, first=[lockstep])


RULE = Check(
    "CLD102",
    "local-exit",
    "One rank alone can leave a loop or function that still has collectives to issue.",
    EXPLANATION,
    precedence=70,
    matches=lambda parting: parting.kind == "exit",
    message=message,
    topics=("the test differs by rank", "only some ranks reach"),
    advice="make the ranks agree before they leave",
    repair=fix,
)
