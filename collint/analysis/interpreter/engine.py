"""Memoises contexts and interprets them again until nothing changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import TYPE_CHECKING

from collint.analysis.domain.outlines import TIERS
from collint.analysis.domain.values import OPAQUE, Value
from collint.analysis.interpreter.context import Context, Summary
from collint.analysis.interpreter.heap import Heap
from collint.analysis.program.launch import Launch
from collint.analysis.program.models import Model
from collint.analysis.program.project import Project
from collint.analysis.program.symbols import Closure, Function, Module
from collint.frontend.ir import Node

if TYPE_CHECKING:
    from collint.analysis.interpreter.call import Call
    from collint.analysis.interpreter.frame import Frame

MAX_RUNS = 12
MAX_STEPS = 40_000
"""Statements in one run of one function, not counting its callees."""


class OutOfBudget(Exception):
    pass


@dataclass(frozen=True)
class Semantics:
    """The mutually recursive parts of the interpreter. They call each other through this."""

    expressions: Sequence[Callable[[Frame, Node], Value]]
    statements: Sequence[Callable[[Frame, Node], None]]
    interpret: Callable[[Engine, Context], Summary]
    invoke: Callable[[Call, Value], Value]
    apply: Callable[[Call, Model], Value]


class Engine:
    def __init__(
        self, project: Project, launch: Launch, semantics: Semantics, on_run: Callable[[], None]
    ) -> None:
        self.project, self.library, self.launch = project, project.library, launch
        self.semantics, self._on_run = semantics, on_run
        self.heap = Heap(self._requeue)
        self.entries: list[Context] = []
        self.unfinished: set[Function] = set()
        self.faults: dict[Function, str] = {}
        """The functions on which collint's own code failed, and how."""
        self.escaped: dict[Function, None] = {}
        self._queue: list[tuple[int, int, Context]] = []
        self._tickets = count()
        self._top_levels: dict[Module, Context] = {}

    def top_level(self, module: Module) -> Context:
        """The context of a module's own statements, interpreted at least once."""
        context = self._top_levels.get(module)
        if context is None:
            context = self._top_levels[module] = Context(module.functions[0].closure(), (), 0)
            self.entries.append(context)
            self.refresh(context)
        return context

    def context(self, closure: Closure, arguments: Sequence[Value], mode: int) -> Context:
        """An up-to-date context for a call."""
        contexts = closure.contexts
        for coarsen, limit in TIERS:
            described = tuple([coarsen(argument) for argument in arguments])
            key = tuple([argument.key for argument in described])
            known = contexts.get(key)
            if known is not None or len(contexts) < limit or _is_decoration(described):
                break
        else:
            self.unfinished.add(closure.function)
            described = tuple([OPAQUE for _ in arguments])
            key = ()
            known = contexts.get(key)
        if known is None:
            known = contexts[key] = []
        for context in known:
            if context.dirty:
                self.refresh(context)
            if context.summary is None or not (context.mode ^ mode) & context.summary.senses:
                return context  # type: ignore[no-any-return]
        context = Context(closure, described, mode)
        known.append(context)
        self.refresh(context)
        return context

    def refresh(self, context: Context) -> None:
        if not context.dirty or context.running:
            return
        self._on_run()
        context.dirty, context.running = False, True
        context.runs += 1
        context.closure.function.reached = True
        old = context.summary
        try:
            new = context.summary = self.semantics.interpret(self, context)
        finally:
            context.running = False
        if context.dirty:
            self._enqueue(context)
        if old is not None and old.gist() != new.gist():
            for caller in context.callers:
                self._requeue(caller)

    def _requeue(self, context: Context) -> None:
        if context.dirty:
            return
        if context.runs >= MAX_RUNS:
            self.unfinished.add(context.closure.function)
            return
        context.dirty = True
        self._enqueue(context)

    def _enqueue(self, context: Context) -> None:
        """Small functions go first, so that a large one is run again once for many changes."""
        heappush(self._queue, (context.cost, next(self._tickets), context))

    def settle(self) -> None:
        while self._queue:
            context = heappop(self._queue)[2]
            if context.dirty and _is_in_use(context, set()):
                self.refresh(context)


def _is_in_use(context: Context, seen: set[Context]) -> bool:
    """One that its callers have replaced stays dirty until somebody calls it again."""
    seen.add(context)
    return not context.callers or any(
        context in caller.callees and caller not in seen and _is_in_use(caller, seen)
        for caller in context.callers
    )


def _is_decoration(arguments: Sequence[Value]) -> bool:
    """A decorator needs a context for each function, however many there are."""
    refs = arguments[0].refs if len(arguments) == 1 else ()
    return len(refs) == 1 and isinstance(refs[0], Closure) and refs[0].undecorated is refs[0]
