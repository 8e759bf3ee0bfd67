"""A function together with abstract arguments, and what interpreting it has shown."""

from __future__ import annotations

from typing import Final, NamedTuple

from collint.analysis.domain.divergence import Divergence, Item
from collint.analysis.domain.effects import Op, signature
from collint.analysis.domain.values import Value, Why, gist
from collint.analysis.program.symbols import Closure


class Mishap:
    """The ways in which one rank alone can raise, besides the name of what it raises itself."""

    EXHAUSTED: Final = "StopIteration"
    FORWARD: Final = "<forward>"
    DATA: Final = "<data>"
    """Some other call is handed this rank's own data."""


class Failure(NamedTuple):
    why: Why
    position: int
    """How many collectives come before it."""
    is_end: bool = False
    """It is raised because the data has run out."""


class Summary(NamedTuple):
    """What a caller needs to know."""

    result: Value | None
    """None if the function never returns."""
    outs: dict[str, Value]
    """The parameters that it changes in place, as they end up."""
    ops: tuple[Op, ...]
    modes: int
    """The lasting modes that it turns on."""
    senses: int
    """The modes that it depends on."""
    writes: int
    """The fields and outer variables that it writes, one bit for each name."""
    failures: dict[str, Failure]

    def gist(self) -> object:
        outs = [(name, gist(value)) for name, value in self.outs.items()]
        result = self.result and [gist(self.result)]
        effects = (self.modes, self.senses, self.writes, tuple(self.failures))
        return (result, outs, signature(self.ops), effects)


class Context:
    __slots__ = (
        "arguments",
        "callees",
        "callers",
        "closure",
        "cost",
        "dirty",
        "divergences",
        "inventory",
        "mode",
        "running",
        "runs",
        "summary",
    )

    def __init__(self, closure: Closure, arguments: tuple[Value, ...], mode: int) -> None:
        self.closure, self.arguments, self.mode = closure, arguments, mode
        self.summary: Summary | None = None
        self.dirty, self.running, self.runs = True, False, 0
        self.cost = 0
        """The number of statements in its latest run."""
        self.callers: dict[Context, None] = {}
        self.callees: dict[Context, bool] = {}
        """For each, whether some call to it is reached by only some ranks."""
        self.divergences: list[Divergence] = []
        self.inventory: list[Item] = []
