"""What the files of a hung job say about each rank, whichever tool wrote them."""

from array import array
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..verify.records import Call, Group, Site

DEFAULT_GROUP = "0"
MAX_RANKS = 1 << 20


class Unreadable(Exception):
    """A file is truncated or foreign. The message says how."""


@dataclass(frozen=True, eq=False)
class Step:
    """An operation. All ranks that issue the same one from the same place share the object."""

    group: Group
    """Its `ranks` are empty if the file does not list them."""
    call: Call
    in_backward: bool = False
    """A device's autograd thread issued it, so its stack does not reach the training loop."""

    @property
    def is_transfer(self) -> bool:
        return self.call.op in ("send", "recv")


@dataclass
class History:
    """The latest operations of one rank, oldest first."""

    steps: list[Step] = field(default_factory=list)
    numbers: "array[int]" = field(default_factory=lambda: array("q"))
    """Each step's place in its group's order of collectives."""
    pending: set[int] = field(default_factory=set)
    """The indices of the steps that have not completed."""
    counters: dict[Group, int] = field(default_factory=dict)
    """The number of the last operation enqueued, known even if the operation itself is not."""
    is_whole: bool = False
    """It goes back to the start of the job."""
    overwritten: int = 0
    """How many earlier operations the ring buffer has lost."""
    period: tuple[float, float] | None = None

    def add(self, step: Step, number: int, *, pending: bool) -> None:
        if pending:
            self.pending.add(len(self.steps))
        self.steps.append(step)
        self.numbers.append(number)


class Snapshot(NamedTuple):
    """Where a rank's main thread was."""

    site: Site
    state: Literal["waiting", "unclear", "busy", "failed", "exited"]
    """`unclear` is a line that may be waiting for the device, and so for an earlier collective."""
    error: str = ""

    @property
    def lost_a_peer(self) -> bool:
        return "closed by peer" in self.error or "reset by peer" in self.error


@dataclass
class Evidence:
    histories: dict[int, History] = field(default_factory=dict)
    from_logs: bool = False
    """The histories hold only what the watchdog printed."""
    snapshots: dict[int, Snapshot] = field(default_factory=dict)
    exits: dict[int, int] = field(default_factory=dict)
    """The statuses that the launcher reported. A negative one is a signal."""
    first_failures: set[int] = field(default_factory=set)
    """The ranks that a launcher saw end first, before it ended the others."""
    timed_out: set[int] = field(default_factory=set)
    """Ranks whose watchdog spoke, so that they outlived the start of the hang."""
    aborted_on_size: bool = False
    """gloo ended a rank because a peer's collective was larger than its own."""
    world_size: int = 0
    """A lower bound."""
    notes: list[str] = field(default_factory=list)
