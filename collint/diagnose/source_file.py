"""One local file: its lines, its functions, and whether a frame from the job still fits it."""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path

from ..api.text import source_lines
from ..verify.records import Frame

Scope = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class SourceFile:
    def __init__(self, path: Path) -> None:
        self.tree: ast.Module | None = None
        """None if this Python cannot parse it."""
        self._lines: list[str] = []
        self._scopes: list[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef] = []
        try:
            self._lines = source_lines(path.read_bytes() if path.is_file() else b"")
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse("\n".join(self._lines))
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            return
        self._scopes = [node for node in ast.walk(self.tree) if isinstance(node, _DEFINITIONS)]

    def line(self, number: int) -> str:
        return self._lines[number - 1].strip() if 0 < number <= len(self._lines) else ""

    def scope(self, frame: Frame) -> Scope | None:
        """The function of the frame's name that holds its line."""
        if frame.function == "<module>":
            inside = any(each.body[0].lineno <= frame.line <= end(each) for each in self._scopes)
            return None if inside else self.tree
        named = [each for each in self._scopes if each.name == frame.function]
        return next((s for s in named[::-1] if s.lineno <= frame.line <= end(s)), None)

    def defines(self, function: str) -> bool:
        return function == "<module>" or any(each.name == function for each in self._scopes)

    def yields(self, frame: Frame) -> bool:
        nodes = walk_scope(self.scope(frame) or ast.Pass())
        return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)

    def fits(self, frame: Frame) -> bool:
        text = self.line(frame.line)
        if not text or text.startswith("#") or frame.source not in ("", text):
            return False
        is_anonymous = frame.function.startswith("<") and frame.function != "<module>"
        return self.tree is None or is_anonymous or self.scope(frame) is not None

    def has_moved(self, frame: Frame, callee: str) -> bool:
        """Whether the frame's function calls `callee` by name, but not where the frame is."""
        if (scope := self.scope(frame)) is None:
            return False
        calls = [
            node
            for node in walk_scope(scope)
            if isinstance(node, ast.Call) and called_name(node) == callee
        ]
        if not calls or any(call.lineno <= frame.line <= end(call) for call in calls):
            return False
        # These are reached without being named, as in `model(x)` or a decorator's wrapper.
        return callee not in ("forward", "__init__", "__call__", "__iter__", "__next__")


def end(node: ast.stmt | ast.expr | ast.ExceptHandler) -> int:
    return node.end_lineno or node.lineno


def called_name(call: ast.Call) -> str:
    function = call.func
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def walk_scope(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes under `scope`, without the insides of the functions that it defines."""
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _DEFINITIONS):
            pending.extend(ast.iter_child_nodes(node))
