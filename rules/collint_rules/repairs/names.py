"""Which names a piece of code calls, reads and writes."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from collint_rules.repairs.source import Comprehension, Source, walk


def dotted(node: ast.AST) -> str:
    """The text of a name or a chain of attributes, such as `self.model`; otherwise empty."""
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def callee(node: ast.AST | None) -> str:
    """The last name of the function that `node` calls; empty if it is no call."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def calls(nodes: Iterable[ast.AST], pattern: str) -> list[ast.Call]:
    return [call for call in walk(nodes, ast.Call) if re.fullmatch(pattern, callee(call))]


def reads(nodes: Iterable[ast.AST]) -> list[str]:
    """The longest chains of attributes that `nodes` read, in order."""
    return list(dict.fromkeys(name for node in nodes for name in _reads(node)))


def _reads(node: ast.AST) -> Iterator[str]:
    if name := dotted(node):
        if isinstance(getattr(node, "ctx", None), ast.Load):
            yield name
        return
    if isinstance(node, ast.AugAssign):
        yield from filter(None, [dotted(node.target)])
    own = writes(each.target for each in node.generators) if isinstance(node, Comprehension) else ()
    for child in ast.iter_child_nodes(node):
        yield from (name for name in _reads(child) if root(name) not in own)


def writes(nodes: Iterable[ast.AST]) -> set[str]:
    """The names and attributes that `nodes` bind."""
    return set[str]().union(*map(_written_by, nodes))


@lru_cache(maxsize=4096)
def _written_by(top: ast.AST) -> frozenset[str]:
    nodes = [top]
    stores = [n for n in walk(nodes, ast.expr) if isinstance(getattr(n, "ctx", None), ast.Store)]
    hidden = {n for each in walk(nodes, ast.comprehension) for n in ast.walk(each.target)}
    imported = {root(each.asname or each.name) for each in walk(nodes, ast.alias)}
    return frozenset(imported | {dotted(node) for node in stores if node not in hidden} - {""})


def root(name: str) -> str:
    return name.partition(".")[0]


def depends(name: str, on: Iterable[str]) -> bool:
    """Whether binding one of `on` changes what `name` means."""
    return any(name == other or name.startswith(f"{other}.") for other in on)


def assignments(scope: ast.AST, name: str) -> list[ast.Assign | ast.AnnAssign | ast.AugAssign]:
    return [each for each in _assignments_in(scope) if name in _written_by(each)]


@lru_cache(maxsize=256)
def _assignments_in(scope: ast.AST) -> list[ast.Assign | ast.AnnAssign | ast.AugAssign]:
    return list(walk(ast.iter_child_nodes(scope), ast.Assign | ast.AnnAssign | ast.AugAssign))


def parameters(scope: ast.AST) -> list[str]:
    arguments = getattr(scope, "args", None)
    return [each.arg for each in walk([arguments], ast.arg)] if arguments else []


def is_bound_before(source: Source, statement: ast.stmt, name: str) -> bool:
    """Whether a variable has a value at `statement`, by whatever path that is reached."""
    scope = source.scope(statement)
    if name in parameters(scope) or name not in writes(ast.iter_child_nodes(scope)):
        return True
    for node in (statement, *source.ancestors(statement)):
        if isinstance(node, ast.stmt) and node is not scope:
            block = source.block(node)
            if _surely_binds(block[: block.index(node)], name):
                return True
            headers = [node.target] if isinstance(node, ast.For) else getattr(node, "items", [])
            if node is not statement and name in writes(headers):
                return True
    return False


def _surely_binds(block: list[ast.stmt], name: str) -> bool:
    def binds(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.If):
            return _surely_binds(statement.body, name) and _surely_binds(statement.orelse, name)
        if isinstance(statement, ast.With | ast.Try):
            items = getattr(statement, "items", [])
            return name in writes(items) or _surely_binds(statement.body, name)
        leaves = isinstance(statement, ast.Raise | ast.Return)
        return leaves or (not hasattr(statement, "body") and name in writes([statement]))

    return any(map(binds, block))
