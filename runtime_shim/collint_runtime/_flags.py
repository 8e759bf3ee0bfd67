"""Turn a rank's own condition into one that all ranks share."""

import torch

from ._channel import Channel, Group
from ._sharding import voters


def any_rank(
    flag: object, *, group: Group = None, model: object = None, forward_only: bool = False
) -> bool:
    """Return whether `flag` is true on at least one rank. Every voting rank must call.

    The ranks that vote are those of `group`, else those that train `model` together, else all.
    With `forward_only`, they are just those that gather the parameters of `model` together.
    """
    channel = voters(group, model, forward_only, _device_of(flag))
    return bool(flag) if channel is None else _count(channel, flag) > 0


def all_ranks(
    flag: object, *, group: Group = None, model: object = None, forward_only: bool = False
) -> bool:
    """Return whether `flag` is true on every rank. The options are those of `any_rank`."""
    channel = voters(group, model, forward_only, _device_of(flag))
    return bool(flag) if channel is None else _count(channel, flag) == channel.size


def main_rank(
    flag: object, *, group: Group = None, model: object = None, forward_only: bool = False
) -> bool:
    """Return `flag` as the lowest voting rank has it. The options are those of `any_rank`."""
    channel = voters(group, model, forward_only, _device_of(flag))
    if channel is None:
        return bool(flag)
    is_main = all(each.rank() == 0 for each in channel.groups)
    return _count(channel, flag if is_main else False) > 0


def _device_of(flag: object) -> torch.device | None:
    return flag.device if isinstance(flag, torch.Tensor) else None


def _count(channel: Channel, flag: object) -> int:
    try:
        truth = bool(flag)
    except Exception as error:
        channel.report(error)
        raise
    return channel.count(truth)
