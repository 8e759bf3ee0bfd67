"""What the analysis hands to the rules."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from collint.analysis.domain.effects import Certainty, Op
from collint.analysis.domain.values import Why
from collint.report import Span


class Kind(Enum):
    LENGTH = auto()
    """A loop over something whose length varies."""
    ORDER = auto()
    """A loop over something whose order varies."""
    WHILE = auto()
    EXIT = auto()
    """A test that leads to `break`, `continue` or `return`."""
    BRANCH = auto()
    HANDLER = auto()
    GENERATE = auto()


@dataclass(frozen=True)
class LoopFacts:
    """What a fix needs to know about the loop in which ranks part ways."""

    header: Span
    statement: Span | None
    """None for a comprehension."""
    ops: tuple[Op, ...]
    is_async: bool = False
    is_while: bool = False
    even: bool = True
    """The bound of the loop itself is not known to vary."""
    local_exits: int = 0
    """How many varying tests leave it or skip part of a pass."""
    tests_length: bool = False
    micro_batches: bool = False
    assigned: tuple[str, ...] = ()
    yields: bool = False
    is_sortable: bool = False
    """Its items are strings, or pairs that begin with a unique one."""
    reached_by_all: bool = True
    over_data: bool = False
    """Its items are this rank's own samples or batches."""
    is_map: bool = False
    """It is a call of `map`, so that `header` is more than the iterable."""


@dataclass(frozen=True)
class Divergence:
    """A place where ranks take different paths that issue different collectives."""

    kind: Kind
    path: str
    span: Span
    scope: str
    cause: int
    """The facets of the varying value."""
    why: Why | None
    op: Op
    """A collective that only some ranks reach."""
    certainty: Certainty
    instead: Op | None = None
    """What the other ranks issue in its place."""
    exit: str = ""
    loop: LoopFacts | None = None
    mentions: frozenset[str] = frozenset()
    """The names in the test."""
    side: int = 0
    """`IS_MAIN` if only the main rank issues `op`, `NOT_MAIN` if all the others do, else 0."""
    reached_by_all: bool = True
    """No test on the way here, in this function or a caller, varies by rank."""
    world_follows: bool = False
    """A collective on the whole job always follows."""
    test: Span | None = None
    """Where the test is, once `span` has been moved to the loop's header."""
    stays_if_true: bool = False
    """Ranks take the exit when the test is false."""
    is_handler: bool = False
    """`span` is an except clause, and not an expression."""
    depends_on_keys: bool = False
    """The loop runs over the keys of a dict or the members of a set."""
    polarity: bool = True
    """`op` is issued when the test, with any negation taken off, is true."""
    is_inherited_call: bool = False


class Item(NamedTuple):
    """Something that the analysis recognised, for `collint inspect`."""

    kind: str
    path: str
    line: int
    description: str
