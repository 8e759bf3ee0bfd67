"""What a project's launch configs and requirements say about how it is run."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from collint.analysis.domain.values import Why
from collint.analysis.layout import is_requirements_file

# Launch configs are often templates that no JSON or YAML parser accepts, so they are searched.
_ZERO_STAGE = re.compile(
    r"""\bzero_stage["']?\s*:\s*["']?(\d)"""
    r"""|\bzero_optimization["']?\s*:(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*?){0,2000}?"""
    r"""\bstage["']?\s*:\s*(\d)"""
)
_FSDP = re.compile(r"""^\s*["']?distributed_type["']?\s*:\s*["']?FSDP\b""", re.MULTILINE)
_DEEPSPEED = re.compile(r"""^\s*["']?distributed_type["']?\s*:\s*["']?DEEPSPEED\b""", re.MULTILINE)
_PIN = re.compile(
    r"""(?<![\w-])transformers(?:\[[\w,-]*\])?\s*(?:>=?\s*[\d.]+\s*,\s*)?(==|<=|<|~=)\s*(\d+)\.(\d+)"""
    r"(\.\d+)?"
)
_HOLDS_CONFIGS = re.compile(
    r"conf|cfg|^(scripts?|examples?|recipes?|launch\w*|accelerate|deepspeed|ds|zero\d?|fsdp)$"
)
_AUTO_SYNC_ZERO3 = (4, 28)
_AUTO_SYNC_FSDP = (4, 46)


@dataclass(frozen=True)
class Launch:
    zero3: Why | None = None
    deepspeed: Why | None = None
    """A DeepSpeed config of any stage."""
    fsdp: Why | None = None
    stages: tuple[tuple[Why, int], ...] = ()
    """The ZeRO stage of each config."""
    newest_transformers: tuple[int, int] = (99, 0)
    pin: Why | None = None

    def near(self, script: str) -> Launch:
        """In a collection of examples, one example's config says nothing about another."""
        stages = tuple(pair for pair in self.stages if _covers(pair[0].path, script))
        zero3 = next((found for found, stage in stages if stage == 3), None)
        deepspeed = stages[0][0] if stages else None if self.stages else self.deepspeed
        fsdp = self.fsdp if self.fsdp and _covers(self.fsdp.path, script) else None
        return replace(self, zero3=zero3, deepspeed=deepspeed, fsdp=fsdp, stages=stages)

    @property
    def syncs_zero3(self) -> bool:
        """Whether `generate` synchronises by itself under a live `HfDeepSpeedConfig`."""
        return self.newest_transformers >= _AUTO_SYNC_ZERO3

    @property
    def syncs_fsdp(self) -> bool:
        return self.newest_transformers >= _AUTO_SYNC_FSDP


def read_launch(files: Mapping[str, str]) -> Launch:
    zero3 = deepspeed = fsdp = None
    stages = []
    pins = []
    for path, text in sorted(files.items()):
        if is_requirements_file(path):
            pins += [(_newest(match), _at(path, match, "")) for match in _PIN.finditer(text)]
            continue
        if "zero_" in text and (match := _ZERO_STAGE.search(text)):
            stage = int(match[1] or match[2])
            found = _at(path, match, f"this launch config selects ZeRO-{stage}")
            stages.append((found, stage))
            deepspeed = deepspeed or found
            zero3 = zero3 or (found if stage == 3 else None)
        if "distributed_type" in text:
            if match := _FSDP.search(text):
                fsdp = fsdp or _at(path, match, "this launch config selects FSDP")
            if match := _DEEPSPEED.search(text):
                deepspeed = deepspeed or _at(path, match, "this launch config selects DeepSpeed")
    if not pins:
        return Launch(zero3, deepspeed, fsdp, tuple(stages))
    newest, pin = max(pins, key=lambda pair: pair[0])
    note = f"transformers {newest[0]}.{newest[1]} does not synchronise generate() for this model"
    return Launch(zero3, deepspeed, fsdp, tuple(stages), newest, pin._replace(note=note))


def _covers(config: str, script: str) -> bool:
    folders = config.split("/")[:-1]
    while folders and _HOLDS_CONFIGS.search(folders[-1]):
        folders.pop()
    return script.split("/")[: len(folders)] == folders


def _at(path: str, match: re.Match[str], note: str) -> Why:
    return Why(path, match.string.count("\n", 0, match.end()) + 1, note)


def _newest(match: re.Match[str]) -> tuple[int, int]:
    relation, major, minor, patch = match[1], int(match[2]), int(match[3]), match[4]
    if relation == "~=" and not patch:
        return major, 999
    if relation == "<" and patch in (None, ".0"):
        return (major, minor - 1) if minor else (major - 1, 999)
    return major, minor
