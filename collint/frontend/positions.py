"""Source positions for LibCST nodes, from one pass of its code generator.

LibCST's own `PositionProvider` costs three times the parse. This uses the private
`CodegenState` instead, and a test compares the two.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from contextlib import AbstractContextManager
from itertools import accumulate

import libcst as cst
from libcst._nodes.internal import CodegenState

from collint.report import Span

# A `nullcontext` made of built-ins, as it is entered for every node.
_NOTHING: AbstractContextManager[None] = type(
    "Nothing", (), {"__enter__": type(None), "__exit__": "".format}
)()
_LINE_END = re.compile(r"\r\n?|\n")
_DIRECTIVE = re.compile(r"collint|noqa", re.IGNORECASE)


def _concrete(*bases: type) -> frozenset[type]:
    kinds = (kind for kind in vars(cst).values() if isinstance(kind, type))
    return frozenset(kind for kind in kinds if not set(bases).isdisjoint(kind.__mro__))


# An expression's span includes its parentheses, so it is taken before and after its own code.
_WHOLE = _concrete(cst.BaseExpression, cst.BaseSuite, cst.Comment, cst.TrailingWhitespace)
# A statement starts at its first token, after any comments and indentation.
_FROM_KEYWORD = _concrete(
    cst.BaseSmallStatement,
    cst.BaseCompoundStatement,
    cst.ExceptHandler,
    cst.ExceptStarHandler,
    cst.MatchCase,
)
_ENDED = _WHOLE | _concrete(cst.BaseSmallStatement)


class _Recorder(CodegenState):
    def __init__(self, module: cst.Module) -> None:
        super().__init__(module.default_indent, module.default_newline)
        self.starts: dict[int, int] = {}
        self.ends: dict[int, int] = {}
        self.comments: list[cst.Comment] = []
        self.add_token = self.tokens.append  # type: ignore[method-assign,assignment]

    def before_codegen(self, node: cst.CSTNode) -> None:
        if type(node) in _WHOLE:
            self.starts[id(node)] = len(self.tokens)
            if type(node) is cst.Comment and _DIRECTIVE.search(node.value):
                self.comments.append(node)

    def after_codegen(self, node: cst.CSTNode) -> None:
        if type(node) in _ENDED:
            self.ends[id(node)] = len(self.tokens)

    def record_syntactic_position(  # type: ignore[override]
        self,
        node: cst.CSTNode,
        *,
        start_node: cst.CSTNode | None = None,
        end_node: cst.CSTNode | None = None,
    ) -> AbstractContextManager[None]:
        if type(node) in _FROM_KEYWORD:
            self.starts[id(node)] = len(self.tokens)
        return _NOTHING

    def pop_trailing_newline(self) -> None:
        """Keep the last newline, so that every recorded token index stays valid."""


class Positions:
    """Answers where the nodes of one module are. Lines and columns start at 1."""

    def __init__(self, module: cst.Module) -> None:
        recorder = _Recorder(module)
        module._codegen(recorder)
        self._starts, self._ends = recorder.starts, recorder.ends
        self._offsets = [0, *accumulate(map(len, recorder.tokens))]
        text = "".join(recorder.tokens)
        self._lines = [0, *(match.end() for match in _LINE_END.finditer(text))]
        self.comments = tuple((*self.start(node), node.value) for node in recorder.comments)

    def _at(self, token: int) -> tuple[int, int]:
        offset = self._offsets[token]
        line = bisect_right(self._lines, offset)
        return line, offset - self._lines[line - 1] + 1

    def line(self, node: cst.CSTNode) -> int:
        return bisect_right(self._lines, self._offsets[self._starts[id(node)]])

    def start(self, node: cst.CSTNode) -> tuple[int, int]:
        return self._at(self._starts[id(node)])

    def span(self, node: cst.CSTNode) -> Span:
        return (*self.start(node), *self._at(self._ends[id(node)]))

    def header(self, node: cst.CSTNode, body: cst.BaseSuite) -> Span:
        """From the keyword of a compound statement or clause to just after its colon."""
        return (*self.start(node), *self.start(body))
