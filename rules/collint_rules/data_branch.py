"""CLD302: a branch on local data whose arms issue different collectives."""

from __future__ import annotations

from collint.analysis.domain.divergence import Divergence
from collint_rules.evidence import phrase
from collint_rules.rule import FixChoices, Rule, Verdict

EXPLANATION = """\
Each rank tests its own data, so ranks can take different arms, and the arms do not issue the same
collectives. A sharded submodule that only runs for some inputs is the common case.

    if pixels is not None:  # only some samples have an image
        hidden = hidden + self.vision_tower(pixels)

Either run the collective on both arms, with a dummy input whose result is multiplied by zero, or
let the ranks agree on the test first with `any_rank` or `all_ranks`.

It is a false alarm when the data makes all ranks take the same arm, as when every sample has an
image.
"""


def matches(divergence: Divergence) -> bool:
    return True


def judge(divergence: Divergence, choices: FixChoices) -> Verdict:
    message = f"ranks can take different arms here, and only one reaches {phrase(divergence.op)}"
    advice = (
        "issue the same collectives on both arms, or agree on the test first; no fix is offered"
    )
    return Verdict(message, "the test differs by rank", advice)


RULE = Rule(
    "CLD302",
    "data-branch",
    "The arms of a test of local data issue different collectives.",
    EXPLANATION,
    matches,
    judge,
)
