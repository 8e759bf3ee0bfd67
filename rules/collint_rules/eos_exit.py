"""CLD202: a hand-written decode loop that each rank leaves at its own end token."""

from __future__ import annotations

import re

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.divergence import Divergence, Kind
from collint.report import Fix
from collint_rules.remedies import GUARDED, lockstep_fix, vote_fix
from collint_rules.rule import FixChoices, Rule, Verdict

EXPLANATION = """\
A decode loop runs the model once for each token, and stops when this rank's sequences have ended.
Under FSDP or ZeRO-3 every one of those forward passes is a collective, so the first rank to finish
strands the others. Unlike `generate()`, nothing synchronises a loop of your own.

    for _ in range(max_new_tokens):
        token = model(tokens).logits[:, -1].argmax(-1)
        if token == eos_id:
            break

The fix runs the loop inside `with lockstep(model):`, where a rank that has finished keeps running
filler passes until all have. Results do not change. If the loop communicates in other ways too, it
wraps the test in `all_ranks` instead; ranks that have finished then go on decoding, so trim their
output with `pad_after_eos`.

It is a false alarm when all ranks decode the same tokens, as tensor-parallel ranks with one
seed do.
"""
_MEANS_FINISHED = re.compile(
    r"eos|finish|stop_tok|end_tok|done|alive|active|stopped", re.IGNORECASE
)


def matches(divergence: Divergence) -> bool:
    loop, cause = divergence.loop, divergence.cause
    if divergence.kind is Kind.LENGTH or loop is None or not cause & f.DATA or cause & f.EXHAUSTED:
        return False
    if {op.kind for op in loop.ops} & {effects.FORWARD, effects.BACKWARD} != {effects.FORWARD}:
        return False
    if divergence.kind is Kind.BRANCH and divergence.op.kind != effects.FORWARD:
        return False
    names_the_end = any(map(_MEANS_FINISHED.search, divergence.mentions))
    only_skips = divergence.kind is Kind.BRANCH or divergence.exit == "continue"
    if (only_skips or loop.over_data) and not names_the_end:
        return False  # As when tokens are routed to experts, or predictions are scored.
    return bool(cause & f.TOKEN or (cause & f.OUTPUT and names_the_end and not loop.over_data))


def judge(divergence: Divergence, choices: FixChoices) -> Verdict:
    message = "each rank stops decoding at its own end token, and each step communicates"
    return Verdict(message, "tokens differ by rank", _remedy(divergence))


def _remedy(divergence: Divergence) -> Fix | str:
    loop = divergence.loop
    assert loop is not None
    if not loop.reached_by_all:
        return GUARDED + "first make every rank run this loop equally often"
    if fix := lockstep_fix(loop):
        return fix
    if divergence.kind is Kind.BRANCH:
        return "no fix is offered; run the model on every rank until all have finished"
    function = "any_rank" if divergence.stays_if_true else "all_ranks"
    caveat = "ranks that have finished go on decoding, so trim the result with pad_after_eos"
    return vote_fix(divergence, function, caveat)


RULE = Rule(
    "CLD202",
    "eos-exit",
    "A hand-written decode loop ends at a different step on each rank.",
    EXPLANATION,
    matches,
    judge,
)
