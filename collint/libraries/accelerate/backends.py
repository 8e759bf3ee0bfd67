"""The settings by which code asks how it is run, and what they rule out."""

from __future__ import annotations

from collections.abc import Iterator

from collint.domain.guards import Guard, condition_on
from collint.domain.sharding import wrapped_with

RUNS_ENGINE = wrapped_with("deepspeed").if_true
"""It holds at every ZeRO stage."""
_TYPES = ("NO", "MULTI_GPU", "MULTI_CPU", "DEEPSPEED", "FSDP", "MEGATRON_LM", "XLA")
_ENGINE_FLAGS = ("is_deepspeed_enabled", "deepspeed_plugin", "deepspeed")
_FSDP_FLAGS = ("is_fsdp_enabled", "fsdp_plugin", "fsdp")


def _contradictions() -> Iterator[Guard]:
    for runs, kind, own, others in (
        (RUNS_ENGINE, "DEEPSPEED", _ENGINE_FLAGS, _FSDP_FLAGS[:1]),
        (wrapped_with("zero3").if_true, "DEEPSPEED", _ENGINE_FLAGS, _FSDP_FLAGS[:1]),
        (wrapped_with("fsdp").if_true, "FSDP", _FSDP_FLAGS, _ENGINE_FLAGS[:1]),
    ):
        yield from (runs | condition_on(name).if_false for name in own)
        yield from (runs | condition_on(name).if_true for name in others)
        for each in _TYPES:
            test = condition_on("distributed_type", f"== {each!r}")
            yield runs | (test.if_false if each == kind else test.if_true)
    yield wrapped_with("zero3").if_true | wrapped_with("deepspeed").if_false
    yield wrapped_with("fsdp").if_true | RUNS_ENGINE
    for name in ("zero_stage", "stage"):
        yield wrapped_with("zero3").if_true | condition_on(name, "== 3").if_false


CONTRADICTIONS = frozenset(_contradictions())
