"""Lowers LibCST expressions to the IR."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from collint.frontend import ir
from collint.frontend.ir import Node
from collint.frontend.positions import Positions
from collint.frontend.scopes import Scope

_LONGEST_STRING = 100
_KEYWORDS = {"None": None, "True": True, "False": False}
_SOME_TEXT: Node = (ir.TEXT, ())
_OPERATORS = {
    "Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/", "FloorDivide": "//",
    "Modulo": "%", "Power": "**", "LeftShift": "<<", "RightShift": ">>", "BitOr": "|",
    "BitAnd": "&", "BitXor": "^", "MatrixMultiply": "@", "Plus": "+", "Minus": "-",
    "BitInvert": "~", "LessThan": "<", "GreaterThan": ">", "Equal": "==", "NotEqual": "!=",
    "LessThanEqual": "<=", "GreaterThanEqual": ">=", "In": "in", "NotIn": "not in", "Is": "is",
    "IsNot": "is not",
}  # fmt: skip
_COMPREHENSIONS = {cst.ListComp: "list", cst.SetComp: "set", cst.GeneratorExp: "generator"}


def identifier(name: cst.Name) -> str:
    """The name as Python sees it: non-ASCII identifiers are compared in NFKC form."""
    text = name.value
    return sys.intern(text if text.isascii() else unicodedata.normalize("NFKC", text))


def operator(node: cst.CSTNode) -> str:
    return _OPERATORS[type(node).__name__.removesuffix("Assign")]


class ExpressionLowerer:
    """The half of lowering that handles expressions. Each `_Type` method takes that node type."""

    def __init__(self, positions: Positions) -> None:
        self.positions = positions
        self.scope = Scope(0, "")
        self.mutated: set[str] = set()
        self._handlers: dict[type, Callable[[Any], Node]] = {}

    def expression(self, node: cst.CSTNode) -> Node:
        handler = self._handlers.get(type(node))
        if handler is None:
            handler = getattr(self, f"_{type(node).__name__}", self._other)
            self._handlers[type(node)] = handler
        return handler(node)

    def optional(self, node: cst.CSTNode | None) -> Node | None:
        return None if node is None else self.expression(node)

    def target(self, node: cst.CSTNode) -> Node:
        """Lower the left side of an assignment and note what it binds."""
        lowered = self.expression(node)
        self._bind(lowered)
        return lowered

    def _bind(self, target: Node) -> None:
        if target[0] == ir.NAME:
            self.scope.assigned.append(target[1])
        elif target[0] == ir.SEQUENCE:
            for element in target[2]:
                self._bind(element)
        elif target[0] == ir.STAR:
            self._bind(target[1])
        elif target[0] == ir.ATTR and not (
            self.scope.is_constructor and target[1] == (ir.NAME, "self")
        ):
            self.mutated.add(target[2])

    def _other(self, node: cst.CSTNode) -> Node:
        return _SOME_TEXT

    def _Name(self, node: cst.Name) -> Node:
        if node.value in _KEYWORDS:
            return (ir.CONST, _KEYWORDS[node.value])
        name = identifier(node)
        self.scope.mentions.add(name)
        return (ir.NAME, name)

    def _Ellipsis(self, node: cst.Ellipsis) -> Node:
        return (ir.SLICE, None, None, None)

    def _Integer(self, node: cst.Integer) -> Node:
        return (ir.CONST, int(node.value, 0) if len(node.value) < 20 else 10**19)

    def _Float(self, node: cst.Float) -> Node:
        return (ir.CONST, float(node.value))

    def _SimpleString(self, node: cst.SimpleString) -> Node:
        if len(node.value) > _LONGEST_STRING or "\\" in node.value:
            return _SOME_TEXT
        return (ir.CONST, node.raw_value)

    def _ConcatenatedString(self, node: cst.ConcatenatedString) -> Node:
        halves = (self.expression(node.left), self.expression(node.right))
        return (ir.TEXT, tuple(part for half in halves if half[0] == ir.TEXT for part in half[1]))

    def _FormattedString(self, node: cst.FormattedString | cst.TemplatedString) -> Node:
        holes = (getattr(part, "expression", None) for part in node.parts)
        return (ir.TEXT, tuple(self.expression(hole) for hole in holes if hole is not None))

    _TemplatedString = _FormattedString

    def _Attribute(self, node: cst.Attribute) -> Node:
        name = identifier(node.attr)
        self.scope.mentions.add(name)
        return (ir.ATTR, self.expression(node.value), name, self.positions.line(node.attr))

    def _Subscript(self, node: cst.Subscript) -> Node:
        line = self.positions.line(node)
        parts = tuple(self.expression(element.slice) for element in node.slice)
        index = parts[0] if len(parts) == 1 else (ir.SEQUENCE, "tuple", parts, line)
        return (ir.INDEX, self.expression(node.value), index, line)

    def _Index(self, node: cst.Index | cst.Element) -> Node:
        return self.expression(node.value)

    _Element = _Index

    def _Slice(self, node: cst.Slice) -> Node:
        return (ir.SLICE, *map(self.optional, (node.lower, node.upper, node.step)))

    def _StarredElement(self, node: cst.StarredElement) -> Node:
        return (ir.STAR, self.expression(node.value))

    def _Await(self, node: cst.Await) -> Node:
        return self.expression(node.expression)

    def _Call(self, node: cst.Call) -> Node:
        function = self.expression(node.func)
        arguments: list[Node] = []
        keywords: list[tuple[str | None, Node]] = []
        for argument in node.args:
            value = self.expression(argument.value)
            if argument.keyword is not None:
                keywords.append((identifier(argument.keyword), value))
            elif argument.star == "**":
                keywords.append((None, value))
            else:
                arguments.append((ir.STAR, value) if argument.star else value)
        return (ir.CALL, function, tuple(arguments), tuple(keywords), self.positions.span(node))

    def _BinaryOperation(self, node: cst.BinaryOperation) -> Node:
        left, right = self.expression(node.left), self.expression(node.right)
        return (ir.BINARY, operator(node.operator), left, right, self.positions.line(node))

    def _UnaryOperation(self, node: cst.UnaryOperation) -> Node:
        operand = self.expression(node.expression)
        if isinstance(node.operator, cst.Not):
            return (ir.NOT, operand)
        symbol = operator(node.operator)
        if symbol == "-" and operand[0] == ir.CONST and isinstance(operand[1], int | float):
            return (ir.CONST, -operand[1])
        return (ir.UNARY, symbol, operand)

    def _BooleanOperation(self, node: cst.BooleanOperation) -> Node:
        is_and = isinstance(node.operator, cst.And)
        operands: list[Node] = []
        for side in (self.expression(node.left), self.expression(node.right)):
            operands += side[2] if side[0] == ir.BOOL and side[1] == is_and else [side]
        return (ir.BOOL, is_and, tuple(operands), self.positions.span(node))

    def _Comparison(self, node: cst.Comparison) -> Node:
        left = self.expression(node.left)
        links = []
        for link in node.comparisons:
            right = self.expression(link.comparator)
            links.append((ir.COMPARE, operator(link.operator), left, right))
            left = right
        if len(links) == 1:
            return links[0]
        return (ir.BOOL, True, tuple(links), self.positions.span(node))

    def _IfExp(self, node: cst.IfExp) -> Node:
        parts = map(self.expression, (node.test, node.body, node.orelse))
        return (ir.CHOICE, *parts, self.positions.span(node.test))

    def _Tuple(self, node: cst.Tuple | cst.List | cst.Set) -> Node:
        elements = tuple(map(self.expression, node.elements))
        return (ir.SEQUENCE, type(node).__name__.lower(), elements, self.positions.line(node))

    _List = _Set = _Tuple

    def _Dict(self, node: cst.Dict) -> Node:
        pairs = (
            (self.optional(getattr(element, "key", None)), self.expression(element.value))
            for element in node.elements
        )
        return (ir.DICT, tuple(pairs))

    def _ListComp(self, node: cst.ListComp | cst.SetComp | cst.GeneratorExp) -> Node:
        return self._comprehension(_COMPREHENSIONS[type(node)], node, None, node.elt)

    _SetComp = _GeneratorExp = _ListComp

    def _DictComp(self, node: cst.DictComp) -> Node:
        return self._comprehension("dict", node, node.key, node.value)

    def _comprehension(
        self, kind: str, node: cst.BaseComp, key: cst.CSTNode | None, value: cst.CSTNode
    ) -> Node:
        """A comprehension becomes the loops and tests that it abbreviates."""
        line = self.positions.line(node)
        clauses: list[cst.CompFor] = [node.for_in]
        while clauses[-1].inner_for_in is not None:
            clauses.append(clauses[-1].inner_for_in)
        step: Node = (ir.COLLECT, line, self.optional(key), self.expression(value))
        bound: list[str] = []
        for clause in reversed(clauses):
            step = self._filtered(step, clause.ifs)
            mark = len(self.scope.assigned)
            target = self.target(clause.target)
            bound += self.scope.assigned[mark:]
            del self.scope.assigned[mark:]
            span = self.positions.span(clause.iter)
            loop = (span, None, (), clause.asynchronous is not None)
            step = (ir.FOR, span[0], target, self.expression(clause.iter), (step,), (), loop)
        return (ir.COMPREHENSION, kind, step, tuple(bound), line)

    def _filtered(self, step: Node, filters: Sequence[cst.CompIf]) -> Node:
        for condition in reversed(filters):
            span = self.positions.span(condition.test)
            step = (ir.IF, span[0], self.expression(condition.test), (step,), (), span)
        return step

    def _NamedExpr(self, node: cst.NamedExpr) -> Node:
        return (ir.WALRUS, self.target(node.target)[1], self.expression(node.value))

    def _Yield(self, node: cst.Yield) -> Node:
        self.scope.is_generator = True
        line = self.positions.line(node)
        if isinstance(node.value, cst.From):
            return (ir.YIELD, self.expression(node.value.item), True, line)
        return (ir.YIELD, self.optional(node.value), False, line)
