"""The rewrites of statements: moving them into or out of a block, adding and removing them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

import libcst as cst

from collint.fixes.comments import SUPPRESSION
from collint.fixes.text import TextEdit, insert
from collint.fixes.tree import Tree

Statement = cst.SimpleStatementLine | cst.BaseCompoundStatement


def statements_between(tree: Tree, start: int, end: int) -> list[Statement]:
    """The statement on the line of `start`, and those after it that begin before `end`."""
    line = tree.lines.number(start)
    blocks: list[cst.Module | cst.IndentedBlock] = [tree.module, *tree.nodes(cst.IndentedBlock)]
    for block in blocks:
        body = [each for each in block.body if isinstance(each, Statement)]
        for index, first in enumerate(body):
            if tree.first_line(first) == line:
                return [first, *(each for each in body[index + 1 :] if tree.start(each) < end)]
    return []


def wrap_in_with(tree: Tree, run: Sequence[Statement], manager: str) -> list[TextEdit]:
    if (item := _item_to_follow(tree, run)) is not None:
        return [insert(tree.extent(item)[1], f", {manager}")]
    first = tree.first_line(run[0]) - _suppressing_lines(run[0])
    return _indent_under(tree, run, first, f"with {manager}:")


def guard(tree: Tree, run: Sequence[Statement], test: str) -> list[TextEdit]:
    first = tree.first_line(run[0]) - len(_comments_above(run[0]))
    return _indent_under(tree, run, first, f"if {test}:")


def unguard(tree: Tree, branch: cst.If) -> list[TextEdit]:
    """Take the header off an `if`. Any `else` stays, and so joins the last inner statement."""
    lines, body = tree.lines, branch.body
    assert isinstance(body, cst.IndentedBlock)
    first, last = tree.first_line(branch), tree.first_line(body.header)
    outer, inner = _indent(tree, branch), _indent(tree, body.body[0])
    comment = body.header.comment
    kept = f"{outer}{comment.value}{lines.newline(last)}" if comment else ""
    edits = [TextEdit(lines.start(first), lines.start(last + 1), kept)]
    for line in tree.movable_lines(last + 1, _last_line(tree, branch, body)):
        if lines[line].startswith(inner):
            edits.append(TextEdit(lines.start(line), lines.start(line) + len(inner), outer))
    return edits


def add_above(tree: Tree, statement: Statement, code: Sequence[str]) -> list[TextEdit]:
    line = tree.first_line(statement) - len(_comments_above(statement))
    return [tree.lines.insert_above(line, _laid_out(tree, statement, code))]


def add_below(tree: Tree, statement: Statement, code: Sequence[str]) -> list[TextEdit]:
    line = _last_line(tree, statement, statement)
    return [tree.lines.insert_below(line, _laid_out(tree, statement, code))]


def remove(tree: Tree, statement: Statement) -> list[TextEdit]:
    first, last = tree.first_line(statement), tree.last_line(statement)
    return [TextEdit(tree.lines.start(first), tree.lines.start(last + 1), "")]


def is_managed_by(tree: Tree, statement: Statement, manager: str) -> bool:
    blocks = (block for block in tree.nodes(cst.With) if statement in block.body.body)
    return any(tree.source(item.item) == manager for block in blocks for item in block.items)


def _indent_under(tree: Tree, run: Sequence[Statement], first: int, header: str) -> list[TextEdit]:
    lines, indent, step = tree.lines, _indent(tree, run[0]), _step(tree, run[0])
    edits = [lines.insert_above(first, (indent + header).split("\n"))]
    for line in tree.movable_lines(first, _last_line(tree, run[0], run[-1])):
        feed = lines.indent(line).rfind("\f") + 1
        # A comment or a continuation to the left of the statements stays where it is.
        if lines[line].startswith(indent, feed):
            edits.append(insert(lines.start(line) + feed + len(indent), step))
    return edits


def _laid_out(tree: Tree, beside: Statement, code: Sequence[str]) -> list[str]:
    indent, step = _indent(tree, beside), _step(tree, beside)
    texts = (indent + (step + text[1:] if text.startswith("\t") else text) for text in code)
    return [line for text in texts for line in text.split("\n")]


def _indent(tree: Tree, statement: cst.CSTNode) -> str:
    return tree.lines.indent(tree.first_line(statement)).rpartition("\f")[2]


def _step(tree: Tree, statement: Statement) -> str:
    """One more level of indentation, in the style of this part of the file."""
    return getattr(statement.body, "indent", None) or tree.module.default_indent


def _comments_above(statement: Statement) -> list[cst.Comment]:
    """The comments that touch the statement, nearest first."""
    comments = takewhile(bool, (line.comment for line in reversed(statement.leading_lines)))
    return [comment for comment in comments if comment]


def _suppressing_lines(statement: Statement) -> int:
    """How many lines above a statement must move with it, for a suppression there to reach it."""
    comments = enumerate(_comments_above(statement), 1)
    return max((n for n, each in comments if SUPPRESSION.search(each.value)), default=0)


def _item_to_follow(tree: Tree, run: Sequence[Statement]) -> cst.BaseExpression | None:
    """The end of the header of a `with` that holds only these statements, and so can take one more.

    That saves indenting them.
    """
    for block in tree.nodes(cst.With):
        plain = block.asynchronous is None and not isinstance(block.lpar, cst.LeftParen)
        if plain and list(block.body.body) == list(run):
            item = block.items[-1]
            return item.item if item.asname is None else item.asname.name
    return None


def _last_line(tree: Tree, first: Statement, node: cst.CSTNode) -> int:
    """The last line of `node`, counting the comments after it that lie deeper than `first`."""
    lines = tree.lines
    depth = len(lines.indent(tree.first_line(first)))
    last = tree.last_line(node)
    for line in range(last + 1, len(lines) + 1):
        if lines[line].lstrip().startswith("#") and len(lines.indent(line)) > depth:
            last = line
        elif lines[line].strip():
            break
    return last
