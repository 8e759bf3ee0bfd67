"""A LibCST tree whose nodes know their offsets in the real text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from typing import TypeVar, cast

import libcst as cst
from libcst.metadata import CodeRange, MetadataWrapper, PositionProvider

from collint.fixes.errors import FixError
from collint.fixes.text import BOM, Lines
from collint.frontend.limits import UnreadableSource, refuse_if_too_large
from collint.frontend.syntax import parse_text

N = TypeVar("N", bound=cst.CSTNode)


def parse(text: str) -> cst.Module:
    """Parse the text as the analysis does. Call it inside `run_with_deep_stack`."""
    plain = text.removeprefix(BOM).replace("\r\n", "\n").replace("\r", "\n")
    try:
        refuse_if_too_large(plain.encode())
        return parse_text(plain)
    except UnreadableSource as error:
        is_syntax = error.message.startswith("syntax error")
        reason = f"syntax error near line {error.line}" if is_syntax else error.message
        raise FixError(reason) from None
    except UnicodeError:
        raise FixError("LibCST cannot parse the file") from None


class Tree:
    """One version of one file."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = Lines(text)
        self.module = parse(text)
        wrapper = MetadataWrapper(self.module, unsafe_skip_copy=True)
        self._ranges: Mapping[cst.CSTNode, CodeRange] = wrapper.resolve(PositionProvider)
        self._generated = Lines(self.module.code)

    def nodes(self, kind: Callable[..., N]) -> Iterator[N]:
        """Every node of a kind, children before their parents."""
        # LibCST's classes are abstract base classes, for which `isinstance` is slow.
        return (cast(N, node) for node in self._ranges if kind in type(node).__mro__)

    def offset(self, line: int, column: int) -> int:
        """The offset of a position that LibCST gave, with its column counted from 0.

        LibCST counts in the code that it would generate, and that loses some whitespace, such as
        a form feed before a statement.
        """
        generated, real = self._generated[line], self.lines[line]
        if generated != real:
            blocks = SequenceMatcher(None, generated, real, autojunk=False).get_matching_blocks()
            shifts = [block.b - block.a for block in blocks[:-1] if block.a <= column]
            column += shifts[-1] if shifts else 0
        return self.lines.start(line) + min(column, len(real))

    def start(self, node: cst.CSTNode) -> int:
        """Where a node starts, inside any parentheses of its own."""
        position = self._ranges[node].start
        return self.offset(position.line, position.column)

    def end(self, node: cst.CSTNode) -> int:
        position = self._ranges[node].end
        if position.column == 0:
            return self.lines.start(position.line)
        return self.offset(position.line, position.column - 1) + 1

    def extent(self, node: cst.BaseExpression) -> tuple[int, int]:
        """Where an expression starts and ends, with its parentheses."""
        if node.lpar:
            return self.start(node.lpar[0]), self.end(node.rpar[-1])
        return self.start(node), self.end(node)

    def source(self, node: cst.BaseExpression) -> str:
        return self.text[self.start(node) : self.end(node)]

    def first_line(self, node: cst.CSTNode) -> int:
        return self._ranges[node].start.line

    def last_line(self, node: cst.CSTNode) -> int:
        return self._ranges[node].end.line

    def starts_line(self, offset: int) -> bool:
        return not self.lines.before(offset).strip()

    def movable_lines(self, first: int, last: int) -> list[int]:
        """Those of these lines whose indentation is layout: not blank, and not inside a string."""
        lines = range(first, last + 1)
        return [line for line in lines if self.lines[line].strip() and line not in self._in_string]

    @cached_property
    def _in_string(self) -> frozenset[int]:
        return frozenset(
            line
            for node in self.nodes(cst.BaseString)
            if not isinstance(node, cst.ConcatenatedString)
            for line in range(self.first_line(node) + 1, self.last_line(node) + 1)
        )


@lru_cache(maxsize=1)
def tree_of(text: str) -> Tree:
    """The tree of a text. An editor asks for several different changes to the same one."""
    return Tree(text)
