"""The statements that are neither loops nor error handling."""

from __future__ import annotations

from collint.analysis.domain import containers
from collint.analysis.domain import facets as f
from collint.analysis.domain.values import NO_CONST, NONE, OPAQUE, Value, join
from collint.analysis.interpreter import splits, switches
from collint.analysis.interpreter.context import Context
from collint.analysis.interpreter.frame import Exit, Frame
from collint.analysis.interpreter.logic import evaluate_test, unwraps
from collint.analysis.interpreter.operators import binary, repeats_its_start
from collint.analysis.interpreter.paths import fork, insist
from collint.analysis.interpreter.places import assign, mutate, peek, set_item
from collint.analysis.interpreter.variables import store, value_of
from collint.analysis.program import syntax
from collint.analysis.program.signatures import hint, refined
from collint.frontend import ir
from collint.frontend.ir import Block, Node

COLLECTED = "<collected>"
"""The variable that holds the innermost comprehension's result so far."""


def run_expression(frame: Frame, node: Node) -> None:
    frame.eval(node[2])


def run_assign(frame: Frame, node: Node) -> None:
    _, line, targets, expression, annotation = node
    if expression is None:
        return
    value = frame.eval(expression)
    if annotation is not None and not value.refs:
        annotated = hint(frame.engine.project, frame.module, annotation, line)
        value = refined(value, annotated) if annotated else value
    if value.flags & f.ZERO3_CONFIG:
        # transformers holds the config weakly, so it lives as long as this name does.
        lasts = frame.function.code.parent < 0 or targets[0][0] != ir.NAME
        lasts = lasts or targets[0][1] not in frame.function.code.local_names
        frame.mode |= f.ZERO3_CONFIG_KEPT if lasts else f.ZERO3_CONFIG
    origin = syntax.alias(expression)
    for target in targets:
        assign(frame, target, value, origin)
        if target[0] == ir.ATTR:
            switches.set_attribute(frame, target, expression, value)


def run_augment(frame: Frame, node: Node) -> None:
    _, line, target, symbol, expression = node
    old = frame.eval(target)
    new = binary(frame, symbol, old, frame.eval(expression), line).without_const()
    if symbol == "+" and repeats_its_start(target, expression):
        new = new.plus(f.FITTED)
    if target[0] == ir.NAME and old.flags & f.LIST:
        mutate(frame, target, lambda _: new)
    elif target[0] == ir.INDEX and target[2][0] != ir.CONST and _has_fixed_keys(frame, target[1]):
        mutate(frame, target, lambda item: join(item, new))
    else:
        assign(frame, target, new, target if target[0] == ir.NAME else None)


def _has_fixed_keys(frame: Frame, owner: Node) -> bool:
    return peek(frame, owner).flags & (f.DICT | f.DEFAULTING) == f.DICT


def run_return(frame: Frame, node: Node) -> None:
    value = NONE if node[2] is None else frame.eval(node[2])
    if any(part.flags & f.ZERO3_CONFIG for part in value.items or ()):
        frame.mode |= f.ZERO3_CONFIG_KEPT
    if frame.alive:
        frame.returns.append(Exit(frame.env, frame.control, value))
        frame.exits.append(splits.RETURN)
        frame.alive = False


def run_raise(frame: Frame, node: Node) -> None:
    frame.alive, frame.raised = False, node[2]


def run_assert(frame: Frame, node: Node) -> None:
    test = evaluate_test(frame, node[2])
    if test.value.flags & f.DATA:
        frame.may_fail(
            "AssertionError", node[1], "so this fails on some ranks only", test.value.why
        )
    frame.premises += test.if_true
    insist(frame, test)


def run_if(frame: Frame, node: Node) -> None:
    _, _, condition, body, orelse, span = node
    test = evaluate_test(frame, condition)
    if not frame.alive:
        return
    if test.value.const is NO_CONST and unwraps(frame, test, syntax.sole_value(body)):
        frame.run(body)
    elif test.value.const is NO_CONST:
        fork(frame, test, condition, span, lambda: frame.run(body), lambda: frame.run(orelse))
    elif test.value.const:
        frame.run(body)
    else:
        _note_skipped_reduction(frame, condition, body)
        frame.run(orelse)


def _note_skipped_reduction(frame: Frame, condition: Node, body: Block) -> None:
    """Use is evidence: a value that would be all-reduced if a group were given is local."""
    if not any(frame.env.get(name, OPAQUE).const is None for name in syntax.names(condition)):
        return
    for expression in syntax.expressions(body):
        if expression[0] == ir.CALL and syntax.label(expression) == "all_reduce" and expression[2]:
            name = syntax.root(expression[2][0])
            value = frame.env.get(name)
            if value is not None and not value.flags & f.VARYING:
                note = f"{name} is local, and this call's arguments skip its reduction"
                why = frame.why(expression[4][0], note)
                store(frame, name, value.minus(f.AGREED).plus(f.DATA | f.COUNT, why))


def scope_of(frame: Frame) -> Context | None:
    return frame.context if frame.function.code.parent >= 0 else None


def run_def(frame: Frame, node: Node) -> None:
    if (scope := scope_of(frame)) is not None:
        store(frame, node[2], frame.module.functions[node[3]].closure(scope).value)


def run_class(frame: Frame, node: Node) -> None:
    if (scope := scope_of(frame)) is not None:
        cls = frame.module.classes[node[3]]
        cls.scope = cls.scope or scope
        store(frame, node[2], cls.value)


def run_import(frame: Frame, node: Node) -> None:
    if scope_of(frame) is not None:
        for name, *source in node[2]:
            symbol = frame.engine.project.imported(frame.module, *source)
            store(frame, name, value_of(frame, symbol, node[1]))


def run_collect(frame: Frame, node: Node) -> None:
    key = node[2] and frame.eval(node[2])
    value = frame.eval(node[3])
    so_far: Value = frame.env[COLLECTED]
    if key is None:
        frame.env[COLLECTED] = containers.inserted(so_far, value)
    else:
        frame.env[COLLECTED] = set_item(frame, so_far, key.without_const(), value, node[1])
