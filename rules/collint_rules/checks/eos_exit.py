"""CLD202: a hand-written decode loop that each rank leaves at its own end token."""

from __future__ import annotations

from collint.judge.partings import Parting
from collint.report import Fix
from collint_rules.queries import ends_decoding
from collint_rules.repairs.lockstep import lockstep
from collint_rules.repairs.scene import Scene, repair
from collint_rules.repairs.votes import votes
from collint_rules.rule import Check

EXPLANATION = """\
A decode loop runs the model once for each token, and stops when this rank's sequences have ended.
Under FSDP or ZeRO-3 every one of those forward passes is a collective, so the first rank to finish
strands the others. Unlike `generate()`, nothing synchronises a loop of your own.

    for _ in range(max_new_tokens):
        token = model(tokens).logits[:, -1].argmax(-1)
        if token == eos_id:
            break

The fix runs the loop inside `with lockstep(model):`, where a rank that has finished keeps running
filler passes until all have. Results do not change. If the loop communicates in other ways too, the
ranks vote with `all_ranks` instead. Those that have finished then go on decoding, so the fix also
pads the result with `pad_after_eos` where it can tell which that is.

It is a false alarm when all ranks decode the same tokens, as tensor-parallel ranks with one
seed do.
"""


def message(parting: Parting) -> str:
    return "each rank stops decoding at its own end token, and each step communicates"


def fix(scene: Scene) -> Fix:
    return repair(scene, votes, first=[lockstep])


RULE = Check(
    "CLD202",
    "eos-exit",
    "A hand-written decode loop ends at a different step on each rank.",
    EXPLANATION,
    precedence=30,
    matches=ends_decoding,
    message=message,
    topics=("tokens differ by rank", "only some ranks reach"),
    advice="run the model on every rank until all have finished",
    repair=fix,
)
