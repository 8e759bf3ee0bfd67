"""What a trace says, once read."""

from collections.abc import Iterable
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
    framework: tuple[Frame, ...] = ()
    """The frames of libraries other than torch, innermost first."""
    stand_in: bool = False
    """The shim issued it in order to pair with whatever line a peer was at."""

    @cached_property
    def lines(self) -> tuple[tuple[str, int, str], ...]:
        """The stack without its folders, which may differ between machines."""
        if self.stand_in:
            return ()
        return tuple((PurePath(f.path).name, f.line, f.function) for f in self.stack)


def framework_frame(site: Site, peers: Iterable[Site]) -> Frame | None:
    """The frame in which a framework took this rank another way than a peer, or its outermost."""
    for peer in peers:
        for own, other in zip(site.framework[::-1], peer.framework[::-1], strict=False):
            if (own.function, own.line) != (other.function, other.line):
                return own
    return site.framework[-1] if site.framework else None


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
    members: tuple[range, ...] = ()
    """Those of the group that `new_group` creates."""
    blocking: bool = False
    handling: str | None = None
    signature: tuple[object, ...] = field(init=False, compare=False)
    """What every member must pass alike, in the order of `SIGNATURE`."""

    def __post_init__(self) -> None:
        signature = self.op, self.dtype, self.sizes, self.root, self.reduction, self.members
        object.__setattr__(self, "signature", signature)


SIGNATURE = ("operation", "dtype", "size", "root", "reduction", "members")


def difference(one: Call, other: Call) -> str | None:
    """The plainest way in which two members' calls do not fit each other."""
    if one.signature == other.signature:
        return None
    pairs = zip(SIGNATURE, one.signature, other.signature, strict=True)
    return next(name for name, a, b in pairs if a != b)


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
    on_handle: bool
    """It is in the `wait` of some operation's handle, as it must be to await a send or receive."""
    time: float


class Close(NamedTuple):
    group: Group | None
    time: float


class Exit(NamedTuple):
    status: int
    traceback: str | None
    time: float


Event = Start | Issue | Pause | Close | Exit
