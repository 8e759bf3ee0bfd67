"""Reads and binds local, captured and global names."""

from __future__ import annotations

from functools import partial

from collint.analysis.domain import facets as f
from collint.analysis.domain.values import OPAQUE, Value, Why
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.frame import Frame, Stored
from collint.analysis.program.models import Model
from collint.analysis.program.project import Symbol, Variable
from collint.analysis.program.symbols import External, Function
from collint.frontend import ir


def load(frame: Frame, name: str) -> Value:
    value = frame.env.get(name)
    if value is not None:
        return value
    owner = _owner(frame, name)
    if owner is not frame.module:
        return frame.engine.heap.read(owner, name, frame.context) or OPAQUE
    value = frame.module.values.get(name)
    if value is not None:
        return value
    project = frame.engine.project
    symbol = project.lookup(frame.module, name) or project.external(f"builtins.{name}")
    value = value_of(frame, symbol, frame.function.code.line)
    if len(value.refs) == 1 and not isinstance(symbol, Variable):
        frame.module.values[name] = value
    return value


def value_of(frame: Frame, symbol: Symbol, line: int) -> Value:
    if isinstance(symbol, Variable):
        frame.engine.top_level(symbol.module)
        value = frame.engine.heap.read(symbol.module, symbol.name, frame.context) or OPAQUE
        # A script's `devices = 1` is a setting that its users edit. `DEVICES = 1` is a constant.
        is_setting = value.flags & f.NUMBER and not symbol.name.isupper()
        return value.without_const() if is_setting else value
    if isinstance(symbol, Function):
        owner = symbol.owner
        return symbol.closure(owner and owner.scope).value
    if isinstance(symbol, External) and symbol.model and symbol.model.attribute:
        name = symbol.name.rpartition(".")[2]
        return frame.engine.semantics.apply(Call.at(frame, line, name), symbol.model)
    return symbol.value


def _owner(frame: Frame, name: str) -> object:
    """The context or module whose cell holds a name."""
    if frame.function.code.parent < 0:
        return frame.module
    scope = frame.context
    while scope is not None:
        if name in scope.closure.function.code.local_names:
            return scope
        scope = scope.closure.scope
    return frame.module


def store(frame: Frame, name: str, value: Value) -> None:
    """Bind a name. One that other functions can see is written through to the heap."""
    code = frame.function.code
    if frame.function.declared and name in frame.function.declared:
        value = declared(frame, frame.function.declared[name], value, code.line)
    if name in code.local_names and name not in code.captured:
        frame.env[name] = value
        return
    if name[0] in "<&":
        frame.env[name] = value
        return
    owner = _owner(frame, name)
    if owner is frame.module:
        binding = frame.module.tree.bindings.get(name)
        if binding is None:
            _store_imported(frame, name, value)
            return
        if binding[0] != ir.BOUND_BY_ASSIGNMENT:
            if code.parent >= 0:
                _store_imported(frame, name, value)
            return
    heap = frame.engine.heap
    if name not in code.local_names:
        frame.writes |= heap.bit(name)
        value = signalled(frame, value)
    if name not in frame.stored:
        before = None if name in code.local_names else heap.cell(owner, name).value
        frame.stored[name] = Stored(heap.bit(name), before, partial(heap.write, owner, name))
    heap.write(owner, name, value)
    if name not in code.shared:
        frame.env[name] = value


def _store_imported(frame: Frame, name: str, value: Value) -> None:
    """A change in place to an object that is a global of another module."""
    symbol = frame.engine.project.lookup(frame.module, name)
    if isinstance(symbol, Variable):
        frame.engine.heap.write(symbol.module, symbol.name, signalled(frame, value))
    elif symbol is None:
        frame.env[name] = value  # A comprehension's variable.


def signalled(frame: Frame, value: Value) -> Value:
    """What a signal handler stores differs by rank, because signals arrive at different times."""
    if not frame.has(f.IN_SIGNAL):
        return value
    why = Why(frame.path, frame.function.code.line, "set by this handler when a signal arrives")
    if value.elem is not None or value.entries or value.items:
        return value.plus(f.CLOCK | (f.LENGTH if value.flags & f.LIST else 0), why)
    return value.plus(f.CLOCK | f.SCALAR, why)


def declared(frame: Frame, model: Model, value: Value, line: int) -> Value:
    """A value with what the user has declared about it."""
    call = Call.at(frame, line, model.name.rpartition(".")[2])
    call.receiver = value
    return frame.engine.semantics.apply(call, model)


def forget(frame: Frame, writes: int) -> None:
    """Drop the mirrored values that a callee may have changed."""
    for name, stored in frame.stored.items():
        if stored.bit & writes:
            frame.env.pop(name, None)
