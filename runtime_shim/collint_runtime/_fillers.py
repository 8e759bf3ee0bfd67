"""Forwards whose only purpose is to serve a peer's all-gathers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

from ._devices import compute_device
from ._standins import snapshot
from ._state import state_kept
from ._transformers import has_cache, is_decoder, one_token_forward
from ._watch import layers_of_wrapping


class Modes(NamedTuple):
    """The settings round a real forward, which may have ended by the time that a filler runs."""

    inference: bool
    autocast: torch.dtype | None
    training: bool

    @classmethod
    def current(cls, module: nn.Module, device: torch.device) -> Modes:
        kind = device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
        return cls(torch.is_inference_mode_enabled(), dtype, module.training)

    @contextlib.contextmanager
    def restored(self, module: nn.Module, device: torch.device) -> Iterator[None]:
        accelerators = [] if device.type == "cpu" else [device]
        with (
            torch.inference_mode(self.inference),
            torch.no_grad(),
            torch.autocast(device.type, self.autocast, enabled=self.autocast is not None),
            # Dropout in a filler must not change what this rank samples next.
            torch.random.fork_rng(accelerators, device_type=device.type),
            state_kept(module),
            _evaluating(module)
            if module.training and not self.training
            else contextlib.nullcontext(),
        ):
            yield


@contextlib.contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Keep fillers out of running statistics. `eval()` could be overridden to communicate."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True


class Filler:
    """Stands in for a call to one module: by `custom`, by one token, or by repeating a call.

    Given a `method`, it repeats a call to that.
    """

    def __init__(self, module: nn.Module, method: Callable[..., object] | None = None) -> None:
        self.module = module
        self.custom: Callable[[], object] | None = None
        self.last_call: tuple[tuple[Any, ...], dict[str, Any]] | None = None
        self._method = module if method is None else method
        self.feeds_a_token = method is None and is_decoder(module)
        self._device = compute_device(module)
        # `eval()` on a DeepSpeed engine changes only the module inside it.
        self._innermost = layers_of_wrapping(module)[-1]
        self.modes = Modes.current(self._innermost, self._device)

    @property
    def ready(self) -> bool:
        return self.custom is not None or self.feeds_a_token or self.last_call is not None

    def observe(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.modes = Modes.current(self._innermost, self._device)
        if self.custom is None:
            # A whole sequence may be packed or split over ranks, which one token cannot imitate.
            is_a_step = self.feeds_a_token and has_cache(args, kwargs)
            self.last_call = None if is_a_step else _copy_call(args, kwargs)

    def run(self) -> None:
        with self.modes.restored(self._innermost, self._device):
            if self.custom is not None:
                self.custom()
            elif self.last_call is None:
                one_token_forward(self.module)
            else:
                args, kwargs = _copy_call(*self.last_call)
                self._method(*args, **kwargs)


def _copy_call(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return tuple(map(snapshot, args)), {name: snapshot(value) for name, value in kwargs.items()}
