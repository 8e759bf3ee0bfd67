"""The "pad" strategy: agree on a number of steps once, and decode past EOS without voting."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ._channel import Channel
from ._fillers import Filler
from ._padding import after_eos, id_list, pad_after_eos
from ._transformers import is_decoder

_POSITIONAL = (
    "inputs",
    "generation_config",
    "logits_processor",
    "stopping_criteria",
    "prefix_allowed_tokens_fn",
    "synced_gpus",
    "assistant_model",
    "streamer",
)
_REFUSED = {
    "its choice of tokens depends on EOS": (
        "num_beams",
        "min_length",
        "min_new_tokens",
        "exponential_decay_length_penalty",
        "bad_words_ids",
    ),
    "it can stop ranks at different steps": ("stopping_criteria", "stop_strings", "max_time"),
    "it changes the number of forwards": (
        "assistant_model",
        "assistant_early_exit",
        "prompt_lookup_num_tokens",
        "guidance_scale",
        "penalty_alpha",
        "dola_layers",
        "prefill_chunk_size",
        "token_healing",
        "custom_generate",
        "use_mtp",
    ),
    "it would expose the steps after EOS": (
        "streamer",
        "return_dict_in_generate",
        "prefix_allowed_tokens_fn",
        "past_key_values",
        "cache",
    ),
    "the prompt must be token ids": ("inputs_embeds",),
}
_OFF_AT_ONE = ("num_beams", "guidance_scale")


@dataclass(frozen=True)
class _Plan:
    options: dict[str, Any]
    prompt_length: int
    steps: int
    eos: list[int]
    pad: int | None


def generate_fixed_length(
    model: Any,
    decoder: nn.Module | None,
    channel: Channel,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> torch.Tensor:
    plan = channel.attempt(lambda: _plan(decoder, args, kwargs))
    assert decoder is not None
    longest = max(channel.exchange(plan.steps).values())
    sequences = model.generate(**plan.options)
    # Decoding on instead could run a long prompt past the model's last position.
    filler = Filler(decoder)
    for _ in range(longest - plan.steps):
        filler.run()
    surplus = int(after_eos(sequences[:, plan.prompt_length :], plan.eos).all(0).sum())
    kept = sequences[:, : sequences.shape[1] - surplus]
    return pad_after_eos(kept, plan.prompt_length, plan.eos, plan.pad)


def _plan(decoder: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Plan:
    if not is_decoder(decoder):
        raise _refusal("this model", "it is not a transformers decoder-only model")
    if len(args) > len(_POSITIONAL):
        raise _refusal(f"{len(args)} positional arguments", "it reads options by name")
    given = dict(zip(_POSITIONAL, args, strict=False), **kwargs)

    def option(name: str) -> Any:
        if name in given:
            return given[name]
        value = getattr(given.get("generation_config"), name, None)
        return getattr(decoder.generation_config, name, None) if value is None else value

    for reason, names in _REFUSED.items():
        for name in names:
            if _is_on(name, option(name)):
                raise _refusal(name, reason)
    if option("cache_implementation") == "paged":
        raise _refusal("a paged cache", "it changes the number of forwards")

    prompt = given.get("input_ids") if given.get("inputs") is None else given["inputs"]
    if not isinstance(prompt, torch.Tensor) or prompt.ndim != 2:
        raise _refusal("this prompt", "it must be a two-dimensional tensor of token ids")
    steps = option("max_new_tokens")
    if steps is None:
        if given.get("max_length") is None:
            raise _refusal("a default length", "it needs max_new_tokens or a max_length argument")
        steps = given["max_length"] - prompt.shape[1]
    if steps < 1:
        raise ValueError(f"the length limit leaves room for {steps} new tokens")

    eos, pad = id_list(option("eos_token_id")), option("pad_token_id")
    options = {**given, "eos_token_id": None, "synced_gpus": False}
    if pad in eos and options.get("attention_mask") is None:
        # Without an EOS, transformers would take those in the prompt for padding and mask them.
        options["attention_mask"] = torch.ones_like(prompt)
    return _Plan(options, prompt.shape[1], steps, eos, pad)


def _is_on(name: str, value: object) -> bool:
    if name in _OFF_AT_ONE:
        return value not in (None, 1)
    if name == "max_time" or not isinstance(value, int | float | list | tuple):
        return value is not None
    return bool(value)


def _refusal(what: str, reason: str) -> ValueError:
    return ValueError(f'strategy="pad" cannot handle {what}: {reason}; use strategy="lockstep"')
