"""All communication: a cheap vote for every step, and a slower exchange for rare events."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import torch
import torch.distributed as dist

from ._devices import vote_device
from ._errors import OutOfStepError, PeerFailedError, listing

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh

T = TypeVar("T")
Group: TypeAlias = "dist.ProcessGroup | DeviceMesh | None"

# Three counters share one int64, as gloo takes longer over several elements than over one.
_BITS = 20
_MASK = (1 << _BITS) - 1
YES = 1
NO = 1 << _BITS
TALK = 1 << 2 * _BITS  # Asks every rank to follow the vote with an exchange.


class Tally(NamedTuple):
    yes: int
    talk: int


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def open_channel(groups: Sequence[Group], device: torch.device | None = None) -> Channel | None:
    """Return a channel across `groups`, or None if there is nobody to agree with.

    `device` is one that this rank is known to use.
    """
    if not is_distributed():
        return None
    shared = [group for group in map(_process_group, groups) if group.size() > 1]
    return Channel(shared, device) if shared else None


def _process_group(group: object) -> dist.ProcessGroup:
    if group is None:
        group = dist.group.WORLD
    if isinstance(group, dist.ProcessGroup):
        return group

    from torch.distributed.device_mesh import DeviceMesh

    if isinstance(group, DeviceMesh):
        if group.ndim != 1:
            raise ValueError(
                f"group must be a one-dimensional DeviceMesh, but this one has {group.ndim} "
                "dimensions; pass the one that the data is split over, such as mesh['dp']"
            )
        if group.get_coordinate() is not None:
            return group.get_group()
    elif group != dist.GroupMember.NON_GROUP_MEMBER:
        raise TypeError(f"group must be a ProcessGroup or a DeviceMesh, not {type(group).__name__}")
    raise ValueError(f"rank {dist.get_rank()} is not a member of the group that it passed")


class Channel:
    """The ranks of one process group, or of several that are the dimensions of a mesh.

    Every method is a collective, which visits the dimensions one after the other.
    """

    def __init__(self, groups: Sequence[dist.ProcessGroup], device: torch.device | None) -> None:
        self.groups = tuple(groups)
        self.size = math.prod(group.size() for group in groups)
        bound = [group.bound_device_id for group in groups]
        self._devices = [vote_device(dist.get_backend_config(g), (*bound, device)) for g in groups]
        self.device = device or self._devices[0]

    def vote(self, ballot: int) -> Tally:
        """Count the ballots, each YES, NO or TALK, in one single-element all-reduce per group."""
        total = ballot
        for group, device in zip(self.groups, self._devices, strict=True):
            box = torch.full((1,), total, dtype=torch.int64, device=device)
            # The checks in `dist.all_reduce` are a good part of the cost of so small a sum.
            group.allreduce([box]).wait()
            total = int(box.item())
        yes, no, talk = total & _MASK, total >> _BITS & _MASK, total >> 2 * _BITS
        if yes + no + talk != self.size:
            raise OutOfStepError(
                f"a vote on rank {dist.get_rank()} was paired with some other collective; look "
                "for a break, continue, return or branch that only some ranks take"
            )
        return Tally(yes, talk)

    def count(self, flag: bool) -> int:
        """Return on how many ranks `flag` is true, or raise if a peer reports a failure."""
        tally = self.vote(YES if flag else NO)
        if tally.talk:
            self.exchange(None)
            raise OutOfStepError(
                f"a vote on rank {dist.get_rank()} was paired with that of a lockstep block; "
                "forwards must be the only collectives inside one"
            )
        return tally.yes

    def exchange(self, value: T) -> dict[int, T]:
        """Return each global rank's `value`, or raise if a peer reports a failure."""
        replies = self._gather(value, None)
        failures = {rank: failure for rank, _, failure in replies if failure is not None}
        if failures:
            causes = [f"rank {rank} raised {failure}" for rank, failure in failures.items()]
            raise PeerFailedError(listing(causes, "; "), list(failures))
        return {rank: value for rank, value, _ in replies}

    def report(self, error: Exception) -> None:
        """Take this rank's turn in the next vote, to make the peers raise PeerFailedError."""
        # The caller re-raises `error`, which says more than a failure to deliver it would.
        with contextlib.suppress(RuntimeError):
            self.vote(TALK)
            self._gather(None, f"{type(error).__name__}: {error}"[:1000])

    def attempt(self, work: Callable[[], T]) -> T:
        """Do some local `work` on every rank. If it raises on one, all of them raise."""
        try:
            result = work()
        except Exception as error:
            self.report(error)
            raise
        self.count(True)
        return result

    def broadcast(self, data: bytes | None) -> bytes:
        """Return the `data` of the one rank that has any."""
        box: list[Any] = [data]
        for group, device in zip(self.groups, self._devices, strict=True):
            with _sending_objects(device):
                holders = _all_gather(None if box[0] is None else dist.get_rank(), group)
                source = next((rank for rank in holders if rank is not None), None)
                if source is not None:
                    dist.broadcast_object_list(box, src=source, group=group)
        return bytes(box[0])

    def _gather(self, value: T, failure: str | None) -> list[tuple[int, T, str | None]]:
        replies = [(dist.get_rank(), value, failure)]
        for group, device in zip(self.groups, self._devices, strict=True):
            with _sending_objects(device):
                replies = [reply for part in _all_gather(replies, group) for reply in part]
        return sorted(replies, key=lambda reply: reply[0])


def _all_gather(value: T, group: dist.ProcessGroup) -> list[T]:
    replies: list[Any] = [None] * group.size()
    dist.all_gather_object(replies, value, group=group)
    return replies


@contextlib.contextmanager
def _sending_objects(device: torch.device) -> Iterator[None]:
    """torch sends objects through the current accelerator."""
    on_cpu = device.type == "cpu"
    with (
        contextlib.nullcontext() if on_cpu else getattr(torch, device.type).device(device),
        # gloo fills its buffers on another thread, which may not write to inference tensors.
        torch.inference_mode(False),
    ):
        yield
