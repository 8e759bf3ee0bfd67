"""`and`, `or`, `not` and the conditional expression."""

from __future__ import annotations

from collint.analysis.domain import facets as f
from collint.analysis.domain.merging import settle
from collint.analysis.domain.values import NO_CONST, OPAQUE, Value, constant
from collint.analysis.interpreter.conditions import Test, combination, negation, test_of
from collint.analysis.interpreter.frame import Frame
from collint.analysis.interpreter.paths import fork
from collint.analysis.interpreter.places import peek
from collint.analysis.program import syntax
from collint.frontend import ir
from collint.frontend.ir import Node


def evaluate_test(frame: Frame, node: Node) -> Test:
    if node[0] == ir.NOT:
        return negation(evaluate_test(frame, node[1]))
    if node[0] == ir.BOOL:
        tests: list[Test] = []
        _operands(frame, node, 0, tests, None)
        return combination(node[1], tests)
    return _in_place(frame, test_of(node, frame.eval(node)))


def _in_place(frame: Frame, test: Test) -> Test:
    """A test for the main rank has one outcome in code that an earlier such test guards."""
    side = test.value.flags & f.POLARITY
    if side in (0, f.POLARITY) or not (place := frame.has(f.ALONE | f.OTHERS)):
        return test
    return Test(constant((side == f.IS_MAIN) == bool(place & f.ALONE)))


def _operands(
    frame: Frame, node: Node, start: int, tests: list[Test], values: list[Value] | None
) -> None:
    """Evaluate operands until one decides. A call after a varying one is a branch."""
    _, is_and, operands, span = node
    for position in range(start, len(operands)):
        operand = operands[position]
        if values is None or operand[0] in (ir.NOT, ir.BOOL):
            test = evaluate_test(frame, operand)
            value = test.value
        else:
            value = frame.eval(operand)
            test = test_of(operand, value)
        tests.append(test)
        if values is not None and (test.value.const is not is_and or operand is operands[-1]):
            values.append(value)
        if test.value.const is (not is_and):
            return
        later = operands[position + 1 :]
        if test.value.flags & f.VARYING and any(map(syntax.has_call, later)):

            def rest(after: int = position + 1) -> None:
                _operands(frame, node, after, tests, values)

            arms = (rest, _nothing) if is_and else (_nothing, rest)
            fork(frame, combination(is_and, tests), operand, span, *arms)
            return


def _nothing() -> None:
    return None


def eval_not(frame: Frame, node: Node) -> Value:
    return evaluate_test(frame, node).value


def eval_bool(frame: Frame, node: Node) -> Value:
    tests: list[Test] = []
    values: list[Value] = []
    _operands(frame, node, 0, tests, values)
    whole = combination(node[1], tests).value
    if all(value.flags & f.SCALAR and not value.flags & (f.NUMBER | f.TEXT) for value in values):
        return whole
    result = values[-1]
    for value in values[:-1]:
        result = settle(result, value if node[1] else value.minus(f.NULLABLE | f.NONE))
    if len(values) > 1 and whole.flags & f.VARYING and result.flags & f.SCALAR:
        result = result.minus(f.POLARITY | f.INDEX).plus(whole.flags, whole.why)
    return result


def unwraps(frame: Frame, test: Test, node: Node | None) -> bool:
    """Whether an arm is `x.module` for an `x` in DDP. The test then asks for just that case."""
    if node is None or node[0] != ir.ATTR or node[2] != "module" or test.value.flags & f.VARYING:
        return False
    return bool(syntax.dotted(node[1]) and peek(frame, node[1]).flags & f.DDP)


def eval_choice(frame: Frame, node: Node) -> Value:
    _, condition, yes, no, span = node
    test = evaluate_test(frame, condition)
    if test.value.const is not NO_CONST:
        return frame.eval(yes if test.value.const else no)
    for arm, other in ((yes, no), (no, yes)):
        if unwraps(frame, test, arm) and syntax.dotted(arm[1]) == syntax.dotted(other):
            return frame.eval(arm)
    value = fork(frame, test, condition, span, lambda: frame.eval(yes), lambda: frame.eval(no))
    return value or OPAQUE
