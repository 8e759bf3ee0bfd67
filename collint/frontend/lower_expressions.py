"""Lowers LibCST expressions to the IR."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import libcst as cst

from collint.frontend import nodes as n
from collint.frontend.limits import MAX_STRING_LENGTH
from collint.frontend.normal_form import as_test, comparison, dealing, rounding
from collint.frontend.scopes import Place, Scope

_KEYWORDS = {"None": n.Const(None), "True": n.Const(True), "False": n.Const(False)}
_SOMETHING = n.Text(())
_CONFIG_SUFFIXES = (".json", ".hjson", ".yaml", ".yml", ".toml")
_RANK_VARIABLES = ("RANK", "RANKID", "PROCID", "LOCALID")
"""Endings of the environment variables for ranks. Each counts as a mention of the first."""
_OPERATORS = {
    "Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/", "FloorDivide": "//",
    "Modulo": "%", "Power": "**", "LeftShift": "<<", "RightShift": ">>", "BitOr": "|",
    "BitAnd": "&", "BitXor": "^", "MatrixMultiply": "@", "Plus": "+", "Minus": "-",
    "BitInvert": "~", "LessThan": "<", "GreaterThan": ">", "Equal": "==", "NotEqual": "!=",
    "LessThanEqual": "<=", "GreaterThanEqual": ">=", "In": "in", "NotIn": "not in", "Is": "is",
    "IsNot": "is not",
}  # fmt: skip


def identifier(name: cst.Name) -> str:
    """The name as Python sees it: non-ASCII identifiers are compared in NFKC form."""
    text = name.value
    return sys.intern(text if text.isascii() else unicodedata.normalize("NFKC", text))


def operator(node: cst.CSTNode) -> str:
    return _OPERATORS[type(node).__name__.removesuffix("Assign")]


@cache
def _handler(lowerer: type, kind: type) -> Callable[[Any, Any], n.Expression]:
    """A table of bound methods would make a cycle, which keeps the whole tree alive."""
    return getattr(lowerer, f"_{kind.__name__}", lambda *_: _SOMETHING)


class ExpressionLowerer:
    """Each `_Type` method takes a node of that type."""

    def __init__(self, top: Scope) -> None:
        self.scope = top
        self.file_names: set[str] = set()

    def number(self, place: Place) -> int:
        places = self.scope.places
        places.append(place)
        return len(places) - 1

    def expression(self, node: cst.CSTNode) -> n.Expression:
        lowerer: type = type(self)
        kind: type = type(node)
        return _handler(lowerer, kind)(self, node)

    def test(self, node: cst.CSTNode) -> n.Expression:
        return as_test(self.expression(node))

    def optional(self, node: cst.CSTNode | None) -> n.Expression | None:
        return None if node is None else self.expression(node)

    def target(self, node: cst.CSTNode) -> n.Expression:
        """Lower the left side of an assignment and note what it binds."""
        lowered = self.expression(node)
        self._bind(lowered)
        return lowered

    def _bind(self, target: n.Expression) -> None:
        if isinstance(target, n.Name):
            self.scope.assigned.append(target.name)
        elif isinstance(target, n.Display):
            for element in target.elements:
                self._bind(element)
        elif isinstance(target, n.Starred):
            self._bind(target.value)
        elif isinstance(target, n.Attribute):
            self.scope.stores.add(target.name)

    def _Name(self, node: cst.Name) -> n.Expression:
        if node.value in _KEYWORDS:
            return _KEYWORDS[node.value]
        name = identifier(node)
        self.scope.mentions.add(name)
        return n.Name(name)

    def _Ellipsis(self, node: cst.Ellipsis) -> n.Expression:
        return n.Slice(None, None, None)

    def _Integer(self, node: cst.Integer) -> n.Expression:
        return n.Const(int(node.value, 0) if len(node.value) < 20 else 10**19)

    def _Float(self, node: cst.Float) -> n.Expression:
        return n.Const(float(node.value))

    def _SimpleString(self, node: cst.SimpleString) -> n.Expression:
        if len(node.value) > MAX_STRING_LENGTH or "\\" in node.value:
            return _SOMETHING
        text = node.raw_value
        if text.endswith(_CONFIG_SUFFIXES):
            self.file_names.add(text)
        elif text.endswith(_RANK_VARIABLES):
            self.scope.mentions.add(_RANK_VARIABLES[0])
        return n.Const(text)

    def _ConcatenatedString(self, node: cst.ConcatenatedString) -> n.Expression:
        return n.Text((self.expression(node.left), self.expression(node.right)))

    def _FormattedString(self, node: cst.FormattedString | cst.TemplatedString) -> n.Expression:
        return n.Text(tuple(map(self.expression, node.parts)))

    _TemplatedString = _FormattedString

    def _FormattedStringText(self, node: cst.FormattedStringText) -> n.Expression:
        is_plain = len(node.value) <= MAX_STRING_LENGTH and not set("\\{}") & set(node.value)
        return n.Const(node.value) if is_plain else _SOMETHING

    def _FormattedStringExpression(self, node: cst.FormattedStringExpression) -> n.Expression:
        value = self.expression(node.expression)
        is_plain = not (node.conversion or node.format_spec or node.equal)
        return value if is_plain else n.Text((value, _SOMETHING))

    _TemplatedStringExpression = _FormattedStringExpression

    def _Attribute(self, node: cst.Attribute) -> n.Expression:
        name = identifier(node.attr)
        self.scope.mentions.add(name)
        return n.Attribute(self.expression(node.value), name, self.number(node))

    def _Subscript(self, node: cst.Subscript) -> n.Expression:
        at = self.number(node)
        parts = tuple(self.expression(element.slice) for element in node.slice)
        key = parts[0] if len(parts) == 1 else n.Display("tuple", parts, at)
        return n.Subscript(self.expression(node.value), key, at)

    def _Index(self, node: cst.Index | cst.Element) -> n.Expression:
        return self.expression(node.value)

    _Element = _Index

    def _Slice(self, node: cst.Slice) -> n.Expression:
        return n.Slice(*map(self.optional, (node.lower, node.upper, node.step)))

    def _StarredElement(self, node: cst.StarredElement) -> n.Expression:
        return n.Starred(self.expression(node.value))

    def _Await(self, node: cst.Await) -> n.Expression:
        return self.expression(node.expression)

    def _Call(self, node: cst.Call) -> n.Expression:
        function = self.expression(node.func)
        arguments: list[n.Expression] = []
        keywords: list[n.Keyword] = []
        for argument in node.args:
            value = self.expression(argument.value)
            if argument.keyword is not None:
                keywords.append(n.Keyword(identifier(argument.keyword), value))
            elif argument.star == "**":
                keywords.append(n.Keyword(None, value))
            else:
                arguments.append(n.Starred(value) if argument.star else value)
        return rounding(n.Call(function, tuple(arguments), tuple(keywords), self.number(node)))

    def _BinaryOperation(self, node: cst.BinaryOperation) -> n.Expression:
        left, right = self.expression(node.left), self.expression(node.right)
        return n.Binary(operator(node.operator), left, right, self.number(node))

    def _UnaryOperation(self, node: cst.UnaryOperation) -> n.Expression:
        operand = self.expression(node.expression)
        if isinstance(node.operator, cst.Not):
            return n.Not(operand)
        symbol = operator(node.operator)
        if (
            symbol == "-"
            and isinstance(operand, n.Const)
            and isinstance(operand.value, int | float)
        ):
            return n.Const(-operand.value)
        return n.Unary(symbol, operand)

    def _BooleanOperation(self, node: cst.BooleanOperation) -> n.Expression:
        left, right = self.expression(node.left), self.expression(node.right)
        return n.BoolOp(isinstance(node.operator, cst.And), left, right, self.number(node))

    def _Comparison(self, node: cst.Comparison) -> n.Expression:
        at, left = self.number(node), self.expression(node.left)
        chain: n.Expression | None = None
        for link in node.comparisons:
            right = self.expression(link.comparator)
            step = comparison(n.Compare(operator(link.operator), left, right, at))
            chain, left = step if chain is None else n.BoolOp(True, chain, step, at), right
        return chain or left

    def _IfExp(self, node: cst.IfExp) -> n.Expression:
        test, body, orelse = map(self.expression, (node.test, node.body, node.orelse))
        return n.Conditional(as_test(test), body, orelse, self.number(node.test))

    def _display(
        self, kind: Literal["tuple", "list", "set"], node: cst.Tuple | cst.List | cst.Set
    ) -> n.Expression:
        return n.Display(kind, tuple(map(self.expression, node.elements)), self.number(node))

    def _Tuple(self, node: cst.Tuple) -> n.Expression:
        return self._display("tuple", node)

    def _List(self, node: cst.List) -> n.Expression:
        return self._display("list", node)

    def _Set(self, node: cst.Set) -> n.Expression:
        return self._display("set", node)

    def _Dict(self, node: cst.Dict) -> n.Expression:
        pairs = (
            n.Pair(self.optional(getattr(element, "key", None)), self.expression(element.value))
            for element in node.elements
        )
        return n.DictDisplay(tuple(pairs), self.number(node))

    def _ListComp(self, node: cst.ListComp) -> n.Expression:
        return dealing(n.Comprehension("list", *self._clauses(node, None, node.elt)))

    def _SetComp(self, node: cst.SetComp) -> n.Expression:
        return n.Comprehension("set", *self._clauses(node, None, node.elt))

    def _GeneratorExp(self, node: cst.GeneratorExp) -> n.Expression:
        return n.Comprehension("generator", *self._clauses(node, None, node.elt))

    def _DictComp(self, node: cst.DictComp) -> n.Expression:
        return n.Comprehension("dict", *self._clauses(node, node.key, node.value))

    def _clauses(
        self, node: cst.BaseComp, key: cst.CSTNode | None, value: cst.CSTNode
    ) -> tuple[n.For, tuple[str, ...]]:
        mark = len(self.scope.assigned)
        collect = n.Collect(self.optional(key), self.expression(value), self.number(node))
        names: list[str] = []
        loop = self._clause_loop(node.for_in, collect, names)
        assigned = self.scope.assigned
        assigned[mark:] = [name for name in assigned[mark:] if name not in names]
        return loop, tuple(names)

    def _clause_loop(self, clause: cst.CompFor, step: n.Statement, names: list[str]) -> n.For:
        if clause.inner_for_in is not None:
            step = self._clause_loop(clause.inner_for_in, step, names)
        step = self._filtered(step, clause.ifs)
        mark = len(self.scope.assigned)
        target = self.target(clause.target)
        names += self.scope.assigned[mark:]
        info = n.LoopInfo(None, (), False, clause.asynchronous is not None)
        iterable = self.expression(clause.iter)
        return n.For(target, iterable, (step,), (), info, self.number(clause.iter))

    def _filtered(self, step: n.Statement, filters: Sequence[cst.CompIf]) -> n.Statement:
        for each in reversed(filters):
            step = n.If(self.test(each.test), (step,), (), self.number(each.test))
        return step

    def _NamedExpr(self, node: cst.NamedExpr) -> n.Expression:
        target, value = self.target(node.target), self.expression(node.value)
        return n.Walrus(target.name, value) if isinstance(target, n.Name) else value

    def _Yield(self, node: cst.Yield) -> n.Expression:
        self.scope.is_generator = True
        if isinstance(node.value, cst.From):
            return n.Yield(self.expression(node.value.item), True, self.number(node))
        return n.Yield(self.optional(node.value), False, self.number(node))
