"""The abstract value: a product of the small domains."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

from collint.domain import graph, variation
from collint.domain.constants import ANYTHING, ONLY_NONE, OTHER, Literals, Other
from collint.domain.effects import Effects
from collint.domain.extent import EMPTY, SOME, Extent, exactly
from collint.domain.graph import DETACHED, Graph
from collint.domain.guards import NO_CONDITION, Condition
from collint.domain.objects import Object
from collint.domain.samples import Sample
from collint.domain.sharding import Shardings
from collint.domain.variation import OUTSIDE, UNIFORM, Variation
from collint.frontend.nodes import Constant
from collint.frontend.records import RecursiveTuple, quickly_replaced

# Kinds.
ANY, NUMBER, TEXT, TENSOR, MASK, SHAPE, SLICE, TUPLE, LIST, SET, DICT, STREAM = range(12)
SCALARS = (NUMBER, TEXT)
TENSORS = (TENSOR, MASK)
SEQUENCES = (TUPLE, LIST)

SOME_FLOAT = "floating-point"
"""A dtype of unknown width."""

NOTES = {
    # Numbers.
    "rank": "it is the rank",
    "size": "it is the size of a group",
    "world": "that group is the whole job",
    "leader": "it is the global rank that leads a group along the axes of its content",
    "processes": "it is how many processes are started",
    "length": "it is a length itself, and not just computed from one",
    "last-index": "it is one less than a length",
    "positive": "it is the length of something that has items",
    "greatest": "it is the most of a length that any rank has",
    "capped": "it is the least of several numbers",
    "scaled": "it is the number of a pass times something",
    "negated": "it has had its sign changed, as for `-(-a // b)`",
    "cleared": "it is a flag that some code sets to False",
    "raised": "it is a flag that only some ranks set to True",
    "instant": "it is a reading of the clock",
    "fraction": "it is a draw between 0 and 1",
    # Strings.
    "text": "it may be a string",
    "like:": "it is a name that is known in part, whose pattern follows",
    # Containers and their items.
    "absent": "it is an item that may not be there, as `choice` says",
    "defaulting": "it is a dict that adds what is looked up",
    "keywords": "it holds all the further keywords of a call",
    "copies": "it is one item over and over",
    "counting": "it is a `Counter`",
    "share": "it is a piece that can be the shorter one",
    "columns": "that piece has all the rows, and is cut along a later dimension",
    "window": "it is a rank's part of one step's items, which may lie past the end of them all",
    "filled": "it has been repeated, or a loop has run, until it may be long enough",
    "mixed": "it is of two kinds, one of them a container",
    "flattened": "it may be a tuple of unlike items, whose positions are lost",
    # Data.
    "loader": "it yields batches",
    "raises:": "it is a stream that ends with the error whose name follows",
    "raw": "it is a sample that is not collated",
    "field": "it is a field of such a sample",
    "stacked": "it is a batch of several samples",
    "tokenized": "a tokenizer has made it",
    "stored": "it was read from a file that all ranks share",
    "file": "it was read from a rank's own file",
    "host": "it is a tensor that was made on no device",
    "whole": "it is an entry of a state dict that is seen to hold no DTensors",
    "rows-or-heads": "it is a model's output, which may be a list",
    # Objects and callees.
    "unwrapped": "it has been taken out of its wrapper",
    "picked": "it is a layer that each rank picks from several, as `choice` says",
    "hashed-by-address": "it is a module or parameter",
    "guessed": "its class is taken from its name",
    "subclass:": "it is a receiver inside an override of the class whose name follows",
    "by-pass": "it is another object in the last pass of a loop",
    "callee-by-option": "it is the first of two callees where its `condition` holds",
}
"""What each of a value's notes says."""

Entries = tuple[tuple[Constant, "Value"], ...]


@quickly_replaced
class Value(RecursiveTuple):
    """Values never change. Two names are aliases while they hold the very same Python object."""

    content: Variation = UNIFORM
    """Of a number, string or tensor. What a container holds is in its parts."""
    kind: int = ANY
    literals: Literals = ANYTHING
    refs: tuple[Hashable, ...] = ()
    """The objects, functions, classes and modules that it can be."""
    sample: Sample | None = None
    choice: Variation = UNIFORM
    """Of which of those it is, and of whether it is None."""
    extent: Extent = SOME
    items: tuple[Value, ...] | None = None
    entries: Entries | None = None
    elem: Value | None = None
    """Stands for all the items, or all the values under keys that are not in `entries`."""
    key: Value | None = None
    """Stands for the keys that are not in `entries`. For a parameter, it is the module."""
    sharding: Shardings = ()
    graph: Graph = DETACHED
    condition: Condition = NO_CONDITION
    dtype: str | Variation = ""
    notes: frozenset[str] = frozenset()
    """Lesser facts, which `NOTES` explains."""
    pull: Effects = ()
    """What taking one item from a stream does."""
    base: Value | None = None
    """The tensor whose storage it may share."""

    @property
    def constant(self) -> Constant | Other:
        """The one literal that it is, or `OTHER`."""
        return self.literals[0] if len(self.literals) == 1 and not self.refs else OTHER

    @property
    def is_none(self) -> bool:
        return self.literals == ONLY_NONE and not self.refs

    @property
    def objects(self) -> list[Object]:
        refs = self.refs
        if len(refs) < 2:  # This is asked more often than anything else.
            return [refs[0]] if refs and type(refs[0]) is Object else []
        return [ref for ref in refs if type(ref) is Object]

    @property
    def may_be_unseen(self) -> bool:
        """Whether it can be something from out of sight, as `options or {"steps": 1}` can."""
        return "stored" in self.notes or any(obj.is_unknown for obj in self.objects)

    @property
    def exact_items(self) -> tuple[Value, ...] | None:
        if self.items is None or any("absent" in item.notes for item in self.items):
            return None
        return self.items

    def entry(self, key: Constant) -> Value | None:
        for name, value in self.entries or ():
            if name == key:
                return value
        return None

    def parts(self) -> Iterator[Value]:
        yield from self.items or ()
        for _, value in self.entries or ():
            yield value
        if self.elem is not None:
            yield self.elem

    def fresh(self) -> Value:
        """An equal value that is no alias of this one."""
        return tuple.__new__(Value, self)

    def viewing(self, other: Value) -> Value:
        is_known = other.kind == TENSOR or other.content.varies
        return self._replace(base=other.base or other) if is_known else self

    def perhaps_viewing(self, other: Value) -> Value:
        """For what may be the other tensor itself, or a copy. It only matters for local data."""
        is_tensor = other.kind in (ANY, *TENSORS) and not other.refs
        return self.viewing(other) if is_tensor and other.content.varies else self

    def noted(self, note: str) -> Value:
        return self if note in self.notes else self._replace(notes=self.notes | {note})

    def without(self, note: str) -> Value:
        return self._replace(notes=self.notes - {note}) if note in self.notes else self


PLAIN = Value()
"""Something that is the same on every rank."""
EXTERNAL = Value(OUTSIDE, extent=Extent(OUTSIDE))
"""Something from outside the visible program."""
FLAG = Value(kind=NUMBER)
STRING = Value(kind=TEXT)
NONE = Value(literals=ONLY_NONE)
TRUE = Value(kind=NUMBER, literals=(True,), sample=1)
FALSE = Value(kind=NUMBER, literals=(False,), sample=0)
_AFTER_REFS, _UNKNOWN_AFTER_REFS = PLAIN[4:], EXTERNAL[4:]


def literal(constant: Constant) -> Value:
    if constant is None:
        return NONE
    if isinstance(constant, str):
        return Value(UNIFORM, TEXT, (constant,))
    return Value(UNIFORM, NUMBER, (constant,), (), constant)


def reference(ref: Hashable) -> Value:
    return tuple.__new__(Value, (UNIFORM, ANY, (), (ref,), *_AFTER_REFS))


def opaque(obj: Object, content: Variation = UNIFORM) -> Value:
    """An object of which nothing is known but its identity. It may be anything, None included."""
    return tuple.__new__(Value, (content, ANY, ANYTHING, (obj,), *_UNKNOWN_AFTER_REFS))


def sequence(items: Iterable[Value], kind: int = LIST) -> Value:
    known = tuple(items)
    return Value(kind=kind, extent=exactly(len(known)), items=known)


def mapping(entries: Iterable[tuple[Constant, Value]]) -> Value:
    known = tuple(dict(entries).items())
    return Value(kind=DICT, extent=exactly(len(known)) if known else EMPTY, entries=known)


def many(elem: Value | None, extent: Extent = SOME, kind: int = LIST) -> Value:
    return Value(kind=kind, extent=extent, elem=elem)


def contents(value: Value) -> Variation:
    """Whether anything in the value differs."""
    found = value.content
    if value.choice is not UNIFORM:
        found = variation.join(found, value.choice)
    if value.kind >= SLICE or "mixed" in value.notes:
        if value.extent.length.level >= variation.UNKNOWN:
            found = variation.join(found, value.extent.length)
        for part in value.parts():
            found = variation.join(found, contents(part))
    return found


def graph_of(value: Value) -> Graph:
    found = value.graph
    if value.kind >= SLICE:
        for part in value.parts():
            found = graph.combined(found, graph_of(part))
    return found


def derived(values: Iterable[Value], kind: int = ANY) -> Value:
    """The result of a pure function of these values."""
    content, traced = UNIFORM, DETACHED
    for value in values:
        content = variation.join(content, contents(value))
        if value.graph is not DETACHED or value.kind >= SLICE:
            traced = graph.combined(traced, graph_of(value))
    if kind == TEXT and content.cause in ("rank", "clock"):
        content = content.plus(variation.NAMED)
    # What is computed with the number of ranks may have been padded to suit it.
    fitted = content.traits & variation.FITTED
    extent = Extent(UNIFORM.plus(fitted)) if fitted else SOME
    return Value(content, kind, extent=extent, graph=traced)
