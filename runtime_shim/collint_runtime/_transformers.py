"""What the shim knows about transformers models. It recognises them by their attributes."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

# Every decoding loop asks this private method whether to go on. It is where `synced_gpus`
# all-reduces, always over WORLD.
_STOP_TEST = "_has_unfinished_sequences"
# What ties a decoder's call to the steps before it.
_HISTORY = ("past_key_values", "cache", "cache_position", "attention_mask", "position_ids")


def is_generator(module: nn.Module) -> bool:
    """Say whether `module` itself runs transformers' decoding loops, as a wrapper does not."""
    return hasattr(type(module), _STOP_TEST)


def generators(model: nn.Module) -> list[nn.Module]:
    return list(filter(is_generator, model.modules()))


def has_stock_generate(model: Any) -> bool:
    """Say whether `model.generate` is transformers' own, with no other code round it."""
    name = getattr(getattr(model.generate, "__func__", None), "__qualname__", None)
    return name == "GenerationMixin.generate"


def is_encoder_decoder(model: object) -> bool:
    return bool(getattr(getattr(model, "config", None), "is_encoder_decoder", False))


def is_decoder(model: Any) -> bool:
    """Say whether `model` is a text decoder, or a wrapper that passes attributes on to one."""
    if not hasattr(model, _STOP_TEST):
        return False
    # Ask the model itself: the `config` of a DeepSpeed engine is DeepSpeed's.
    inner: Any = next(filter(is_generator, model.modules()), model)
    reads_tokens = inner.can_generate() and inner.main_input_name == "input_ids"
    return reads_tokens and not is_encoder_decoder(inner)


def has_cache(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Say whether a decoder's call may be one step of decoding, with state from earlier ones."""
    given = [*args, *kwargs.values()]
    return not all(each is None or isinstance(each, (torch.Tensor, int, float)) for each in given)


def one_token_forward(decoder: nn.Module) -> None:
    """Visit the same layers as a real step, at the least cost and without touching a cache."""
    device = next(decoder.parameters()).device
    decoder(input_ids=torch.zeros((1, 1), dtype=torch.long, device=device), use_cache=False)


def other_inputs(kwargs: dict[str, Any]) -> list[str]:
    """Name the embeddings, images and sounds in a call, which visit other layers than tokens do."""
    tensors = {name: each for name, each in kwargs.items() if isinstance(each, torch.Tensor)}
    return sorted(
        n for n, each in tensors.items() if each.is_floating_point() and n not in _HISTORY
    )


def without_history(kwargs: dict[str, Any]) -> dict[str, Any]:
    kept = {name: each for name, each in kwargs.items() if name not in _HISTORY}
    return {**kept, "use_cache": False}


def stop_test(
    generator: nn.Module, go_on: Callable[[bool], bool]
) -> contextlib.AbstractContextManager[None]:
    """Have `go_on(this_rank_has_finished)` decide whether `generate` takes another step."""

    def replacement(this_peer_finished: object, *args: object, **kwargs: object) -> bool:
        return go_on(bool(this_peer_finished))

    return overridden(generator, _STOP_TEST, replacement)


@contextlib.contextmanager
def overridden(module: nn.Module, method: str, replacement: object) -> Iterator[None]:
    attributes = vars(module)
    previous = attributes.get(method)
    attributes[method] = replacement
    try:
        yield
    finally:
        if previous is None:
            del attributes[method]
        else:
            attributes[method] = previous
