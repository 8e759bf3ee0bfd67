"""The simple statements, `if`, and the table of all statements."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from collint.domain import constants
from collint.domain import values as v
from collint.domain.effects import Choice
from collint.domain.guards import is_consistent
from collint.domain.merging import Test
from collint.domain.values import Value
from collint.domain.variation import SYNCED, UNKNOWN
from collint.frontend import nodes as n
from collint.frontend.names import access_path, ends_in, first_name, has_call, mentioned
from collint.index.symbols import Class, Function, Variable
from collint.interpret import assertions, errors, first_use, loop_statements, names, stream_counters
from collint.interpret.aliases import mutate
from collint.interpret.arithmetic import binary
from collint.interpret.assignments import assign
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.decorators import decorated
from collint.interpret.expressions import evaluate_call, held
from collint.interpret.file_races import with_race
from collint.interpret.frame import Frame
from collint.interpret.handovers import with_readers
from collint.interpret.iteration import consume
from collint.interpret.managers import run_with
from collint.interpret.narrowing import already_so
from collint.interpret.outside import guessed, is_opaque, typed
from collint.interpret.references import Closure
from collint.interpret.refusals import reopened
from collint.interpret.special_methods import OPERATORS, special
from collint.interpret.truth import test_of


def _evaluate(frame: Frame, node: n.Evaluate) -> None:
    if type(node.value) is n.Call:
        evaluate_call(frame, node.value, is_statement=True)
    else:
        frame.evaluate(node.value)


def _assign(frame: Frame, node: n.Assign) -> None:
    site, mark = frame.site(node.at), len(frame.effects)
    value = held(frame, node.value)
    value = _counted(frame, node.targets[0], node.value, value)
    if _drops_a_result(node):
        frame.qualify(mark, site, "part")
    if node.annotation is not None:
        value = typed(frame, value, node.annotation, frame.module, site)
    for target in node.targets:
        is_named = isinstance(target, n.Name | n.Attribute) and isinstance(node.value, n.Call)
        if is_named and is_opaque(value) and isinstance(target, n.Name | n.Attribute):
            value = guessed(frame, value, target.name, site)
        assign(frame, target, value, site)


def _counted(frame: Frame, target: n.Expression, source: n.Expression, value: Value) -> Value:
    """`x = x + 1` counts as `x += 1` does, also as one of several assignments."""
    if type(source) is n.Display and type(target) is n.Display and value.items:
        if not len(target.elements) == len(source.elements) == len(value.items):
            return value
        parts = map(partial(_counted, frame), target.elements, source.elements, value.items)
        return value._replace(items=tuple(parts))
    if value.kind != v.NUMBER or type(source) is not n.Binary or source.operator not in ("+", "-"):
        return value
    path = access_path(target)
    if not path or path not in (access_path(source.left), access_path(source.right)):
        return value
    additions = frame.evaluate(target).extent.additions + 1
    return value._replace(extent=value.extent._replace(additions=additions))


def _drops_a_result(node: n.Assign) -> bool:
    target = node.targets[0]
    return isinstance(target, n.Display) and n.Name("_") in target.elements


def _augment(frame: Frame, node: n.Augment) -> None:
    site = frame.site(node.at)
    old, operand = frame.evaluate(node.target), frame.evaluate(node.value)
    name = OPERATORS.get(node.operator, "")
    if (result := special(frame, old, (f"i{name}", name), site, operand)) is not None:
        assign(frame, node.target, result, site)
        return
    if old.kind == v.LIST:
        operand = consume(frame, operand, site)
    new = binary(node.operator, old, operand, site)
    if new.kind < v.TUPLE:
        is_fixed = node.operator not in ("+", "-") or operand.constant is constants.OTHER
        shape = old.extent if old.kind == v.TENSOR else new.extent  # In place, it cannot change.
        extent = shape._replace(additions=old.extent.additions + 1)
        sample = new.sample if is_fixed or isinstance(new.sample, tuple) else None
        new = new._replace(literals=constants.ANYTHING, sample=sample, extent=extent)
        stream_counters.note_addition(frame, node)
    if old.kind in (v.LIST, v.SET, v.DICT, v.TENSOR):
        mutate(frame, old, new)
    assign(frame, node.target, new, site)


def _return(frame: Frame, node: n.Return) -> None:
    value = v.NONE if node.value is None else frame.evaluate(node.value)
    if frame.alive:
        frame.leave("return", frame.site(node.at), value)


def _jump(frame: Frame, node: n.Jump) -> None:
    frame.leave(node.kind, frame.site(node.at))


def _if(frame: Frame, node: n.If) -> None:
    site, mark = frame.control(node.at), len(frame.effects)
    test = test_of(frame, node.test, site)
    if test.variation.varies and len(frame.effects) == mark and _yields_to_elif(frame, node, test):
        _if(frame, frame.shape_of(node, _elif_first))
        return
    taken = node.body if test.outcome else node.orelse
    if test.outcome is not None and not frame.arms and ends_in(taken, n.Raise):
        test = reopened(test)

    is_lazy = leaves = False

    def arm(block: n.Block, *, holds: bool) -> None:
        nonlocal is_lazy, leaves
        assertions.enter_arm(frame, node, test, holds=holds, is_only_way=leaves)
        may_set_up = holds and test.variation.cause != "rank"
        unset = first_use.unset_fields(frame, node) if may_set_up else None
        frame.run(block)
        leaves |= holds and not frame.alive
        if unset:
            is_lazy = first_use.has_set_any(frame, unset)

    def describe(choice: Choice) -> Choice:
        if is_lazy or first_use.is_spelt_so(frame, node, test):
            return choice._replace(role="cache")
        if test.variation.level < UNKNOWN and not test.variation.traits & SYNCED:
            return with_race(frame, node, choice)
        return choice._replace(names=mentioned(node.test))

    branch(
        frame,
        with_readers(frame, node, test),
        lambda: arm(node.body, holds=True),
        lambda: arm(node.orelse or frame.shape_of(node, already_so), holds=False),
        describe,
    )


def _yields_to_elif(frame: Frame, node: n.If, test: Test) -> bool:
    """Whether an option in the test rules out its `elif`, which all ranks then take or none.

    As in `if rank == 0 and not resumes: ... elif resumes: ...`.
    """
    match node.orelse:
        case (n.If(test=later, at=at),) if test.condition.if_true and not has_call(later):
            other = test_of(frame, later, frame.site(at))
            both = test.condition.if_true | other.condition.if_true
            return other.variation.level < UNKNOWN and not is_consistent(both)
    return False


def _elif_first(frame: Frame, node: n.If) -> n.If:
    later = cast("n.If", node.orelse[0])
    return later._replace(orelse=(node._replace(orelse=later.orelse),))


def _define(frame: Frame, node: n.Define) -> None:
    machine, module = frame.machine, frame.module
    symbol, scope = module.defined(node), frame.scope or frame.closure
    is_top = frame.scope_key == n.TOP_LEVEL
    if is_top and module.tree.bindings.get(node.name) is not None:
        # The name resolves without running the module. Only a registry needs the decorators now.
        if not node.is_class and not module.tree.outlines[node.key].decorators:
            return
        homes = (
            machine.program.lookup(module, first_name(each)) for each in symbol.code.decorators
        )
        is_registered = any(isinstance(each, Variable | Function | Class) for each in homes)
        if not is_registered and _subclass_hook(frame, symbol) is None:
            return
    if isinstance(symbol, Class):
        machine.class_scopes[symbol] = scope
    value = v.reference(symbol if isinstance(symbol, Class) or is_top else Closure(symbol, scope))
    machine.is_registering, outer = isinstance(symbol, Class), machine.is_registering
    if (hook := _subclass_hook(frame, symbol)) is not None:
        Call(frame, symbol.site, hook.name, [value]).run(v.reference(hook))
    result = decorated(frame, symbol, value)
    machine.is_registering = outer
    names.store(frame, node.name, value if isinstance(symbol, Class) else result)


def _subclass_hook(frame: Frame, symbol: Function | Class) -> Function | None:
    bases = frame.machine.program.lineage(symbol)[1:] if isinstance(symbol, Class) else ()
    hooks = (base.methods.get("__init_subclass__") for base in bases if isinstance(base, Class))
    return next(filter(None, hooks), None)


def _import(frame: Frame, node: n.Import) -> None:
    symbol = frame.machine.program.imported(frame.module, node)
    names.store(frame, node.name, names.of_symbol(frame, symbol, frame.site(0)))


EXECUTORS: dict[type, Callable[[Frame, Any], None]] = {
    n.Evaluate: _evaluate,
    n.Assign: _assign,
    n.Augment: _augment,
    n.Return: _return,
    n.Raise: errors.run_raise,
    n.Assert: assertions.run_assert,
    n.Jump: _jump,
    n.If: _if,
    n.While: loop_statements.run_while,
    n.For: loop_statements.run_for,
    n.With: run_with,
    n.Try: errors.run_try,
    n.Define: _define,
    n.Import: _import,
    n.Collect: loop_statements.run_collect,
}
