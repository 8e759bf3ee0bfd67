"""Finds code that counts on how many items a loop has."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from collint_rules.repairs.names import assignments, callee, dotted, parameters, root, writes
from collint_rules.repairs.source import Function, Source, walk

_DISPLAY = re.compile(r"\w*print\w*|debug|info|warning|log|trange|tqdm|track|set_description")
_PARTS = re.compile(r"(\.(dataset|sampler|batch_sampler))+$")
_SIZE_ATTRIBUTES = ("shape", "size", "num_samples", "num_rows", "total_size", "__len__")

Variable = tuple[ast.AST, str]
"""The scope that binds a name, and the name. An attribute belongs to the whole file."""


class Origin:
    """The variables that an iterable is made from, followed through one file."""

    def __init__(self, source: Source, iterable: ast.expr) -> None:
        self._source = source
        self._arguments = list(self._find_arguments())
        self.expressions: list[ast.expr] = [iterable]
        self.variables: set[Variable] = set()
        for expression in self.expressions:
            for node in _carried(expression):
                if (variable := self._variable(node)) not in self.variables:
                    self.variables.add(variable)
                    self.expressions += self._values(*variable)
        for call, name, argument, function in self._arguments:
            if self._variable(argument) in self.variables and call not in self.expressions:
                self.variables.add((function, name))
        for each in source.parents:
            if isinstance(each, ast.Assign) and self._holds(_copied(each.value)):
                self.variables.update(map(self._variable, filter(dotted, each.targets)))

    def _holds(self, node: ast.AST) -> bool:
        return bool(dotted(node)) and self._variable(node) in self.variables

    def later_passes(self, loop: ast.AST) -> Iterator[ast.AST]:
        """Each loop that goes through the same items afterwards, in the same function."""
        source = self._source
        for each in walk(ast.iter_child_nodes(source.scope(loop)), ast.For | ast.comprehension):
            is_later = source.span(each.iter)[:2] > source.span(loop)[2:]
            if is_later and any(map(self._holds, _carried(each.iter))):
                yield each if isinstance(each, ast.For) else source.parents[each]

    def sizes(self) -> Iterator[ast.AST]:
        """Each use of the size of one of these, other than to show it or to build the iterable."""
        inside = {node for each in self.expressions for node in ast.walk(each)}
        for node in self._source.parents:
            if node not in inside and self._holds(node):
                use = self._source.parents[node]
                if _is_size(self._source, use) or (
                    _is_divisor(self._source, node) and isinstance(use, ast.BinOp)
                ):
                    yield from (each for each in self._uses(node) if each not in inside)

    def _uses(self, node: ast.AST, depth: int = 3) -> Iterator[ast.AST]:
        """Where the value of `node` has an effect, following it through plain variables."""
        if is_displayed(self._source, node):
            return
        if _is_divisor(self._source, node):
            yield node
        statement = self._source.statement(node)
        targets = statement.targets if isinstance(statement, ast.Assign) else []
        is_count = not any(callee(each) not in _ARITHMETIC for each in ast.walk(statement))
        if not (depth and is_count and len(targets) == 1 and isinstance(targets[0], ast.Name)):
            yield node
            return
        for each in ast.walk(self._source.scope(node)):
            if (
                isinstance(each, ast.Name)
                and each.id == targets[0].id
                and isinstance(each.ctx, ast.Load)
            ):
                yield from self._uses(each, depth - 1)

    def _variable(self, node: ast.AST) -> Variable:
        name = _PARTS.sub("", dotted(node))
        scope = self._source.scope(node)
        while scope is not self._source.tree and "." not in name:
            if name in parameters(scope) or name in writes(ast.iter_child_nodes(scope)):
                return scope, name
            scope = self._source.scope(scope)
        return self._source.tree, name

    def _values(self, scope: ast.AST, name: str) -> Iterator[ast.expr]:
        functions = self._source.functions
        for each in [scope, *functions] if root(name) != name else [scope]:
            yield from (found.value for found in assignments(each, name) if found.value)
        for _, parameter, argument, function in self._arguments if parameters(scope) else ():
            if (function, parameter) == (scope, name):
                yield argument
        for function in functions:
            if function.name == name.rpartition(".")[2]:
                for node in ast.walk(function):
                    if isinstance(node, ast.Return | ast.YieldFrom) and node.value:
                        yield node.value
                    elif isinstance(node, ast.For):
                        yield node.iter

    def _find_arguments(self) -> Iterator[tuple[ast.Call, str, ast.expr, Function]]:
        """Each argument to one of the file's own functions, with the parameter that it fills."""
        functions = {each.name: each for each in self._source.functions}
        for owner in self._source.parents:
            if isinstance(owner, ast.ClassDef):
                for method in walk(owner.body, Function):
                    if method.name == "__init__":
                        functions[owner.name] = method
        for call in self._source.parents:
            if isinstance(call, ast.Call) and (function := functions.get(callee(call))):
                names = [name for name in parameters(function) if name not in ("self", "cls")]
                keywords = [(each.arg or "", each.value) for each in call.keywords]
                for name, argument in [*zip(names, call.args, strict=False), *keywords]:
                    yield call, name, argument, function


_ARITHMETIC = ("", "len", "int", "ceil", "floor", "min", "max", "size")


def _copied(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(ast.Name("list" | "tuple" | "sorted"), [items]):
            return items
    return node


def _carried(node: ast.expr) -> Iterator[ast.expr]:
    """The variables whose items or number an expression passes on."""
    if dotted(node):
        yield node
        return
    parts: list[ast.AST] = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        named = [each.value for each in node.keywords if each.arg in ("dataset", "iterable")]
        takes_all = callee(node) in ("zip", "chain", "range", "prepare")
        parts = [node.func, *named, *(node.args if takes_all else node.args[:1])]
        if isinstance(node.func, ast.Attribute) and dotted(node.func.value) != "self":
            parts[0] = node.func.value
    elif isinstance(node, ast.Subscript):
        parts = [node.value]
    elif generators := getattr(node, "generators", None):
        parts = [each.iter for each in generators]
    for part in parts:
        if isinstance(part, ast.expr):
            yield from _carried(part)


def _is_size(source: Source, use: ast.AST) -> bool:
    """Whether an expression round the items asks how many there are."""
    if isinstance(use, ast.Subscript) and ast.unparse(use.slice) == "-1":
        return True  # It asks for the last item.
    outer = source.parents.get(use)
    if isinstance(use, ast.comprehension):  # As in `sum(1 for _ in items)`.
        return isinstance(getattr(outer, "elt", None), ast.Constant)
    if callee(outer) == "len" and isinstance(use, ast.expr) and _copied(use) is not use:
        return True
    is_a_table = callee(outer) == "len" or isinstance(outer, ast.Attribute | ast.Subscript)
    is_a_number = not is_a_table or getattr(use, "attr", "") == "shape"
    return callee(use) == "len" or (getattr(use, "attr", "") in _SIZE_ATTRIBUTES and is_a_number)


def _is_divisor(source: Source, node: ast.AST) -> bool:
    return any(
        isinstance(each, ast.BinOp)
        and isinstance(each.op, ast.Div)
        and source.holds(each.right, source.span(node))
        for each in source.ancestors(node)
    )


def is_displayed(source: Source, node: ast.AST) -> bool:
    """Whether the value is shown as it is, as the total of a progress bar is."""
    around = list(source.ancestors(node))
    if _is_divisor(source, node) or any(isinstance(each, ast.Compare) for each in around):
        return False
    return any(isinstance(e, ast.JoinedStr) or _DISPLAY.fullmatch(callee(e)) for e in around)


def sizes_of_loaders(source: Source) -> Iterator[ast.AST]:
    """Where another file takes the length of anything that is named like a loader."""
    for node in source.parents:
        if isinstance(node, ast.Call) and callee(node) == "len" and node.args:
            name = dotted(node.args[0]).lower()
            if "loader" in name and not is_displayed(source, node):
                yield node
