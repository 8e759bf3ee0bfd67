"""The state of one run through one function."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from collint.analysis.domain import facets as f
from collint.analysis.domain.divergence import Divergence, Item
from collint.analysis.domain.effects import UNSEEN, Op
from collint.analysis.domain.values import Value, Why
from collint.analysis.interpreter.context import Context, Failure
from collint.analysis.interpreter.engine import MAX_STEPS, Engine, OutOfBudget
from collint.analysis.program.facts import Premise, compatible, facts_of
from collint.analysis.program.launch import Launch
from collint.analysis.program.symbols import Function, Module
from collint.frontend.ir import NAME, Block, Node

if TYPE_CHECKING:
    from collint.analysis.interpreter.splits import LoopState, Split

Env = dict[str, Value]
YIELDED = "<yield>"
"""The variable that collects a generator's items as if in a list."""


class Exit(NamedTuple):
    """The state in which a `break`, `continue` or `return` is reached."""

    env: Env
    split: Split | None
    """The varying test that leads to it."""
    value: Value | None = None


class Stored(NamedTuple):
    """A variable in `Frame.env` that mirrors cells of the heap."""

    bit: int
    before: Value | None
    write: Callable[[Value], None]


class Frame:
    """Besides variables, `env` holds "x.field" for a field, and "&x" for a changed argument."""

    __slots__ = (
        *("alive", "callees", "context", "control", "divergences", "engine", "env", "exits"),
        *("expressions", "failures", "function", "inventory", "loops", "mode", "module", "ops"),
        *("origins", "path", "premises", "returns", "senses", "splits", "statements", "steps"),
        *("raised", "stored", "writes", "yielded"),
    )

    def __init__(self, engine: Engine, context: Context, function: Function) -> None:
        self.engine, self.context, self.function = engine, context, function
        self.module: Module = function.module
        self.path = function.module.path
        self.expressions = engine.semantics.expressions
        self.statements = engine.semantics.statements
        self.env: Env = {}
        self.alive = True
        self.mode, self.senses, self.writes, self.steps = context.mode, 0, 0, 0
        self.ops: list[Op] = []
        self.premises: tuple[Premise, ...] = ()
        """The uniform tests that hold here."""
        self.control: Split | None = None
        """The innermost varying test that this point is inside."""
        self.splits: list[Split] = []
        self.loops: list[LoopState] = []
        self.exits: list[int] = []
        self.returns: list[Exit] = []
        self.yielded: Value | None = None
        self.origins: dict[str, Node] = {}
        """For each variable that is another name for something, what that is."""
        self.stored: dict[str, Stored] = {}
        self.failures: dict[str, Failure] = {}
        self.raised = ""
        """The exception that the latest `raise` names."""
        self.callees: dict[Context, bool] = {}
        self.divergences: list[Divergence] = []
        self.inventory: list[Item] = []

    def elsewhere(self, module: Module) -> Frame:
        """A frame for a default, a decorator or a class attribute, which belong to a module."""
        other = Frame(self.engine, self.context, module.functions[0])
        other.callees, other.mode = self.callees, 0
        return other

    @property
    def launch(self) -> Launch:
        """Any launch config may run a package's code, but only a nearby one runs a script."""
        return self.engine.launch if self.module.is_packaged else self.engine.launch.near(self.path)

    def eval(self, node: Node) -> Value:
        kind = node[0]
        if kind == NAME and (value := self.env.get(node[1])) is not None:
            return value
        return self.expressions[kind](self, node)

    def run(self, block: Block) -> None:
        self.steps += len(block)
        if self.steps > MAX_STEPS:
            raise OutOfBudget
        statements = self.statements
        for node in block:
            if not self.alive:
                return
            statements[node[0]](self, node)

    def has(self, modes: int) -> int:
        """Test a mode. From here on the context is only reused where that mode is the same."""
        self.senses |= modes
        return self.mode & modes

    def why(self, line: int, note: str, previous: Why | None = None) -> Why:
        return previous.then(self.path, line, note) if previous else Why(self.path, line, note)

    def emit(self, op: Op) -> None:
        """Issue a collective, unless the tests on the way here rule it out."""
        if op is UNSEEN:
            if not self.ops or self.ops[-1] is not UNSEEN:
                self.ops.append(op)
            return
        if self.premises:
            facts = facts_of(self.premises)
            if not compatible(op, facts):
                return
            op = op._replace(facts=op.facts | facts)
        self.ops.append(op)

    def may_fail(
        self, mishap: str, line: int, note: str, previous: Why | None, *, is_end: bool = False
    ) -> None:
        if mishap not in self.failures:
            self.failures[mishap] = Failure(self.why(line, note, previous), len(self.ops), is_end)

    def note(self, kind: str, line: int, description: str) -> None:
        self.inventory.append(Item(kind, self.path, line, description))

    @property
    def is_guarded(self) -> bool:
        """Whether some ranks may not get here."""
        if self.control is not None or self.mode & ~self.context.mode & f.ALONE:
            return True
        return any(split.open for split in self.splits) or any(x.uneven for x in self.loops)
