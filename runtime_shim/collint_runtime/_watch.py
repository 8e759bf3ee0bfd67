"""Notice each forward of a model before it communicates, however the model is called."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from ._sharding import is_sharded
from ._transformers import generators

# Where DeepSpeed and DDP, FSDP1, and torch.compile keep the module that they wrap.
_WRAPPED = ("module", "_fsdp_wrapped_module", "_orig_mod")

Listener = Callable[[nn.Module, tuple[Any, ...], dict[str, Any]], None]


def layers_of_wrapping(model: nn.Module) -> list[nn.Module]:
    """Return `model`, the module that it wraps, and so on inwards."""
    inner = [child for name, child in model.named_children() if name in _WRAPPED]
    return [model, *layers_of_wrapping(inner[0])] if inner else [model]


def whole_models(model: nn.Module) -> list[nn.Module]:
    """Return the modules whose forward is one of the whole of `model`, outermost first."""
    return list(filter(_has_forward, dict.fromkeys(layers_of_wrapping(model) + generators(model))))


def entry_points(model: nn.Module) -> list[nn.Module]:
    """Return the modules through which a caller may start a forward, outermost first.

    Any sharded submodule is one, as in `model.get_input_embeddings()(ids)`. Hooks would break the
    graph of compiled code, so there this stops at the model's own parts, which `model.forward(x)`,
    `model.encode(x)` and an encoder-decoder's `generate` call directly.
    """
    whole = whole_models(model)
    parts = [part for owner in (model, *whole) for part in _parts(owner)]
    return list(dict.fromkeys([*whole, *filter(is_sharded, [*parts, *_eager_parts(model)])]))


def _eager_parts(module: nn.Module) -> Iterator[nn.Module]:
    for child in () if _is_compiled(module) else module.children():
        if not _is_compiled(child):
            if _has_forward(child):
                yield child
            yield from _eager_parts(child)


def _is_compiled(module: nn.Module) -> bool:
    return (
        isinstance(module, torch.jit.ScriptModule)
        or module._compiled_call_impl is not None
        or "_orig_mod" in module._modules
        or hasattr(vars(module).get("forward"), "_torchdynamo_orig_callable")
    )


def _has_forward(module: nn.Module) -> bool:
    return "forward" in vars(module) or type(module).forward is not nn.Module.forward


def _parts(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        if _has_forward(child):
            yield child
        else:
            yield from _parts(child)


class Watch:
    """Tells a listener of each outermost call among the watched modules."""

    def __init__(self, listener: Listener) -> None:
        self._listener = torch.compiler.disable(listener)  # type: ignore[no-untyped-call]
        self._depth = 0
        self._hidden_depth = 0
        # After a forward has raised, the peers are waiting in its collectives and not in a vote.
        self.interrupted = False

    @contextlib.contextmanager
    def over(self, module: nn.Module) -> Iterator[None]:
        # The hook goes first, ahead of those with which FSDP2 and ZeRO-3 gather parameters.
        with (
            module.register_forward_pre_hook(self._enter, prepend=True, with_kwargs=True),
            module.register_forward_hook(self._leave, always_call=True),
        ):
            yield

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    @property
    def in_a_call(self) -> bool:
        return self._depth > 0

    def look_inside(self) -> bool:
        """Report the calls that the forward in progress makes. Return whether there is one."""
        if self._depth:
            self._hidden_depth, self._depth = self._depth, 0
        return self._hidden_depth > 0

    def stop_looking_inside(self) -> None:
        self._depth, self._hidden_depth = self._hidden_depth, 0

    def _enter(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._depth += 1
        if self._depth == 1:
            self._listener(module, args, kwargs)

    def _leave(self, module: nn.Module, args: object, output: object) -> None:
        self._depth = max(self._depth - 1, 0)
        if self._depth == 0:
            self.interrupted = output is None and sys.exc_info()[1] is not None
