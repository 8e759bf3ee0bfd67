"""Stand-in data for a rank that has none left: a copy of its own, or a loan from a peer."""

import copy
import io
from collections import UserDict
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist

from ._channel import Channel

T = TypeVar("T")

_COMMON_LEAVES = frozenset({torch.Tensor, int, float, bool, str, type(None)})
_DEEPEST = 6  # Also ends the walk through a cycle.


def snapshot(value: T, depth: int = _DEEPEST) -> T:
    """Copy containers and caches, but not their tensors.

    The copy survives `batch.pop(...)`, and appending to it leaves the original alone.
    """
    if not depth or not _is_container(type(value)):
        return value
    source: Any = value
    if isinstance(source, tuple | list):
        if any(map(_is_container, set(map(type, source)))):  # Lists of token ids can be long.
            parts = [snapshot(part, depth - 1) for part in source]
            if type(source) in (tuple, list):
                return cast(T, type(source)(parts))
            if hasattr(source, "_make"):
                return cast(T, source._make(parts))
        return copy.copy(value)
    result = copy.copy(source)
    fields = result if isinstance(result, dict | UserDict) else getattr(result, "__dict__", {})
    for key, part in list(fields.items()):
        if _is_container(type(part)):
            fields[key] = snapshot(part, depth - 1)
    return cast(T, result)


def _is_container(kind: type) -> bool:
    if kind in _COMMON_LEAVES:
        return False
    if issubclass(kind, (tuple, list, dict, UserDict)):
        return True
    if issubclass(kind, (torch.Tensor, torch.nn.Module)):
        return False
    # Other objects may be large, or hold resources. Key-value caches are known only by name.
    return any("Cache" in base.__name__ for base in kind.__mro__)


def borrow(channel: Channel, lender: int, value: object, *, wanted: bool) -> Any:
    """Return the `value` of the global rank `lender` where it is `wanted`, and None elsewhere."""
    data = channel.attempt(lambda: _dump(value) if dist.get_rank() == lender else None)
    received = channel.broadcast(data)
    return channel.attempt(lambda: _load(received, channel.device) if wanted else None)


def _dump(value: object) -> bytes:
    buffer = io.BytesIO()
    try:
        torch.save(value, buffer)
    except Exception as error:
        raise TypeError(
            f"a rank with no data needs to borrow this rank's, which cannot be pickled: {error}"
        ) from error
    return buffer.getvalue()


def _load(data: bytes, own: torch.device) -> Any:
    def place(storage: Any, location: str) -> Any:
        """Put what the lender held on "cuda:3" on this rank's device of that type."""
        kind = location.partition(":")[0]
        if kind == "cpu":
            return storage
        return storage.to(device=own if own.type == kind else torch.empty(0, device=kind).device)

    # Batches hold arbitrary objects. Peers are trusted, as in torch's own object collectives.
    return torch.load(io.BytesIO(data), map_location=place, weights_only=False)
