"""Pair each rank's operations with its peers', keeping only what is still unpaired.

Members of a group must issue its collectives in one order, so the n-th of each belong together.
Each record costs constant work, whatever the number of ranks.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from .records import SIGNATURE, Close, Event, Exit, Group, Issue, Pause, Start, difference

Round = dict[int, Issue]
"""One collective, as each rank that has reached it issued it."""

_MAX_BACKLOG = 256
_MAX_WARNINGS = 100


@dataclass
class Rank:
    pid: int
    last: Issue | None = None
    pause: Pause | None = None
    exit: Exit | None = None
    closed: dict[Group, float] = field(default_factory=dict)
    backlog: int = 0


@dataclass
class Timeline:
    """The collectives of one group."""

    issued: defaultdict[int, int] = field(default_factory=lambda: defaultdict(int))
    open: dict[int, Round] = field(default_factory=dict)
    agreed: int = 0
    last_agreed: Round | None = None
    mismatch: tuple[int, str] | None = None
    """The first round in which the ranks differ, and in what."""


class Channel(NamedTuple):
    group: Group
    source: int
    destination: int
    tag: int


@dataclass
class Mispairing:
    first: Round
    count: int = 1


class Ledger:
    def __init__(self, *, strict: bool = False) -> None:
        self.world_size = 0
        self.ranks: dict[int, Rank] = {}
        self.timelines: dict[Group, Timeline] = {}
        self.channels: dict[Channel, deque[Issue]] = {}
        """Unpaired sends, or unpaired receives; never both, and never empty."""
        self.mispairings: dict[frozenset[object], Mispairing] = {}
        self.transfers = 0
        self.unchecked = 0
        self.any_source: set[tuple[Group, int]] = set()
        """Receivers that took a message from any source, whose messages cannot be paired."""
        self.opaque: set[int] = set()
        """Ranks that may be waiting for something that is not paired here."""
        self._strict = strict

    @property
    def is_empty(self) -> bool:
        return not any(state.last for state in self.ranks.values())

    def is_ahead(self, rank: int) -> bool:
        return rank in self.ranks and self.ranks[rank].backlog > _MAX_BACKLOG

    def add(self, rank: int, event: Event) -> None:
        if isinstance(event, Issue):
            state = self.ranks[rank]
            state.last, state.pause = event, None
            if (group := event.call.group) is None:
                self._skip(rank)
            elif event.call.op in ("send", "recv"):
                self._transfer(rank, group, event)
            else:
                self._collective(rank, group, event)
        elif isinstance(event, Start):
            self.world_size = event.world_size
            self.ranks[rank] = Rank(event.pid)
        elif isinstance(event, Pause):
            self.ranks[rank].pause = event
        elif isinstance(event, Close):
            if event.group:
                self.ranks[rank].closed[event.group] = event.time
        else:
            self.ranks[rank].exit = event

    def _skip(self, rank: int) -> None:
        self.unchecked += 1
        self.opaque.add(rank)

    def _collective(self, rank: int, group: Group, issue: Issue) -> None:
        timeline = self.timelines.get(group) or self.timelines.setdefault(group, Timeline())
        index = timeline.issued[rank]
        timeline.issued[rank] = index + 1
        if timeline.mismatch and index > timeline.mismatch[0]:
            return
        arrivals = timeline.open.setdefault(index, {})
        first = next(iter(arrivals.values()), issue).call
        arrivals[rank] = issue
        self.ranks[rank].backlog += 1
        if kind := difference(first, issue.call):
            _note_mismatch(timeline, index, kind)
        if len(arrivals) < len(group.ranks) or (timeline.mismatch or (None,))[0] == index:
            return
        if first.sends and not _exchange_fits(group, arrivals):
            _note_mismatch(timeline, index, "size")
            return
        lines = {each.call.site.lines for each in arrivals.values()} - {()}
        if len(lines) > 1:
            if self._strict:
                _note_mismatch(timeline, index, "line")
                return
            self._note_mispairing(frozenset(lines), arrivals)
        timeline.last_agreed = timeline.open.pop(index)
        timeline.agreed += first.op != "new_group"
        for member in arrivals:
            self.ranks[member].backlog -= 1

    def _note_mispairing(self, key: frozenset[object], arrivals: Round) -> None:
        if key in self.mispairings:
            self.mispairings[key].count += 1
        elif len(self.mispairings) < _MAX_WARNINGS:
            self.mispairings[key] = Mispairing(arrivals)

    def _transfer(self, rank: int, group: Group, issue: Issue) -> None:
        call = issue.call
        if call.peer is None:
            self._skip(rank)
            if (group, rank) not in self.any_source:
                self.any_source.add((group, rank))
                self._forget_messages_to(group, rank)
            return
        source, destination = (rank, call.peer) if call.op == "send" else (call.peer, rank)
        if (group, destination) in self.any_source:
            self._skip(rank)
            return
        # NCCL ignores tags.
        channel = Channel(group, source, destination, call.tag if group.backend == "gloo" else 0)
        queue = self.channels.setdefault(channel, deque())
        if queue and queue[0].call.op != call.op:
            queue.popleft()
            self.ranks[call.peer].backlog -= 1
            self.transfers += 1
            if not queue:
                del self.channels[channel]
        else:
            queue.append(issue)
            self.ranks[rank].backlog += 1

    def _forget_messages_to(self, group: Group, rank: int) -> None:
        for channel in [c for c in self.channels if c.group is group and c.destination == rank]:
            for issue in self.channels.pop(channel):
                owner = channel.source if issue.call.op == "send" else rank
                self.ranks[owner].backlog -= 1
                self._skip(owner)


def _note_mismatch(timeline: Timeline, index: int, kind: str) -> None:
    """Keep the earliest round and its plainest difference, in whatever order ranks are read."""
    order = (*SIGNATURE, "line").index
    known = timeline.mismatch
    if known is None or (index, order(kind)) < (known[0], order(known[1])):
        timeline.mismatch = index, kind


def _exchange_fits(group: Group, arrivals: Round) -> bool:
    """Whether, in an all-to-all, each rank expects from each peer what that peer sends it."""
    calls = [arrivals[rank].call for rank in group.ranks]
    if any(len(v) not in (1, len(calls)) for call in calls for v in (call.sends, call.receives)):
        return False
    if all(len(call.sends) == len(call.receives) == 1 for call in calls):
        return len({size for call in calls for size in call.sends + call.receives}) == 1
    return all(
        sender.sends[to % len(sender.sends)] == receiver.receives[of % len(receiver.receives)]
        for of, sender in enumerate(calls)
        for to, receiver in enumerate(calls)
    )
