"""CLD302: a branch on local data whose arms issue different collectives."""

from __future__ import annotations

from collint.judge.partings import Parting
from collint.report import Fix
from collint_rules.evidence import phrase
from collint_rules.repairs.lockstep import lockstep
from collint_rules.repairs.scene import Scene, repair
from collint_rules.repairs.votes import votes
from collint_rules.rule import Check

EXPLANATION = """\
Each rank tests its own data, so ranks can take different arms, and the arms do not issue the same
collectives. A sharded submodule that only runs for some inputs is the common case. A pass
through another submodule or model does not make up for it.

    if pixels is not None:  # only some samples have an image
        hidden = hidden + self.vision_tower(pixels)

Either run the collective on both arms, with a dummy input whose result is multiplied by zero, or
let the ranks agree on the test first with `any_rank` or `all_ranks`. If the test decides on a
backward pass, the fix makes all ranks skip it when one would, which is unsafe as a policy. If it
decides only on forward passes without gradients, the fix is `lockstep`.

An arm that ends in an error is no hang, unless it communicates on its way there.

A test of whether a file exists counts too, if one rank goes on to make or remove that file before
any collective: a slower rank then gets the other answer. Move the barrier out of the test.

It is a false alarm when the data makes all ranks take the same arm, as when every sample has an
image.
"""


def message(parting: Parting) -> str:
    return f"ranks can take different arms here, and only one reaches {phrase(parting.reach)}"


def fix(scene: Scene) -> Fix:
    return repair(scene, votes, first=[lockstep])


RULE = Check(
    "CLD302",
    "data-branch",
    "The arms of a test of local data issue different collectives.",
    EXPLANATION,
    precedence=100,
    matches=lambda parting: True,
    message=message,
    topics=("the test differs by rank", "only some ranks reach"),
    advice="issue the same collectives on both arms, or agree on the test first",
    repair=fix,
)
