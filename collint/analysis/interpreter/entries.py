"""Starts interpretation: at each module, then at each function that nothing has called."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence

from collint.analysis.domain import facets as f
from collint.analysis.domain.values import NONE, OPAQUE, Value
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.context import Context, Summary
from collint.analysis.interpreter.engine import Engine
from collint.analysis.interpreter.frame import Frame
from collint.analysis.interpreter.functions import call_function
from collint.analysis.interpreter.splits import close_function
from collint.analysis.program import members
from collint.analysis.program.signatures import traits
from collint.analysis.program.symbols import Class, Closure, Function, Module
from collint.frontend import ir

WRAPPED = "<wrapped>"
"""The field of a generic instance that holds any instance as it is after being wrapped."""
_MAX_HEIRS = 6
# With no caller in sight, an optional process group is taken to be the default one.
_GROUP_PARAMETERS = ("group", "process_group", "pg")


class Entry(Context):
    """The unknown caller of a function."""

    __slots__ = ("cls",)

    def __init__(self, closure: Closure, cls: Class | None) -> None:
        super().__init__(closure, (), 0)
        self.cls = cls


def explore(engine: Engine, modules: Sequence[Module], advance: Callable[[], None]) -> None:
    for module in modules:
        engine.top_level(module)
    engine.settle()
    started: set[Class] = set()
    called: set[Function] = set()
    for function in _callers_first(modules):
        advance()
        if function.reached and not _is_hook(engine, function):
            called.add(function)
            continue
        for closure, cls in _ways_to_call(engine, function):
            if cls is not None and not cls.constructed and cls not in started:
                started.add(cls)
                _construct(engine, cls, function)
            _enter(engine, closure, cls)
    for function in [function for function in engine.escaped if function in called]:
        _enter(engine, function.closure(), None)
    engine.settle()


def _callers_first(modules: Sequence[Module]) -> Iterator[Function]:
    """Put off a function while one that mentions its name is still to come."""
    functions = [function for module in modules for function in module.functions[1:]]
    by_name: dict[str, list[Function]] = {}
    for function in functions:
        by_name.setdefault(_called_as(function), []).append(function)
    mentions = {
        fn: sorted(by_name.keys() & fn.code.mentions - {_called_as(fn)}) for fn in functions
    }
    waiting = Counter(name for names in mentions.values() for name in names)
    ready = deque(function for function in functions if not waiting[_called_as(function)])
    done: set[Function] = set()
    rest = iter(sorted(functions, key=lambda function: waiting[_called_as(function)]))
    while len(done) < len(functions):
        function = ready.popleft() if ready else next(rest)
        if function in done:
            continue
        if function.code.parent > 0 and function.parent not in done:
            ready.extendleft((function, function.parent))
            continue
        done.add(function)
        yield function
        for name in mentions[function]:
            waiting[name] -= 1
            if not waiting[name]:
                ready += by_name[name]


def _called_as(function: Function) -> str:
    owner, name = function.owner, function.code.name
    return owner.code.name if owner is not None and name[:2] == "__" else name


def _is_hook(engine: Engine, function: Function) -> bool:
    owner = function.owner
    return owner is not None and bool(members.hook(engine.project, owner, function.code.name))


def _ways_to_call(engine: Engine, function: Function) -> Iterator[tuple[Closure, Class | None]]:
    owner = function.owner
    if owner is None:
        if function.code.parent == 0:
            yield function.closure(), None
        else:
            yield from ((closure, None) for closure in list(function.closures.values())[-2:])
        return
    closure = function.closure(owner.scope)
    yield closure, owner
    if function.code.name[:2] != "__":
        heirs = members.descendants(owner)[:_MAX_HEIRS]
        for heir in heirs:
            if members.member(engine.project, heir, function.code.name) is function:
                yield closure, heir


def _construct(engine: Engine, cls: Class, upcoming: Function) -> None:
    for name in ("__init__", "__post_init__"):
        found = members.member(engine.project, cls, name)
        if isinstance(found, Function) and found is not upcoming:
            _enter(engine, found.closure(found.owner and found.owner.scope), cls)


def _enter(engine: Engine, closure: Closure, cls: Class | None) -> None:
    entry = Entry(closure, cls)
    engine.entries.append(entry)
    engine.refresh(entry)


def interpret_entry(engine: Engine, entry: Entry) -> Summary:
    """Call the function with unknown arguments, or with those that its framework passes."""
    function, cls = entry.closure.function, entry.cls
    frame = Frame(engine, entry, function.module.functions[0])
    call = Call.at(frame, function.code.line, function.code.name)
    call.more_args = call.more_keywords = OPAQUE
    known = traits(engine.project, function)
    if cls is not None and not known.is_static:
        receiver = cls.value if known.is_classmethod else _receiver(frame, cls)
        hook = members.hook(engine.project, cls, function.code.name)
        call.args = [receiver]
        if hook is not None:
            call.receiver = receiver
            call.args += engine.semantics.apply(call, hook).items or ()
        positional = sum(kind == ir.POSITIONAL for _, kind, _, _ in function.code.parameters)
        call.args = call.args[: max(positional, 1)]
        call.nodes = [None] * len(call.args)
    for name, _, default, _ in function.code.parameters[len(call.args) :]:
        if default == (ir.CONST, None) and name in _GROUP_PARAMETERS:
            call.keywords[name] = NONE
    call_function(call, entry.closure)
    frame.function = function
    close_function(frame)
    entry.callees, entry.divergences = frame.callees, frame.divergences
    entry.inventory = frame.inventory
    return Summary(None, {}, (), 0, 0, 0, {})


def _receiver(frame: Frame, cls: Class) -> Value:
    value = cls.generic.value
    if value.flags & f.MODULE and (wrapped := frame.engine.heap.read(cls, WRAPPED, frame.context)):
        value = value.plus(wrapped.flags & f.WRAPPING & ~f.DDP)
        value.how = wrapped.how
    return value
