"""A loss term that changes no gradient, but keeps parameters in the graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping

import torch
from torch import nn


def zero_loss(*sources: object) -> torch.Tensor:
    """Return a zero whose backward pass reaches every parameter that `sources` depend on.

    A source is a tensor, a module, which stands for its parameters, or a container of those.
    Anything else is ignored. An infinity or a NaN among them does not spoil the zero.
    """
    tensors = [tensor for tensor in _tensors(sources) if tensor.requires_grad]
    if not tensors:
        return torch.zeros((), requires_grad=torch.is_grad_enabled())
    first, *rest = (tensor.reshape(-1)[:0].sum() for tensor in tensors)
    return sum(rest, first)


def _tensors(source: object) -> Iterator[torch.Tensor]:
    if isinstance(source, torch.Tensor):
        yield source
    elif isinstance(source, nn.Module):
        yield from filter(_is_whole, source.parameters())
    elif isinstance(source, Mapping):
        yield from _tensors(list(source.values()))
    elif isinstance(source, list | tuple):
        for part in source:
            yield from _tensors(part)
    elif dataclasses.is_dataclass(source):
        yield from _tensors([getattr(source, each.name) for each in dataclasses.fields(source)])


def _is_whole(parameter: torch.Tensor) -> bool:
    """A shard gets its gradient only through a forward that gathers it."""
    return not hasattr(parameter, "device_mesh") and not hasattr(parameter, "ds_process_group")
