"""Stand-in data for a rank that has none left: a copy of its own, or a loan from a peer."""

import copy
import io
from collections import UserDict
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist

from ._channel import Channel

T = TypeVar("T")


def snapshot(value: T) -> T:
    """Copy a batch's container, but not its tensors, so that it survives `batch.pop(...)`."""
    if type(value) is tuple:
        return cast(T, tuple(snapshot(part) for part in cast(Any, value)))
    if isinstance(value, dict | list | UserDict):
        return cast(T, copy.copy(value))
    return value


def borrow(channel: Channel, lender: int, value: object, *, wanted: bool) -> Any:
    """Return the `value` of the global rank `lender` where it is `wanted`, and None elsewhere."""
    data = channel.attempt(lambda: _dump(value) if dist.get_rank() == lender else None)
    received = channel.broadcast(data, lender)
    return channel.attempt(lambda: _load(received) if wanted else None)


def _dump(value: object) -> bytes:
    buffer = io.BytesIO()
    try:
        torch.save(value, buffer)
    except Exception as error:
        raise TypeError(
            f"a rank with no data needs to borrow this rank's, which cannot be pickled: {error}"
        ) from error
    return buffer.getvalue()


def _load(data: bytes) -> Any:
    # Batches hold arbitrary objects. Peers are trusted, as in torch's own object collectives.
    return torch.load(io.BytesIO(data), map_location=_on_own_device, weights_only=False)


def _on_own_device(storage: Any, location: str) -> Any:
    """Put what the lender held on "cuda:3" on this rank's current device of that type."""
    kind = location.partition(":")[0]
    return storage if kind == "cpu" else storage.to(device=torch.empty(0, device=kind).device)
