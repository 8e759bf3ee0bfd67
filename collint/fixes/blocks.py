"""The rewrite that moves a loop into a `with` block."""

from __future__ import annotations

from itertools import takewhile

import libcst as cst

from collint.fixes.comments import SUPPRESSION
from collint.fixes.text import TextEdit, insert
from collint.fixes.tree import Tree


def wrap_in_with(tree: Tree, loop: cst.For | cst.While, manager: str) -> list[TextEdit]:
    if (item := _item_to_follow(tree, loop)) is not None:
        return [insert(tree.extent(item)[1], f", {manager}")]
    lines = tree.lines
    first = tree.first_line(loop)
    indent = lines.indent(first).rpartition("\f")[2]
    first -= _suppressing_lines(loop)
    step = getattr(loop.body, "indent", None) or tree.module.default_indent
    edits = [lines.insert_above(first, [f"{indent}with {manager}:"])]
    for line in tree.movable_lines(first, _last_line(tree, loop)):
        feed = lines.indent(line).rfind("\f") + 1
        # A comment or a continuation to the left of the loop stays where it is.
        if lines[line].startswith(indent, feed):
            edits.append(insert(lines.start(line) + feed + len(indent), step))
    return edits


def is_managed_by(tree: Tree, loop: cst.For | cst.While, manager: str) -> bool:
    blocks = (block for block in tree.nodes(cst.With) if loop in block.body.body)
    return any(tree.source(item.item) == manager for block in blocks for item in block.items)


def _suppressing_lines(loop: cst.For | cst.While) -> int:
    """How many lines above the loop have to move with it, for a suppression there to reach it."""
    comments = takewhile(bool, (line.comment for line in reversed(loop.leading_lines)))
    found = (n for n, each in enumerate(comments, 1) if each and SUPPRESSION.search(each.value))
    return max(found, default=0)


def _item_to_follow(tree: Tree, loop: cst.For | cst.While) -> cst.BaseExpression | None:
    """The end of the header of a `with` that holds only this loop, and so can take one more item.

    That saves indenting the loop.
    """
    for block in tree.nodes(cst.With):
        plain = block.asynchronous is None and not isinstance(block.lpar, cst.LeftParen)
        if plain and list(block.body.body) == [loop]:
            item = block.items[-1]
            return item.item if item.asname is None else item.asname.name
    return None


def _last_line(tree: Tree, loop: cst.For | cst.While) -> int:
    """The last line of the loop, counting the comments that close its body."""
    lines = tree.lines
    depth = len(lines.indent(tree.first_line(loop)))
    last = tree.last_line(loop)
    for line in range(last + 1, len(lines) + 1):
        if lines[line].lstrip().startswith("#") and len(lines.indent(line)) > depth:
            last = line
        elif lines[line].strip():
            break
    return last
