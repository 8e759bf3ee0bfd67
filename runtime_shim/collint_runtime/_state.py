"""Undo what a filler forward leaves behind in the model: statistics, counters and logs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

# Larger tensors are masks and key-value caches, which a repeated call leaves as they were.
_MOST_ELEMENTS = 1 << 20
# The attributes of these packages' modules are the wrapper's own bookkeeping.
_LIBRARIES = ("torch.", "deepspeed.")


@contextlib.contextmanager
def state_kept(model: nn.Module) -> Iterator[None]:
    undo: list[Callable[[], object]] = []
    for module in model.modules():
        undo += _saved(module._buffers)
        if not type(module).forward.__module__.startswith(_LIBRARIES):
            undo += _saved(vars(module))
    try:
        yield
    finally:
        for step in undo:
            step()


def _saved(table: dict[str, Any]) -> Iterator[Callable[[], object]]:
    for name, value in table.items():
        if type(value) in (int, float):
            yield functools.partial(table.__setitem__, name, value)
        elif type(value) is list:
            yield functools.partial(value.__delitem__, slice(len(value), None))
        elif type(value) is torch.Tensor and _is_state(value):
            yield functools.partial(_restore, table, name, value, value.clone())


def _is_state(tensor: torch.Tensor) -> bool:
    # FSDP1 leaves views of its gathered parameters on a module, and frees their memory.
    is_own = tensor._base is None and not tensor.is_meta and tensor.layout == torch.strided
    return is_own and tensor.numel() <= _MOST_ELEMENTS


def _restore(table: dict[str, Any], name: str, tensor: torch.Tensor, copy: torch.Tensor) -> None:
    now = table.get(name)
    # A tensor that changed its shape is a cache that grew, and other attributes describe it.
    if isinstance(now, torch.Tensor) and now.shape == tensor.shape == copy.shape:
        table[name] = tensor
        if not torch.equal(tensor, copy.to(tensor)):
            with torch.inference_mode(tensor.is_inference()):
                tensor.data.copy_(copy)
