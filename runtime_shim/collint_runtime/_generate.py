"""`generate` on a sharded model, where ranks may stop at different steps."""

import contextlib
import functools
from types import SimpleNamespace
from typing import Any, Literal

from torch import nn

from ._channel import Channel, Group
from ._encoder_decoder import generate_with_synced_gpus
from ._fixed_length import generate_fixed_length
from ._lockstep import in_lockstep, keep_in_step
from ._modules import as_module
from ._sharding import channel_for, is_fsdp, is_sharded, with_root_gathered
from ._transformers import generators, has_stock_generate, is_encoder_decoder
from ._watch import layers_of_wrapping


def synced_generate(
    model: Any,
    /,
    *args: Any,
    group: Group = None,
    strategy: Literal["lockstep", "pad"] = "lockstep",
    **kwargs: Any,
) -> Any:
    """Return what `model.generate(*args, **kwargs)` would if `model` were not sharded.

    Every rank must call, unless inside `lockstep`. "lockstep" votes at each step and stops once
    all ranks have finished. "pad" decodes to the length limit without voting, and refuses options
    under which that would change the result. `group` defaults to the one that `model` is sharded
    over; if there is none, this is a plain call.
    """
    return _generate(model, group, strategy, *args, **kwargs)


def synced_model(
    model: Any, *, group: Group = None, strategy: Literal["lockstep", "pad"] = "lockstep"
) -> Any:
    """Return an object whose `generate(...)` is `synced_generate(model, ...)`.

    All keywords of that call go to the model, even `group` and `strategy`.
    """
    return SimpleNamespace(generate=functools.partial(_generate, model, group, strategy))


def _generate(model: Any, group: Group, strategy: str, /, *args: Any, **kwargs: Any) -> Any:
    if strategy not in ("lockstep", "pad"):
        raise ValueError(f'strategy must be "lockstep" or "pad", not {strategy!r}')
    module = as_module(model)
    wrapping = [] if module is None else layers_of_wrapping(module)
    owner: Any = next((each for each in (model, *wrapping) if hasattr(each, "generate")), None)
    if owner is None:
        raise TypeError(f"{type(model).__name__} has no generate method")
    if module is None or (channel := channel_for(module, group)) is None:
        return owner.generate(*args, **kwargs)
    if in_lockstep(module, channel):
        # The peers may be running fillers, so forwards are all that this rank may do.
        with keep_in_step(module, channel), _assistant_in_step(kwargs, channel):
            return owner.generate(*args, **kwargs)

    candidates = generators(module)
    generator = next(filter(is_sharded, candidates), candidates[0] if candidates else None)

    def generate() -> Any:
        if strategy == "pad":
            return generate_fixed_length(owner, generator, channel, args, kwargs)
        if generator is not None and is_encoder_decoder(generator):
            return generate_with_synced_gpus(owner.generate, generator, channel, *args, **kwargs)
        wrapped = generator is not None and not has_stock_generate(owner)
        with (
            keep_in_step(module, channel, first=generator, wait_after_decoding=wrapped),
            _assistant_in_step(kwargs, channel),
        ):
            return owner.generate(*args, **kwargs)

    root = next(filter(is_fsdp, wrapping), None)
    calls_root = generator is None or (root is generator and not is_encoder_decoder(generator))
    return with_root_gathered(root, generate, calls_root=calls_root)


def _assistant_in_step(
    options: dict[str, Any], channel: Channel
) -> contextlib.AbstractContextManager[None]:
    """The draft model of assisted decoding runs a different number of steps on each rank too."""
    assistant = options.get("assistant_model")
    if isinstance(assistant, nn.Module) and is_sharded(assistant):
        return keep_in_step(assistant, channel)
    return contextlib.nullcontext()
