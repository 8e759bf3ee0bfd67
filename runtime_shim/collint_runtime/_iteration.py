"""Loops that every rank runs the same number of times."""

import enum
import logging
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar, cast

from ._channel import Channel, Group
from ._errors import DroppedDataWarning, EmptyRankWarning, listing, name_ranks
from ._sharding import voters
from ._standins import borrow, snapshot

T = TypeVar("T")


class _Missing(enum.Enum):
    ITEM = enum.auto()


def synced_iter(
    iterable: Iterable[T], *, group: Group = None, model: object = None, forward_only: bool = False
) -> Iterator[T]:
    """Yield the items of `iterable` until it ends on any rank. The options are as for `any_rank`.

    Warns with DroppedDataWarning if that leaves items unread. If one rank's iterable raises, the
    others raise PeerFailedError. Leaving the loop early is fine only if all ranks do so together.
    """
    channel = voters(group, model, forward_only)
    if channel is None:
        # `yield from` would close the caller's generator after a `break`.
        for local in iterable:  # noqa: UP028
            yield local
        return
    reader = _Reader(iterable)
    steps = 0
    # There is no farewell vote on GeneratorExit: the garbage collector would choose its moment.
    while True:
        item, supplied = reader.read(channel)
        if supplied < channel.size:
            break
        yield cast(T, item)
        steps += 1
    if supplied:
        unread = 0 if item is _Missing.ITEM else reader.unread(steps)
        _warn_of_dropped(steps, channel.exchange(unread))


def synced_next(
    iterator: Iterator[T],
    default: Any = _Missing.ITEM,
    /,
    *,
    group: Group = None,
    model: object = None,
    forward_only: bool = False,
) -> Any:
    """Like `next`, but `iterator` ends on every rank as soon as it ends on one.

    It warns, and takes its options, as `synced_iter` does.
    """
    channel = voters(group, model, forward_only)
    if channel is None:
        return next(iterator) if default is _Missing.ITEM else next(iterator, default)
    # Not every object with `__next__` has `__iter__`.
    item, supplied = _Reader(map(next, [iterator])).read(channel)
    if supplied == channel.size:
        return item
    if supplied:
        ended = [rank for rank, lacks in channel.exchange(item is _Missing.ITEM).items() if lacks]
        message = f"synced_next left items unread, because {name_ranks(ended)} ran out."
        warnings.warn(message, DroppedDataWarning, stacklevel=2)
    if default is _Missing.ITEM:
        raise StopIteration
    return default


def padded_iter(
    iterable: Iterable[T], *, group: Group = None, model: object = None, forward_only: bool = False
) -> Iterator[tuple[T, bool]]:
    """Yield `(item, is_real)` until `iterable` has ended on every rank that votes.

    A rank that has run out repeats its last item with `is_real` false, and one that never had any
    borrows a peer's first. The loop must run its collectives on these, and discount the results.
    """
    channel = voters(group, model, forward_only)
    if channel is None:
        for real in iterable:
            yield real, True
        return
    reader = _Reader(iterable)
    item, supplied = reader.read(channel)
    spare: Any = None
    if 0 < supplied < channel.size:
        empty = item is _Missing.ITEM
        lender = min(rank for rank, lacks in channel.exchange(empty).items() if not lacks)
        spare = borrow(channel, lender, item, wanted=empty)
    while supplied:
        if item is _Missing.ITEM:
            yield snapshot(spare), False
        else:
            spare = snapshot(item)
            yield item, True
        item, supplied = reader.read(channel)


class _Reader(Generic[T]):
    """Reads a local iterable, with one vote for each item."""

    def __init__(self, iterable: Iterable[T]) -> None:
        self._iterable = iterable
        self._iterator: Iterator[T] | None = None

    def read(self, channel: Channel) -> tuple[T | _Missing, int]:
        """Return this rank's next item, and how many ranks have one."""
        try:
            if self._iterator is None:
                self._iterator = iter(self._iterable)
            item = next(self._iterator, _Missing.ITEM)
        except Exception as error:
            channel.report(error)
            raise
        if item is _Missing.ITEM:
            self._iterator = iter(())  # Some iterators start again after they end.
        return item, channel.count(item is not _Missing.ITEM)

    def unread(self, steps: int) -> int | None:
        """Count the item in hand and those after it, without reading on: a stream may not end."""
        source: Any = self._iterable
        try:
            count = _remaining(source) + 1 if isinstance(source, Iterator) else len(source) - steps
        except Exception:
            return None
        return int(count) if count > 0 else None


def _remaining(iterator: Any) -> int:
    while type(iterator) is enumerate:
        _, (iterator, _) = cast(Any, iterator).__reduce__()
    if hasattr(iterator, "_num_yielded"):  # A DataLoader's, whose length includes what was read.
        return int(len(iterator) - iterator._num_yielded)
    return int(iterator.__length_hint__())


def _warn_of_dropped(steps: int, unread: dict[int, int | None]) -> None:
    ended = name_ranks([rank for rank, count in unread.items() if count == 0])
    left = listing(
        [f"{count or 'at least 1'} on rank {rank}" for rank, count in unread.items() if count != 0]
    )
    advice = f"Items left unread: {left}. padded_iter and lockstep read everything."
    if steps:
        message = f"synced_iter stopped after {steps} item(s), when {ended} ran out. {advice}"
        warnings.warn(message, DroppedDataWarning, stacklevel=3)
    else:
        message = f"synced_iter SKIPPED THE WHOLE LOOP, because {ended} had no items. {advice}"
        # Training scripts often silence all warnings, and this one must get through.
        logging.getLogger(__package__).error(message)
        warnings.warn(message, EmptyRankWarning, stacklevel=3)
