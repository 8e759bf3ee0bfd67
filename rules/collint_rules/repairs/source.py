"""The syntax of a file that has a finding.

This is Python's own tree: it is built on every check, where LibCST's would take fifty times as
long, and nothing is rewritten through it.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from types import UnionType
from typing import Any

from collint.report import Span

Function = ast.FunctionDef | ast.AsyncFunctionDef
Scope = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.Module
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_DEFINITIONS = Function | ast.Lambda | ast.ClassDef


class Source:
    def __init__(self, text: str) -> None:
        """Raises `SyntaxError` for syntax that is newer than the running Python."""
        self.lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse("\n".join(self.lines))

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """Of every node. Outer nodes come first."""
        parents = {}
        nodes: list[ast.AST] = [self.tree]
        for node in nodes:
            for child in ast.iter_child_nodes(node):
                if not isinstance(child, ast.expr_context):
                    parents[child] = node
                    nodes.append(child)
        return parents

    @cached_property
    def functions(self) -> list[Function]:
        return [each for each in self.parents if isinstance(each, Function)]

    def span(self, first: Any, last: Any = None) -> Span:
        last = last or first
        start = self._column(first.lineno, first.col_offset)
        return (
            first.lineno,
            start,
            last.end_lineno,
            self._column(last.end_lineno, last.end_col_offset),
        )

    def _column(self, line: int, byte: int) -> int:
        text = self.lines[line - 1]
        return 1 + (byte if text.isascii() else len(text.encode()[:byte].decode()))

    def text(self, node: ast.AST) -> str:
        return self.between(self.span(node))

    def between(self, span: Span) -> str:
        line, column, end_line, end_column = span
        lines = self.lines[line - 1 : end_line]
        lines[-1] = lines[-1][: end_column - 1]
        return "\n".join(lines)[column - 1 :]

    def holds(self, node: ast.AST, span: Span) -> bool:
        if isinstance(node, ast.Module):
            return True
        own = self.span(node)
        return own[:2] <= span[:2] and span[2:] <= own[2:]

    def at(self, span: Span) -> ast.AST:
        """The outermost expression within `span`, which may take in parentheses, or else the
        innermost statement or handler round it."""
        found: ast.AST = self.tree
        nodes: list[ast.AST] = [self.tree]
        for node in nodes:  # Outer nodes come first.
            nodes += (each for each in ast.iter_child_nodes(node) if _is_near(each, span))
            if isinstance(node, ast.expr | ast.stmt | ast.ExceptHandler):
                own = self.span(node)
                if isinstance(node, ast.expr) and span[:2] <= own[:2] and own[2:] <= span[2:]:
                    before = self.between((*span[:2], *own[:2]))
                    if not re.sub(r"#.*|[\s(]", "", before):
                        return node
                if self.holds(node, span):
                    found = node
        return found

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes round `node`, from the inside out, up to and including its function."""
        while node in self.parents:
            node = self.parents[node]
            yield node
            if isinstance(node, Scope):
                return

    def scope(self, node: ast.AST) -> Scope:
        return next((each for each in self.ancestors(node) if isinstance(each, Scope)), self.tree)

    def statement(self, node: ast.AST) -> ast.stmt:
        while not isinstance(node, ast.stmt):
            node = self.parents[node]
        return node

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statement and its siblings."""
        fields = (value for _, value in ast.iter_fields(self.parents[statement]))
        return next(value for value in fields if isinstance(value, list) and statement in value)

    def after(self, statement: ast.stmt) -> list[ast.stmt]:
        block = self.block(statement)
        return block[block.index(statement) + 1 :]

    def function_at(self, line: int) -> Function | None:
        return next(
            (f for f in reversed(self.functions) if f.lineno <= line <= (f.end_lineno or 0)), None
        )

    def starts_its_line(self, statement: ast.stmt) -> bool:
        line, column = self.span(statement)[:2]
        return not self.lines[line - 1][: column - 1].strip()

    def is_elif(self, statement: ast.stmt) -> bool:
        return isinstance(statement, ast.If) and self.text(statement).startswith("elif")

    def free_name(self, wanted: str, near: ast.AST, taken: Sequence[str] = ()) -> str:
        scope = list(ast.walk(self.scope(near)))
        used = {*taken, *(node.id for node in scope if isinstance(node, ast.Name))}
        used |= {node.arg for node in scope if isinstance(node, ast.arg)}
        choices = (wanted, *(f"{wanted}_{number}" for number in range(2, len(used) + 3)))
        return next(name for name in choices if name not in used)


def _is_near(node: Any, span: Span) -> bool:
    """Whether it may share a line with `span`. A definition's lines leave out its decorators."""
    first = (getattr(node, "decorator_list", None) or [node])[0]
    return not hasattr(node, "lineno") or (first.lineno <= span[2] and span[0] <= node.end_lineno)


def walk(nodes: Iterable[ast.AST], kind: type | UnionType) -> Iterator[Any]:
    """The nodes of a kind in `nodes`, in order, without looking into the functions they define."""
    return (each for node in nodes for each in _within(node) if isinstance(each, kind))


@lru_cache(maxsize=4096)
def _within(top: ast.AST) -> list[ast.AST]:
    found, stack = [], [top]
    while stack:
        found.append(node := stack.pop())
        if not isinstance(node, _DEFINITIONS):
            stack += reversed([*ast.iter_child_nodes(node)])
    return found
