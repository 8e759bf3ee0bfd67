"""Which device a rank computes on, and on which it votes."""

from __future__ import annotations

import os
from collections.abc import Iterable

import torch
from torch import nn


def vote_device(backend_config: str, known: Iterable[torch.device | None] = ()) -> torch.device:
    """Choose from a configuration such as "cpu:gloo,cuda:nccl".

    The CPU comes first, as reading a result from an accelerator waits for its queued work. Next
    comes the first of the `known` devices that the backend serves.
    """
    kinds = [pair.partition(":")[0] for pair in backend_config.split(",")]
    if "cpu" in kinds:
        return torch.device("cpu")
    for device in known:
        if device is not None and device.type in kinds and device.index is not None:
            return device
    return _own_accelerator(kinds[0])


def compute_device(module: nn.Module) -> torch.device:
    device = next((parameter.device for parameter in module.parameters()), torch.device("cpu"))
    # Offloaded parameters rest on the CPU, although the forward runs on the accelerator.
    if device.type == "cpu" and torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        return _own_accelerator("cuda")
    return device


def _own_accelerator(kind: str) -> torch.device:
    """Without `set_device`, the current device is 0 on every rank, and NCCL refuses to share it."""
    library = getattr(torch, kind)
    count = library.device_count()
    current = library.current_device() if count else 0
    return torch.device(kind, current or int(os.environ.get("LOCAL_RANK", "0")) % max(count, 1))
