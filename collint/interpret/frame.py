"""The state of one function while it is interpreted, and of the unit that it runs in."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar, cast

from collint.domain import values as v
from collint.domain.effects import Effect, Effects, Exit, ExitKind, Invoke, is_seen_to_communicate
from collint.domain.graph import LISTED
from collint.domain.merging import Test
from collint.domain.objects import Object
from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.domain.variation import Variation
from collint.domain.witness import Note, Site
from collint.frontend import nodes
from collint.frontend.records import quickly_replaced
from collint.index.program import Program
from collint.index.symbols import Class, Function, Module
from collint.interpret.exports import Exports

N = TypeVar("N")
T = TypeVar("T")
Cell = tuple[object, str]
"""An object, module or class, and the name of a field or variable of it."""
PROCESS = "process"
"""Owns the cells for what a process holds once, such as the seeds of its generators."""
SHARDING, BASE = "<sharding>", "<base>"
"""Fields for how an object is wrapped, and for what its library base class made of it."""
PRESENCE = "<has {}>"
"""Says which ranks have a field, while the field holds the value that this has as its `elem`."""
ARGUMENTS, YIELDED = "<arguments>", "<yielded>"


class State(NamedTuple):
    variables: dict[str, Value]
    cells: dict[Cell, Value]
    modes: frozenset[str]


@quickly_replaced
class Pending(NamedTuple):
    """An exit that has been taken on some path, and waits for the construct that it leaves."""

    kind: ExitKind
    test: Test
    state: State | None = None
    value: Value = v.NONE
    exceptions: frozenset[str] = frozenset()
    carried: State | None = None
    """What `state` has since become, by merges alone, on the path that did not take the exit."""
    before: State | None = None
    """The state ahead of the test that leads to it."""


class Producer(NamedTuple):
    """A dataset, sampler or loader of the project that gives ranks different numbers of items."""

    site: Site
    name: str
    length: Variation


class Semantics(NamedTuple):
    """The parts of the interpreter that call each other. Passing them in avoids import cycles."""

    evaluators: Mapping[type, Callable[[Frame, Any], Value]]
    executors: Mapping[type, Callable[[Frame, Any], None]]
    call: Callable[[Any, Value], Value]
    attribute: Callable[[Frame, Value, str, Site, bool], Value]
    handlers: Mapping[str, Callable[[Any], Value]]
    shapes: dict[object, Any]
    """Answers about syntax alone, which hold for every unit."""


@dataclass
class Machine:
    """All that one unit's entry points share. Nothing in it outlives the unit."""

    program: Program
    semantics: Semantics
    exports: Exports
    home: Module
    """The file whose entry points are being run."""
    base: dict[Cell, Value] = field(default_factory=dict)
    """What importing modules, and making objects that come from outside, has left."""
    prepared: set[object] = field(default_factory=set)
    """The modules and objects that `base` covers."""
    open_classes: set[Class] = field(default_factory=set)
    """Classes that serve as configuration: attributes with unknown names have been set on them."""
    initialising: set[Object] = field(default_factory=set)
    wrappings: set[Sharding] = field(default_factory=set)
    """Each way in which this unit has wrapped a model."""
    summaries: dict[object, list[Any]] = field(default_factory=dict)
    latest: dict[int, Any] = field(default_factory=dict)
    """For each calling context, its last summary and what that was for."""
    context_counts: Counter[Function] = field(default_factory=Counter)
    costs: Counter[Function] = field(default_factory=Counter)
    """The statements that calls of each function have taken, those of its callees included."""
    contexts: dict[object, int] = field(default_factory=dict)
    objects: dict[object, Object] = field(default_factory=dict)
    constants: dict[object, Value] = field(default_factory=dict)
    """Class attributes, defaults and decorated methods, each evaluated once."""
    class_scopes: dict[Class, Object | None] = field(default_factory=dict)
    assigned_names: set[str] = field(default_factory=set)
    excluded: set[frozenset[Any]] = field(default_factory=set)
    """Combinations of options that an assertion rules out."""
    notes: set[Note] = field(default_factory=set)
    producers: set[Producer] = field(default_factory=set)
    evened: set[Site] = field(default_factory=set)
    """The producers that another wraps, whose own length is not seen to vary."""
    reached: dict[Function, Function | None] = field(default_factory=dict)
    """The functions that have been called, each with the first entry point that led to it."""
    inherited: set[tuple[Class, Function]] = field(default_factory=set)
    """Those of them that are methods, with each subclass on which they have been called."""
    controls: set[tuple[Function | None, int]] = field(default_factory=set)
    """The branches and loops that those calls have got to."""
    entry: Function | None = None
    callbacks: list[tuple[Value, Mapping[Cell, Value]]] = field(default_factory=list)
    """Functions that were handed to code which cannot be followed, and the state at that time."""
    script: Module | None = None
    """Set if the entry point is a top level, so that everything which has run has been seen."""
    running: list[object] = field(default_factory=list)
    has_ranks: bool = False
    """Its own file has asked for the rank, or something has started ranks or communicated."""
    is_importing: bool = False
    """A module's top level is running, so that no other code has changed a global yet."""
    is_registering: bool = False
    """The decorators of a class are running, whose result is taken to be the class."""
    is_judged: bool = True
    """The effects of what is running will be judged."""
    fuel: int = 0
    reserve: int = 0
    """The fuel that the call in progress must leave."""
    bits: int = LISTED

    def context(self, *key: object) -> int:
        return self.contexts.setdefault(key, len(self.contexts) + 1)

    def bit_of(self, layer: Object) -> int:
        """What stands for a layer's parameters in an autograd graph."""
        if not layer.bit:
            self.bits <<= 1
            layer.bit = self.bits
        return layer.bit

    @property
    def is_spent(self) -> bool:
        return self.fuel < self.reserve

    @property
    def is_lone_script(self) -> bool:
        """Whether all that has run has been seen, and shows no sign of other processes."""
        return self.script is not None and not self.has_ranks and not self.wrappings

    def give_up(self, site: Site, reason: str) -> None:
        self.notes.add(Note("unfinished", site, reason))


class Frame:
    __slots__ = (
        "alive", "arms", "caller", "cells", "closure", "context", "depth", "effects", "fuel",
        "function", "is_shared", "last_split", "limits", "machine", "made", "modes", "module",
        "pending", "plain", "reads", "scope", "scope_key", "touched", "unrolled", "variables",
        "yields",
    )  # fmt: skip

    def __init__(
        self,
        machine: Machine,
        code: Function | Class,
        caller: Frame | None = None,
        context: int = 0,
    ) -> None:
        self.machine, self.caller, self.context = machine, caller, context
        self.module, self.scope_key = code.module, code.key
        self.function = code if isinstance(code, Function) else None
        self.depth: int = caller.depth + 1 if caller else 0
        self.fuel = machine.fuel
        """What was left when it started."""
        self.variables: dict[str, Value] = {}
        self.cells: dict[Cell, Value] = {}
        """What it has written."""
        self.reads: dict[Cell, Value | None] = {}
        """What it has read from its callers, on which its summary depends."""
        self.modes: frozenset[str] = caller.modes if caller else frozenset()
        self.plain: frozenset[str] = frozenset()
        """The local names that no nested function can see."""
        self.scope: Object | None = None
        """Owns the cells of the other local names."""
        self.closure: Object | None = None
        self.alive = True
        self.arms = 0
        """How many undecided tests enclose the running statement."""
        self.unrolled = 0
        """How many items its loops have taken one by one."""
        self.last_split: Test | None = None
        """The latest test in this function at which the ranks went different ways."""
        self.limits = 0
        """How many of its tests have been of the least count that any rank has."""
        self.is_shared = False
        """A snapshot holds `cells` too, so that it must be copied before a write."""
        self.effects: list[Effect] = []
        self.pending: list[Pending] = []
        self.yields: list[Pending] = []
        self.made: set[Object] = set()
        self.touched: dict[Cell, None] = {}
        """The cells in which a value that is changed in place may be held."""

    @property
    def launched(self) -> Module:
        """The file whose launches and pins hold here: the script, if one is running."""
        return self.machine.script or self.module

    def evaluate(self, node: nodes.Expression) -> Value:
        return self.machine.semantics.evaluators[type(node)](self, node)

    def run(self, block: nodes.Block) -> None:
        machine = self.machine
        executors = machine.semantics.executors
        machine.fuel -= len(block)
        for statement in block:
            if not self.alive:
                return
            executors[type(statement)](self, statement)

    def attribute(self, owner: Value, name: str, site: Site, *, is_called: bool = False) -> Value:
        return self.machine.semantics.attribute(self, owner, name, site, is_called)

    def site(self, node: int) -> Site:
        return tuple.__new__(Site, (self.module.path, self.scope_key, node))

    def control(self, node: int) -> Site:
        """The site of a branch or loop that is about to run."""
        if self.machine.is_judged and self.function is not self.machine.entry:
            self.machine.controls.add((self.function, node))
        return self.site(node)

    def shape_of(self, node: N, question: Callable[[Frame, N], T]) -> T:
        """The answer to a question about syntax alone, which is worked out once."""
        shapes, key = self.machine.semantics.shapes, (id(node), question)
        if key not in shapes:
            shapes[key] = (node, question(self, node))  # While it is held, no other has its id.
        return cast("T", shapes[key][1])

    def read(self, cell: Cell) -> Value | None:
        return self.cells.get(cell) or self.inherited(cell)

    def inherited(self, cell: Cell) -> Value | None:
        """What a cell held when this function was called."""
        reads = self.reads
        if cell in reads:
            return reads[cell]
        found = reads[cell] = self.caller.read(cell) if self.caller else self.machine.base.get(cell)
        return found

    def load(self, cell: Cell) -> Value | None:
        """Read a cell whose value the code may go on to change in place."""
        self.touched[cell] = None
        return self.cells.get(cell) or self.inherited(cell)

    def held(self) -> list[Value]:
        """Its variables, and the fields that it has used."""
        return [*self.variables.values(), *filter(None, map(self.read, self.touched))]

    def write(self, cell: Cell, value: Value) -> None:
        if self.is_shared:
            self.cells, self.is_shared = self.cells.copy(), False
        self.cells[cell] = value

    def stack(self) -> Iterator[Frame]:
        """This frame and its callers, from the inside out."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.caller

    def visible_cells(self) -> Mapping[Cell, Value]:
        """All that this function and its callers have written so far."""
        layers = []
        for frame in self.stack():
            frame.is_shared = True
            layers.append(frame.cells)
        return ChainMap(*layers)

    def snapshot(self) -> State:
        self.is_shared = True
        return State(self.variables.copy(), self.cells, self.modes)

    def capture(self, action: Callable[[], object]) -> Effects:
        """Do something, and return its effects instead of emitting them."""
        outer, self.effects = self.effects, []
        action()
        effects, self.effects = tuple(self.effects), outer
        return effects

    def qualify(self, mark: int, site: Site, role: Literal["guess", "part"]) -> None:
        """Give that role to the call whose effects start at `mark`, if it communicates."""
        if is_seen_to_communicate(own := tuple(self.effects[mark:])):
            self.effects[mark:] = [Invoke(site, "", own, role)]

    def take(self) -> State | None:
        """The state, if any path gets here. `restore` must follow."""
        return State(self.variables, self.cells, self.modes) if self.alive else None

    def restore(self, state: State | None) -> None:
        self.alive = state is not None
        if state is not None:
            self.variables, self.cells, self.modes = (
                state.variables.copy(),
                state.cells,
                state.modes,
            )
            self.is_shared = True

    def new_object(self, site: Site, name: str, cls: object = None, key: str = "") -> Object:
        """One call makes another object for each `key`, as in a loop over the names of models."""
        identity = (self.context, site, name, cls, key)
        found = self.machine.objects.get(identity)
        if found is None:
            found = self.machine.objects[identity] = Object(site, name, cls)
            found.key = key
        elif found.is_touched and self.read((found, SHARDING)) is not None:
            self.write((found, SHARDING), v.PLAIN)
        self.made.add(found)
        return found

    def leave(self, kind: ExitKind, site: Site, value: Value = v.NONE) -> None:
        self.effects.append(Exit(kind, site))
        if kind not in ("raise", "exit"):
            self.pending.append(Pending(kind, Test(site, outcome=True), self.snapshot(), value))
        self.alive = False

    def may_raise(self, exceptions: frozenset[str], variation: Variation, site: Site) -> None:
        self.pending.append(Pending("raise", Test(site, variation), exceptions=exceptions))

    def note(self, kind: str, site: Site, description: str) -> None:
        self.machine.notes.add(Note(kind, site, description))
        is_home = self.module is self.machine.home  # Every logger asks for the rank.
        self.machine.has_ranks |= kind == "collective" or (kind == "rank-source" and is_home)
