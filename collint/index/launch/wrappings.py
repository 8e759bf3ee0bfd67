"""How each framework's settings say that a model is wrapped."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from collint.index.launch.documents import Config, Document, Keys, Target

Strategy: TypeAlias = Literal["ddp", "zero1", "zero2", "zero3", "fsdp1", "fsdp2", "no-shard"]
Framework: TypeAlias = Literal["accelerate", "deepspeed", "lightning", "transformers"]
Open: TypeAlias = Callable[[str, str], Document | None]
"""Opens the config that a word names in a file."""

SELECTS_WRAPPING = re.compile(
    r"zero_stage|zero_optimization|distributed_type|fsdp|deepspeed|(ddp|parallel)strategy"
    r"|strategy\W+ddp|\"train_batch_size|train_micro_batch_size_per_gpu",
    re.IGNORECASE,
)
"""A text without a match need not be parsed."""
_STAGES: dict[str, Strategy] = {"0": "ddp", "1": "zero1", "2": "zero2", "3": "zero3"}
_OFF = ("", "false", "none", "0", "no", "[]")
_FSDP_OPTION = re.compile(r"^true$|full_shard|shard_grad_op|hybrid_shard|no_shard")


@dataclass(frozen=True)
class Wrapping:
    """A setting that wraps the model of a run."""

    strategy: Strategy
    path: str
    line: int
    framework: Framework
    """Whose setting it is. Any framework can be handed a `deepspeed` config, and the
    transformers Trainer obeys `accelerate` settings."""
    engine: bool = False
    """DeepSpeed runs the model. At stage 0, or at a stage that is not written, this is `ddp`."""
    tied: bool = False
    """Something ties it to the script. Otherwise the script merely lies in its folder tree."""
    by_version: bool = False
    """It leaves the choice between FSDP and FSDP2 to transformers."""


def read_wrappings(document: Document, open_config: Open) -> Iterator[Wrapping]:
    for keys in document.sections():
        for reader in (_deepspeed, _accelerate, _trainer, _lightning):
            if (found := reader(document, keys, open_config)) is not None:
                yield found
                break


def _deepspeed(document: Document, keys: Keys, _: Open) -> Wrapping | None:
    if isinstance(document.get(*keys, "zero_optimization"), dict):
        return _engine(document, (*keys, "zero_optimization", "stage"), "deepspeed")
    sizes = {"train_micro_batch_size_per_gpu", "train_batch_size"} & document.data.keys()
    # A script's own arguments have a batch size too. DeepSpeed's config has neither of these.
    is_of_script = not {"learning_rate", "output_dir"}.isdisjoint(document.data)
    if not keys and sizes and document.path.endswith("json") and not is_of_script:
        return Wrapping("ddp", document.path, document.line(min(sizes)), "deepspeed", engine=True)
    return None


def _accelerate(document: Document, keys: Keys, open_config: Open) -> Wrapping | None:
    """A file nests the options of DeepSpeed and FSDP, and a command line does not."""
    for switch, kind in (("use_fsdp", "fsdp"), ("use_deepspeed", "deepspeed"), ("multi_gpu", "")):
        if not keys and _text(document.get(switch)) not in _OFF:
            options: Keys = ()
            line = document.line(switch)
            kind = kind or "multi_"
            break
    else:
        kind = _text(document.get(*keys, "distributed_type"))
        options = (*keys, f"{kind}_config")
        line = document.line(*keys, "distributed_type")
    if kind == "fsdp":
        strategy = _fsdp_strategy(document.get(*options), default="fsdp1")
        return Wrapping(strategy, document.path, line, "accelerate")
    if kind == "deepspeed":
        named = _follow(document, (*options, "deepspeed_config_file"), open_config)
        if named is not None and named.strategy != "ddp":
            return replace(named, framework="accelerate")
        if document.get(*options, "zero_stage") is not None:
            return _engine(document, (*options, "zero_stage"), "accelerate")
        return Wrapping("ddp" if named else "zero2", document.path, line, "accelerate", engine=True)
    # Scripts that build their own DeepSpeed config take the stage under the same name.
    if keys[-1:] != ("deepspeed_config",) and _text(document.get(*keys, "zero_stage")) in _STAGES:
        return _engine(document, (*keys, "zero_stage"), "deepspeed")
    if kind.startswith("multi_") and _trainer(document, keys, open_config) is None:
        return Wrapping("ddp", document.path, line, "accelerate")
    return None


def _trainer(document: Document, keys: Keys, open_config: Open) -> Wrapping | None:
    if named := _follow(document, (*keys, "deepspeed"), open_config):
        return named
    option = document.get(*keys, "fsdp")
    if isinstance(option, dict) or not _FSDP_OPTION.search(_text(option)):
        return None
    options = document.get(*keys, "fsdp_config")
    if isinstance(options, str) and (other := open_config(options, document.path)):
        options = other.data
    strategy = "no-shard" if "no_shard" in _text(option) else _fsdp_strategy(options, "fsdp2")
    by_version = strategy == "fsdp2" != _fsdp_strategy(options, "fsdp1")
    line = document.line(*keys, "fsdp")
    return Wrapping(strategy, document.path, line, "transformers", by_version=by_version)


def _lightning(document: Document, keys: Keys, open_config: Open) -> Wrapping | None:
    """A strategy is a registered name, a Hydra `_target_`, or the CLI's `class_path`."""
    for key in ("strategy", "class_path", "_target_"):
        name = _text(document.get(*keys, key))
        kind = re.fullmatch(r"(?:.*\.)?(ddp|fsdp|deepspeed|modelparallel)strategy", name)
        if kind is None and key == "strategy":
            kind = re.fullmatch(r"(ddp|fsdp|deepspeed)(?:_stage_(\d))?(?:_\w+)?", name)
        if kind is not None:
            break
    else:
        return None
    here = Wrapping("ddp", document.path, document.line(*keys, key), "lightning")
    arguments = (*keys, "init_args") if key == "class_path" else keys
    if kind[1] == "fsdp":
        return replace(here, strategy=_fsdp_strategy(document.get(*arguments), "fsdp1"))
    if kind[1] == "modelparallel":
        return replace(here, strategy="fsdp2")
    if kind[1] == "ddp":
        return here
    if named := _follow(document, (*arguments, "config"), open_config):
        return replace(named, framework="lightning")
    if document.get(*arguments, "stage") is not None:
        return _engine(document, (*arguments, "stage"), "lightning")
    stage = kind[2] if kind.lastindex == 2 else "2"
    return replace(here, strategy=_STAGES.get(stage, "ddp"), engine=True)


def _engine(document: Document, stage: Keys, framework: Framework) -> Wrapping:
    strategy = _STAGES.get(_text(document.get(*stage)), "ddp")
    return Wrapping(strategy, document.path, document.line(*stage), framework, engine=True)


def _follow(document: Document, keys: Keys, open_config: Open) -> Wrapping | None:
    """The DeepSpeed config whose path is the value of this key."""
    word = document.get(*keys)
    other = open_config(word, document.path) if isinstance(word, str) else None
    return _deepspeed(other, (), open_config) if other else None


def _fsdp_strategy(options: Config, default: Strategy) -> Strategy:
    given = options.items() if isinstance(options, dict) else ()
    plain = {key.removeprefix("fsdp_"): _text(value) for key, value in given}
    if plain.get("version") == "2":
        return "fsdp2"
    # accelerate numbers the strategies from 1, and NO_SHARD is the third.
    if {plain.get("sharding_strategy"), plain.get("reshard_after_forward")} & {"no_shard", "3"}:
        return "no-shard"
    return "fsdp1" if plain.get("version") == "1" else default


def _text(value: Config) -> str:
    if isinstance(value, Target):
        return value.name.lower()
    return "" if value is None else str(value).strip().lower()
