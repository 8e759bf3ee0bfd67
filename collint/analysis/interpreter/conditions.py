"""Evaluates the test of a branch or loop."""

from __future__ import annotations

import re
from typing import NamedTuple

from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import structure_cause
from collint.analysis.domain.values import FALSE, FLAG, NO_CONST, NONE, TRUE, Value, Why, varies
from collint.analysis.interpreter.frame import Frame
from collint.analysis.program import syntax
from collint.analysis.program.facts import Premise
from collint.analysis.program.symbols import Class, External
from collint.frontend import ir
from collint.frontend.ir import Node

_MEANS_DISTRIBUTED = re.compile(r"_?(is_|use_|using_)?(distributed|ddp|dist)(_training|_enabled)?")
_TRUTH = f.CAUSE | f.POLARITY | f.AGREED | f.LIMIT | f.UNKNOWN | f.OUTPUT


class Test(NamedTuple):
    value: Value
    """The truth value."""
    if_true: tuple[Premise, ...] = ()
    if_false: tuple[Premise, ...] = ()
    if_split: tuple[Premise, ...] = ()
    """The uniform parts that must hold for ranks to disagree about the whole."""
    has_escape: bool = False
    """It is `uniform or varying`, so that some configuration lets every rank through."""


def truth(value: Value) -> Value:
    """`bool(value)`. A tensor or object with varying content need not vary in truth."""
    if value.const is not NO_CONST:
        return TRUE if value.const else FALSE
    flags = value.flags
    if flags & f.NONE:
        polarity = f.IS_MAIN if flags & f.IS_MAIN else 0
        return Value(f.SCALAR | structure_cause(value) | polarity, value.why)
    if flags & f.LENGTH and not flags & (f.STREAM | f.SCALAR) and not value.refs:
        return Value(f.SCALAR | structure_cause(value) | f.COUNT, value.why)
    if flags & f.INSTANT:
        return FLAG
    if flags & f.SCALAR or (flags & f.RAW and flags & f.DATA and not flags & f.CONTAINER):
        if flags & f.WORLD and not flags & f.VARYING:
            return TRUE
        kept = flags & _TRUTH | (f.NOT_MAIN if flags & f.INDEX else 0)
        return Value(f.SCALAR | kept, value.why) if kept else FLAG
    return Value(f.SCALAR | f.AGREED) if flags & f.AGREED else FLAG


def negated(value: Value) -> Value:
    if value.const is not NO_CONST:
        return FALSE if value.const else TRUE
    polarity = value.flags & f.POLARITY
    if polarity in (0, f.POLARITY):
        return value
    return Value(value.flags ^ f.POLARITY, value.why)


def test_of(node: Node, value: Value) -> Test:
    """The test for an expression that has no `and`, `or` or `not` on top."""
    result = truth(value)
    if result.flags & f.VARYING or result.const is not NO_CONST:
        return Test(result)
    if node[0] in (ir.NAME, ir.ATTR) and _MEANS_DISTRIBUTED.fullmatch(syntax.label(node)):
        return Test(TRUE)
    return Test(result, ((node, True),), ((node, False),))


def negation(test: Test) -> Test:
    return Test(negated(test.value), test.if_false, test.if_true, test.if_split)


def combination(is_and: bool, tests: list[Test]) -> Test:
    """`and` or `or` over tests of which none but the last decides the whole."""
    if tests[-1].value.const is (not is_and):
        return Test(tests[-1].value)
    undecided = [test for test in tests if test.value.const is NO_CONST]
    if len(undecided) < 2:
        return undecided[0] if undecided else tests[-1]
    flags, why = f.SCALAR, None
    passed: tuple[Premise, ...] = ()
    split: tuple[Premise, ...] = ()
    has_uniform = False
    for test in undecided:
        flags |= test.value.flags & ~(f.NOT_MAIN if is_and else f.IS_MAIN)
        own = test.if_true if is_and else test.if_false
        passed += own
        if test.value.flags & f.VARYING:
            why = test.value.why if test.value.flags & f.RANK else why or test.value.why
            split += test.if_split
        else:
            split, has_uniform = split + own, True
    if is_and:
        return Test(Value(flags, why), passed, (), split, any(t.has_escape for t in undecided))
    return Test(Value(flags, why), (), passed, split, has_uniform)


def narrow(frame: Frame, node: Node, holds: bool) -> None:
    """Use what a test's outcome says about the variables in it."""
    kind = node[0]
    if kind == ir.NOT:
        narrow(frame, node[1], not holds)
    elif kind == ir.BOOL and node[1] == holds:
        for operand in node[2]:
            narrow(frame, operand, holds)
    elif kind == ir.COMPARE and node[3] == (ir.CONST, None) and node[1] in ("is", "is not"):
        subject = node[2]
        name = subject[1] if subject[0] in (ir.NAME, ir.WALRUS) else ""
        value = frame.env.get(name)
        if value is not None and value.flags & f.NONE:
            is_none = holds == (node[1] == "is")
            frame.env[name] = NONE if is_none else value.minus(f.NONE | f.NULLABLE | f.EXHAUSTED)
    elif kind == ir.CALL and node[1] == (ir.NAME, "isinstance") and len(node[2]) == 2:
        _narrow_type(frame, node[2][0], node[2][1], holds, node[4][0])


def _narrow_type(frame: Frame, subject: Node, types: Node, holds: bool, line: int) -> None:
    value = frame.env.get(subject[1]) if subject[0] == ir.NAME else None
    if value is None:
        return
    project = frame.engine.project
    for node in types[2] if types[0] == ir.SEQUENCE else (types,):
        symbol = project.static(frame.module, node)
        if not isinstance(symbol, Class | External):
            continue
        wrapping = symbol.model.facets & f.WRAPPED if symbol.model else 0
        if wrapping and not holds:
            value = value.minus(wrapping & (f.FSDP1 | f.FSDP2 | f.ZERO3))
        elif wrapping & f.SHARDED and not value.flags & f.SHARDED:
            value = value.plus(wrapping & f.SHARDED | f.ASSUMED | f.RESHARDS | f.MODULE)
            note = f"tested here for being a {syntax.label(node)}"
            value.how = Why(frame.path, line, note)
        elif holds and node is types and symbol.model and symbol.model.facets & f.MODULE:
            value = value.minus(f.CAUSE | f.STRUCTURE | f.CONTAINER | f.LAZY).plus(f.MODULE)
            value.elem = value.elem if value.elem and not varies(value.elem) else None
        elif holds and isinstance(symbol, Class) and not value.refs and node is types:
            value = value.plus(symbol.generic.value.flags)
            value.refs = (symbol.generic,)
    frame.env[subject[1]] = value
