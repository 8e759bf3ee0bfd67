"""CLD201: `generate()` on a sharded model, which stops at a different step on each rank."""

from __future__ import annotations

from collint.analysis.domain.divergence import Divergence, Kind
from collint.report import Fix, Rewrite
from collint_rules.remedies import GUARDED
from collint_rules.rule import FixChoices, Rule, Verdict

EXPLANATION = """\
Each step of `generate()` is a forward pass, and under FSDP or ZeRO-3 that is a collective. The rank
that reaches its end token first returns, and the others wait for it for ever.

    engine, *_ = deepspeed.initialize(model=model, config=zero3)
    engine.module.generate(prompt, max_new_tokens=64)

transformers keeps ranks in step by itself for a model whose root is sharded by FSDP (from 4.46),
and under ZeRO-3 while an `HfDeepSpeedConfig` is alive (from 4.28). Those calls are not reported,
nor are calls with `synced_gpus`, or with `eos_token_id=None` and `max_new_tokens`.

The fix calls `synced_generate`, which returns the same tokens and stops once every rank is done.
It does nothing special on a model that turns out not to be sharded.

It is a false alarm when all ranks have the same prompt and seed for a reason that the source does
not show, or when a caller outside the project keeps an `HfDeepSpeedConfig` alive.
"""
_NOT_WITH_PADDING = frozenset({"num_beams", "stopping_criteria", "stop_strings", "max_time"})


def matches(divergence: Divergence) -> bool:
    return divergence.kind is Kind.GENERATE


def judge(divergence: Divergence, choices: FixChoices) -> Verdict:
    message = "generate() can stop at a different step on each rank, and each step communicates"
    return Verdict(message, "ranks stop apart", _remedy(divergence, choices))


def _remedy(divergence: Divergence, choices: FixChoices) -> Fix | str:
    if not divergence.reached_by_all:
        return GUARDED + "first make every rank call generate() equally often"
    if divergence.is_inherited_call:
        return "no fix is offered for super().generate(...); pass synced_gpus=True"
    options = divergence.mentions
    if choices.generate_strategy != "pad" or options & _NOT_WITH_PADDING:
        rewrite = Rewrite("method", divergence.span, "synced_generate")
        return Fix("safe", "call synced_generate(model, ...) instead", (rewrite,))
    rewrite = Rewrite("method", divergence.span, "synced_generate", ('strategy="pad"',))
    description = 'call synced_generate(model, ..., strategy="pad") instead'
    if options & {"do_sample", "generation_config", "**"}:
        return Fix("unsafe", description, (rewrite,), "when sampling, the random state drifts")
    return Fix("safe", description, (rewrite,))


RULE = Rule(
    "CLD201",
    "unsynced-generate",
    "generate() on a sharded model can stop at different steps.",
    EXPLANATION,
    matches,
    judge,
)
