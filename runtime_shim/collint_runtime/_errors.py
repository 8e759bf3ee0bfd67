"""The exceptions and warnings that callers can catch or filter."""

from collections.abc import Sequence

_MOST_LISTED = 8


class PeerFailedError(RuntimeError):
    """Another rank raised an exception, and so will not reach the next collective.

    `ranks` holds the global ranks that failed. Each of them raises its own exception.
    """

    def __init__(self, message: str, ranks: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.ranks = tuple(ranks)


class OutOfStepError(RuntimeError):
    """The ranks have already parted ways, and voting cannot bring them together again."""


class DroppedDataWarning(RuntimeWarning):
    """`synced_iter` stopped while some ranks still had items."""


class EmptyRankWarning(DroppedDataWarning):
    """`synced_iter` yielded nothing on any rank, because one rank had no items."""


def listing(parts: Sequence[object], separator: str = ", ") -> str:
    """Join one remark per rank, keeping the message readable on a large job."""
    shown = separator.join(map(str, parts[:_MOST_LISTED]))
    hidden = len(parts) - _MOST_LISTED
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def name_ranks(ranks: Sequence[int]) -> str:
    return f"rank {ranks[0]}" if len(ranks) == 1 else f"ranks {listing(ranks)}"
