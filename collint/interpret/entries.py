"""Runs entry points: a module's top level, and functions whose callers are out of sight."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from collint.domain import values as v
from collint.domain import variation
from collint.domain.budgets import MAX_CALLBACKS, MAX_STATEMENTS, MAX_STATEMENTS_TO_REPEAT
from collint.domain.effects import Effects
from collint.domain.join import join
from collint.domain.objects import Object
from collint.domain.outlines import differs
from collint.domain.values import Value
from collint.frontend import nodes
from collint.index.layout import is_test_file
from collint.index.symbols import Class, External, Function
from collint.interpret import names
from collint.interpret.calls import Call
from collint.interpret.decorators import PROPERTIES
from collint.interpret.frame import SHARDING, Cell, Frame, Machine
from collint.interpret.instances import entry_call, run_constructor
from collint.interpret.iteration import iterable
from collint.interpret.managers import inside
from collint.interpret.model_guesses import with_sharded_encoder
from collint.interpret.references import Closure, Managed, Manager, Partial
from collint.interpret.refusals import refused


class Run(NamedTuple):
    """What one entry point does."""

    function: Function
    effects: Effects
    result: Value = v.NONE


def _start(machine: Machine, code: Function, *key: object) -> Frame:
    machine.fuel, machine.reserve, machine.entry = MAX_STATEMENTS, 0, code
    return Frame(machine, code, context=machine.context("entry", code, *key))


def run_top_level(machine: Machine, top: Function) -> list[Run]:
    frame = _start(machine, top)
    machine.script = top.module
    frame.run(top.code.body)
    machine.excluded.update(refused(tuple(frame.effects)))
    runs = [Run(top, tuple(frame.effects)), *_callbacks(machine)]
    machine.script = None
    return runs


def run_function(machine: Machine, function: Function) -> list[Run]:
    frame = _start(machine, function)
    result = entry_call(frame, function).run(names.of_symbol(frame, function, function.site))
    return [_finished(frame, function, result), *_callbacks(machine)]


def _finished(frame: Frame, function: Function, result: Value) -> Run:
    """Use what an entry point returns, as its caller would."""
    if any(isinstance(ref, Manager) for ref in result.refs):
        inside(frame, result, function.site, lambda _: None)
    elif any(isinstance(ref, Closure) for ref in result.refs):
        frame.machine.callbacks.append((result, frame.visible_cells()))
    frame.effects += result.pull
    return Run(function, tuple(frame.effects), result)


def _callbacks(machine: Machine) -> Iterator[Run]:
    """Run the functions that were handed to code which cannot be followed, if nothing else has."""
    done: set[Function] = set()
    while machine.callbacks and len(done) < MAX_CALLBACKS:
        callee, cells = machine.callbacks.pop(0)
        function, skip = _target(callee)
        if function is None or function in machine.reached or function in done:
            continue
        if is_test_file(machine.home.path) and not is_test_file(function.module.path):
            continue  # The sources are judged without their tests.
        if function.owner is not None and not skip and "staticmethod" not in function.decorators:
            continue  # A decorator has looked at a method, which is run on an instance instead.
        done.add(function)
        frame = _start(machine, function)
        frame.cells = dict(cells)
        yield _finished(frame, function, entry_call(frame, function, skip=skip).run(callee))
    machine.callbacks.clear()


def _target(callee: Value) -> tuple[Function | None, int]:
    """The function behind a callable, and how many of its parameters are bound already."""
    for ref in callee.refs:
        if isinstance(ref, Closure):
            return ref.function, ref.receiver is not None
        if isinstance(ref, Partial | Managed):
            function, skip = _target(ref.callee)
            if isinstance(ref, Partial) and function is not None:
                named = [p.name for p in function.code.parameters if p.name in dict(ref.keywords)]
                return function, len(function.code.parameters) if named else skip + len(
                    ref.arguments
                )
            return function, skip
    return None, 0


def run_methods(machine: Machine, cls: Class, methods: Sequence[Function]) -> list[Run]:
    """Call methods of one object in no known order, so that each sees what the others store."""
    obj, earlier = Object(cls.site, "self", cls), set(machine.reached)
    runs = []
    if (initialiser := machine.program.method(cls, "__init__")) is not None:
        frame = _start(machine, initialiser, cls)
        machine.prepared.add(obj)
        machine.initialising.add(obj)
        run_constructor(frame, obj, initialiser)
        machine.initialising.remove(obj)
        machine.base.update(frame.cells)
        runs.append(Run(initialiser, tuple(frame.effects)))
    stored: dict[Cell, Value] = {}
    first = []
    for method in methods:
        if method is not initialiser and (method in earlier or method not in machine.reached):
            frame, run = _run_method(machine, obj, method, stored)
            is_cheap = MAX_STATEMENTS - machine.fuel < MAX_STATEMENTS_TO_REPEAT
            after = _with_stores(stored, frame)
            first.append((method, frame, run, stored, stored if is_cheap else after))
            stored = after
    for method, frame, run, given, seen in first:
        read = [cell for cell in stored if cell in frame.reads or cell in frame.touched]
        is_stale = any(cell not in seen or differs(seen[cell], stored[cell]) for cell in read)
        is_lazy = any(stored[c].refs and c in frame.cells and c not in given for c in read)
        if not is_stale or is_lazy:  # What makes a field on first use does so in the first run.
            runs.append(run)
        if is_stale:
            runs.append(_run_method(machine, obj, method, stored)[1])
    return [*runs, *_callbacks(machine)]


def _with_stores(earlier: dict[Cell, Value], frame: Frame) -> dict[Cell, Value]:
    """The fields that a call leaves for the next, where that can matter."""
    stored = dict(earlier)
    for cell, value in frame.cells.items():
        if value is earlier.get(cell):
            continue
        if cell[1] == SHARDING and frame.function and frame.function.name == "forward":
            continue
        start = frame.machine.base.get(cell)
        is_setting = type(cell[0]) is Object and isinstance(cell[0].cls, str) and cell[0].is_built
        is_new = (value.sharding or (is_setting and cell[0] in frame.made)) or (
            value.refs and not value.literals and (start is None or start.literals)
        )
        if is_new or v.contents(value).varies or value.extent.order.varies:
            known = stored.get(cell) or (None if is_new else start)
            stored[cell] = join(known, value) if known else value
    return stored


def _run_method(
    machine: Machine, obj: Object, method: Function, cells: dict[Cell, Value]
) -> tuple[Frame, Run]:
    frame, receiver = _start(machine, method, obj), v.reference(obj)
    frame.cells, site = dict(cells), method.site
    result = v.NONE
    # Only `forward` is sure to be called on an instance that the project trains.
    if (
        method.name == "forward"
        and isinstance(obj.cls, Class)
        and (fact := machine.exports.get(obj.cls, SHARDING))
    ):
        obj.touch()
        frame.cells[obj, SHARDING] = fact
    elif method.name == "forward":
        receiver = receiver._replace(sharding=with_sharded_encoder(frame, method))
    if method.name in ("__enter__", "__exit__"):
        inside(frame, receiver, site, lambda _: None)
    elif method.name in ("__iter__", "__next__"):
        result = iterable(frame, receiver, site)
    else:
        callee = frame.attribute(receiver, method.name, site, is_called=True)
        if PROPERTIES.isdisjoint(method.decorators):
            result = _call_method(frame, obj, method, callee)
    return frame, _finished(frame, method, result)


def _call_method(frame: Frame, obj: Object, method: Function, callee: Value) -> Value:
    program = frame.machine.program
    assert isinstance(obj.cls, Class)
    call = entry_call(frame, method, skip="staticmethod" not in method.decorators)
    specs = (program.specs.member(section, method.name) for section in program.sections(obj.cls))
    spec = next((each for each in specs if each and (each.hook or each.driver)), None)
    if spec is None:
        for word in _words_of_decorators(frame, obj.cls):
            call.args = [hook_argument(call, word, each) for each in call.args]
        return call.run(callee)
    for index, (word, value) in enumerate(zip(spec.hook, call.args, strict=False)):
        call.args[index] = hook_argument(call, word, value)
    if not spec.driver:
        return call.run(callee)
    driver = call.with_args((callee, *call.args))
    driver.spec, driver.receiver = spec, v.reference(obj)
    return frame.machine.semantics.handlers[spec.driver](driver)


def _words_of_decorators(frame: Frame, cls: Class) -> Iterator[str]:
    """The `hook` of a class decorator describes every argument of the class's methods."""
    for node in cls.code.decorators:
        named = node.function if isinstance(node, nodes.Call) else node
        symbol = frame.machine.program.static(cls.module, named)
        if isinstance(symbol, External) and symbol.spec is not None:
            yield from symbol.spec.hook


def hook_argument(call: Call, word: str, unknown: Value) -> Value:
    """What a framework passes to a hook, by the word that the spec's `hook` has for it."""
    if word in ("batch", "samples"):
        local = variation.source("data", call.site, f"{call.name} gets this rank's own batch")
        return Value(local, notes=frozenset({"raw"} if word == "samples" else ()))
    if word in call.frame.machine.semantics.handlers:
        return call.frame.machine.semantics.handlers[word](call.with_args([unknown]))
    if word in call.frame.machine.program.specs.sections:
        return v.reference(call.frame.new_object(call.site, word.rpartition(".")[2], word))
    return unknown
