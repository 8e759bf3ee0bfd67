"""What a trace says, once read."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple


class Frame(NamedTuple):
    path: str
    line: int
    function: str
    source: str


@dataclass(frozen=True)
class Site:
    """The user's frames, innermost first, and the library function they led to."""

    stack: tuple[Frame, ...]
    via: str | None = None

    @cached_property
    def lines(self) -> tuple[tuple[str, int, str], ...]:
        """The stack without its folders, which may differ between machines."""
        return tuple((PurePath(f.path).name, f.line, f.function) for f in self.stack)


@dataclass(frozen=True, eq=False)
class Group:
    """A process group. All its members' records share one of these."""

    name: str
    ranks: tuple[int, ...]
    """Global ranks, in the order of their ranks within the group."""
    backend: str

    @cached_property
    def positions(self) -> dict[int, int]:
        return {rank: position for position, rank in enumerate(self.ranks)}


@dataclass(frozen=True, slots=True)
class Call:
    """An operation with its arguments. `root` and `peer` are global ranks."""

    op: str
    group: Group | None
    """None if torch does not know the members."""
    site: Site
    dtype: str | None = None
    sizes: tuple[int, ...] = ()
    reduction: str | None = None
    root: int | None = None
    peer: int | None = None
    tag: int = 0
    sends: tuple[int, ...] = ()
    receives: tuple[int, ...] = ()
    blocking: bool = False
    handling: str | None = None
    signature: tuple[object, ...] = field(init=False, compare=False)
    """What every member must pass alike, in the order of `SIGNATURE`."""

    def __post_init__(self) -> None:
        signature = self.op, self.dtype, self.sizes, self.root, self.reduction
        object.__setattr__(self, "signature", signature)


SIGNATURE = ("operation", "dtype", "size", "root", "reduction")


class Start(NamedTuple):
    world_size: int
    pid: int


class Issue(NamedTuple):
    call: Call
    time: float
    number: int
    """How many operations the rank had issued before."""


class Pause(NamedTuple):
    site: Site
    waiting: bool
    time: float


class Close(NamedTuple):
    group: Group | None
    time: float


class Exit(NamedTuple):
    status: int
    traceback: str | None
    time: float


Event = Start | Issue | Pause | Close | Exit
