"""CLD201: `generate()` on a sharded model, which stops at a different step on each rank."""

from __future__ import annotations

from collint.judge.partings import Parting
from collint.report import Fix
from collint_rules.repairs.generation import synced_generate
from collint_rules.repairs.scene import Scene, repair
from collint_rules.rule import Check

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


def matches(parting: Parting) -> bool:
    return parting.loop is not None and parting.loop.role == "generate"


def message(parting: Parting) -> str:
    return "generate() can stop at a different step on each rank, and each step communicates"


def fix(scene: Scene) -> Fix:
    return repair(scene, synced_generate)


RULE = Check(
    "CLD201",
    "unsynced-generate",
    "generate() on a sharded model can stop at different steps.",
    EXPLANATION,
    precedence=20,
    matches=matches,
    message=message,
    topics=("ranks stop apart", "each step communicates"),
    advice="make every rank call generate() equally often, with synced_gpus=True",
    repair=fix,
)
