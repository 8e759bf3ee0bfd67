"""Read what NCCL's watchdog prints when a collective times out."""

import re
from dataclasses import dataclass, field

from ..verify.records import Call, Frame, Group
from .evidence import DEFAULT_GROUP, History, Step
from .sources import Sources

_NUMBER = r"(-?\d{1,18})\b"
_TIMEOUT = re.compile(
    rf"\[Rank (\d{{1,6}})\] Watchdog caught collective operation timeout: WorkNCCL\("
    rf"SeqNum={_NUMBER}, OpType=(\w+)(?:, NumelIn={_NUMBER}, NumelOut={_NUMBER})?"
)
_GROUP = re.compile(r"\[PG (?:ID )?(\w+) ?(?:PG GUID (\w+))? ?(?:\([^)]*\))? ?Rank (\d{1,6})\]")
_COUNTERS = re.compile(
    rf"[Ll]ast enqueued (?:NCCL )?work: {_NUMBER}, last completed (?:NCCL )?work: {_NUMBER}"
)
_FRAME = re.compile(r"#(\d+) (\S+) from (.+):(\d{1,9})$")
_MAX_DEPTH = 2000
_OPERATIONS = {
    "ALLREDUCE": ("all_reduce", True),
    "BROADCAST": ("broadcast", True),
    "REDUCE": ("reduce", True),
    "_ALLGATHER_BASE": ("all_gather_into_tensor", True),
    "_REDUCE_SCATTER_BASE": ("reduce_scatter_tensor", True),
    "ALLGATHER": ("all_gather", False),
    "ALLTOALL_BASE": ("all_to_all", False),
    "ALLTOALL": ("all_to_all", False),
}
"""The name of each, and whether its input has the same size on every rank."""
UNKNOWN_OPERATION = "a collective"


@dataclass
class _Timeout:
    position: int
    """The rank within the group."""
    number: int
    op: str
    sizes: tuple[int, ...]
    group: str | None = None
    frames: list[Frame] = field(default_factory=list)


class Watchdog:
    """Gathers the lines of all ranks. A rank's first timeout is the one that counts."""

    def __init__(self) -> None:
        self.timeouts: dict[int, _Timeout] = {}
        self.counters: dict[int, tuple[int, int]] = {}
        """The last operations enqueued and completed in the default group."""
        self._stack: list[Frame] | None = None
        self._ambiguous = False

    @property
    def is_open(self) -> bool:
        return self._stack is not None

    def feed(self, rank: int | None, line: str) -> int | None:
        """`rank` comes from the line's prefix. Returns the rank that the line shows to be alive."""
        if frame := _FRAME.match(line):
            # Frames carry no rank, so they belong to the last announcement, if they follow on.
            if self._stack is not None and int(frame[1]) == len(self._stack) < _MAX_DEPTH:
                self._stack.append(Frame(frame[3], int(frame[4]), frame[2], ""))
            else:
                self._discard_stack()
            return None
        if self._stack:
            self._stack = None
        group, timeout = _GROUP.search(line), _TIMEOUT.search(line)
        name = group and (group[2] or (DEFAULT_GROUP if group[1] == "0" else f"{group[1]}@{rank}"))
        if rank is None and group and name == DEFAULT_GROUP:
            rank = int(group[3])
        if timeout:
            rank = int(timeout[1]) if rank is None else rank
            self._add_timeout(rank, timeout)
        elif rank is None:
            return None
        own = self.timeouts.get(rank)
        counters = _COUNTERS.search(line)
        if "Stack trace of the failed collective" in line and "not found" not in line:
            # Of two announcements in a row, nothing says whose frames come first.
            crowded = self._stack is not None
            self._stack = own.frames if own and not own.frames and not crowded else []
        elif counters and "dump signal" in line:
            self.counters.setdefault(rank, (int(counters[1]), int(counters[2])))
        elif own and own.group is None and (timeout or counters):
            own.group = name
        return rank if timeout or counters else None

    def histories(self, sources: Sources) -> dict[int, History]:
        groups: dict[str, Group] = {}

        def add(history: History, name: str, number: int, timeout: _Timeout | None) -> None:
            group = groups.setdefault(name, Group(name, (), "nccl"))
            site = sources.site(tuple(timeout.frames) if timeout else ())
            op, sizes = (timeout.op, timeout.sizes) if timeout else (UNKNOWN_OPERATION, ())
            history.add(Step(group, Call(op, group, site, sizes=sizes)), number, pending=True)

        # Old releases name no group. Ranks within the default one are the global ranks.
        unnamed = [(rank, each) for rank, each in self.timeouts.items() if each.group is None]
        is_default = not self._ambiguous and all(rank == each.position for rank, each in unnamed)
        histories = {rank: History() for rank in sorted({*self.timeouts, *self.counters})}
        for rank, each in self.timeouts.items():
            name = each.group or (DEFAULT_GROUP if is_default else f"?@{rank}")
            add(histories[rank], name, each.number, each)
        default = groups.setdefault(DEFAULT_GROUP, Group(DEFAULT_GROUP, (), "nccl"))
        for rank, (enqueued, completed) in self.counters.items():
            histories[rank].counters[default] = enqueued
            if rank not in self.timeouts and completed < enqueued:
                add(histories[rank], DEFAULT_GROUP, max(completed, 0) + 1, None)
        return histories

    def _add_timeout(self, rank: int, found: re.Match[str]) -> None:
        op, sized = _OPERATIONS.get(found[3], (found[3].lower().strip("_"), False))
        sizes = (int(found[4]),) if sized and found[4] else ()
        new = _Timeout(int(found[1]), int(found[2]), op, sizes)
        known = self.timeouts.setdefault(rank, new)
        self._ambiguous |= (known.number, known.op) != (new.number, new.op)

    def _discard_stack(self) -> None:
        """Two ranks' frames are interleaved. A stack that is whole is followed by a new #0."""
        if self._stack and self._stack[-1].function != "<module>":
            self._stack.clear()
        self._stack = None
