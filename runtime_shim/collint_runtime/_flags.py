"""Turn a rank's own condition into one that all ranks share."""

from ._channel import Channel, Group, open_channel


def any_rank(flag: object, *, group: Group = None) -> bool:
    """Return whether `flag` is true on at least one rank. Every rank of `group` must call."""
    channel = open_channel(group)
    return bool(flag) if channel is None else _count(channel, flag) > 0


def all_ranks(flag: object, *, group: Group = None) -> bool:
    """Return whether `flag` is true on every rank. Every rank of `group` must call."""
    channel = open_channel(group)
    return bool(flag) if channel is None else _count(channel, flag) == channel.size


def _count(channel: Channel, flag: object) -> int:
    try:
        truth = bool(flag)
    except Exception as error:
        channel.report(error)
        raise
    return channel.count(truth)
