"""Find the tests that change what a later call communicates, while every rank still makes it."""

import ast
from collections.abc import Iterator

from .calls import is_collective, switches_sync
from .source_file import Scope, called_name, end, walk_scope

Branch = ast.If | ast.IfExp


def sync_switches(scope: Scope, line: int) -> Iterator[Branch]:
    """Those that decide whether a call on this line reduces gradients."""
    return (each for each in _silent_branches(scope, line) if switches_sync(each))


def loss_choices(scope: Scope, line: int) -> Iterator[Branch]:
    """Those that choose the loss of a `backward` on this line, and so its parameters."""
    names = {name for call in _backward_calls(scope, line) for name in _names(call, ast.Load)}
    chosen = {
        id(part)
        for node in walk_scope(scope)
        if isinstance(node, ast.Assign | ast.AugAssign) and names & _names(node, ast.Store)
        for part in ast.walk(node)
    }
    for each in _silent_branches(scope, line):
        if any(id(part) in chosen for part in ast.walk(each)):
            yield each


def guards_a_collective(scope: Scope, line: int) -> bool:
    """Whether the `if` on this line leads to a collective, so that taking it leaves a record."""
    branches = (node for node in ast.walk(scope) if isinstance(node, ast.If))
    return any(each.lineno == line and is_collective(each.body) for each in branches)


def _silent_branches(scope: Scope, line: int) -> Iterator[Branch]:
    for node in walk_scope(scope):
        if isinstance(node, Branch) and end(node) < line and not is_collective([node]):
            yield node


def _backward_calls(scope: Scope, line: int) -> list[ast.Call]:
    calls = (node for node in walk_scope(scope) if isinstance(node, ast.Call))
    return [c for c in calls if called_name(c) == "backward" and c.lineno <= line <= end(c)]


def _names(code: ast.AST, context: type[ast.expr_context]) -> set[str]:
    nodes = ast.walk(code)
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)}
