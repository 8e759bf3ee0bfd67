"""The rewrites of expressions: wrapping one in a call, and rerouting a method call."""

from __future__ import annotations

import re
from collections.abc import Sequence

import libcst as cst

from collint.fixes.errors import FixError
from collint.fixes.layout import append_items, realign
from collint.fixes.text import TextEdit, insert
from collint.fixes.tree import Tree


def wrap_in_call(
    tree: Tree, node: cst.BaseExpression, function: str, arguments: Sequence[str]
) -> list[TextEdit]:
    """`node` becomes `function(node, *arguments)`."""
    start, end = tree.extent(node)
    name = _spaced(tree, start, function)
    needs_parentheses = isinstance(node, cst.Tuple | cst.Yield) or (
        isinstance(node, cst.GeneratorExp) and bool(arguments)
    )
    if len(node.lpar) == 1 and not needs_parentheses:
        # Parentheses that only group become those of the call.
        return [
            insert(start, name),
            *realign(tree, start, end, len(name)),
            *append_items(tree, [(tree.start(node), tree.end(node))], end - 1, arguments),
        ]
    left, right = ("(", ")") if needs_parentheses and not node.lpar else ("", "")
    opening = f"{name}({left}"
    return [
        insert(start, opening),
        *realign(tree, start, end, len(opening)),
        insert(end, ", ".join([right, *arguments]) + ")"),
    ]


def reroute_method(
    tree: Tree, node: cst.BaseExpression, function: str, arguments: Sequence[str]
) -> list[TextEdit]:
    """`receiver.method(...)` becomes `function(receiver, ..., *arguments)`."""
    if not (isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute)) or node.func.lpar:
        raise FixError("the call is not written as receiver.method(...)")
    receiver = node.func.value
    if isinstance(receiver, cst.Call) and receiver.func.deep_equals(cst.Name("super")):
        raise FixError(f"super() cannot be passed to {function} in place of the model")

    start, end = tree.extent(receiver)
    inside, closer = tree.end(node.whitespace_after_func) + 1, tree.end(node) - 1
    opening = _spaced(tree, start, function) + "("
    kept = _comments_between(tree, end, inside)
    if not node.args:
        added = "".join(f", {text}" for text in arguments)
        return [insert(start, opening), TextEdit(end, inside, added + kept)]

    items = [(tree.start(item), tree.extent(item.value)[1]) for item in node.args]
    first, last = items[0][0], node.args[-1].value
    edits = append_items(tree, items, closer, arguments)
    if isinstance(last, cst.GeneratorExp) and not last.lpar:
        edits = [insert(first, "("), insert(items[-1][1], ")"), *edits]
    if kept:
        return [insert(start, opening), TextEdit(end, inside, f",{kept}"), *edits]
    if tree.starts_line(first):
        return [*_hang_receiver(tree, (start, end), opening, inside, items), *edits]
    if tree.lines.number(start) == tree.lines.number(first):
        edits += realign(tree, first, closer, start + len(opening) - first)
    return [insert(start, opening), TextEdit(end, first, ", "), *edits]


def _hang_receiver(
    tree: Tree,
    receiver: tuple[int, int],
    opening: str,
    inside: int,
    items: Sequence[tuple[int, int]],
) -> list[TextEdit]:
    """Move the receiver down among arguments that start below the opening parenthesis."""
    lines, first = tree.lines, items[0][0]
    line = lines.number(inside)
    comment = tree.text[inside : lines.end(line)]
    moved = insert(receiver[0], opening + comment + lines.newline(line) + lines.before(first))
    next_line = lines.number(first) == line + 1
    alone = all(tree.starts_line(start) for start, _ in items) and (
        len(items) > 1 or tree.text.startswith(",", items[0][1])
    )
    if next_line and not alone:
        return [moved, TextEdit(receiver[1], first, ", ")]
    return [moved, TextEdit(receiver[1], lines.end(line), ",")]


def _comments_between(tree: Tree, start: int, end: int) -> str:
    """The comments round `.method`, with the line breaks that follow them."""
    return "".join(re.findall(r"[ \t]*#[^\r\n]*\s*", tree.text[start:end]))


def _spaced(tree: Tree, offset: int, name: str) -> str:
    """The name, kept apart from a keyword that touches it, as in `if(done):`."""
    return f" {name}" if tree.text[offset - 1 : offset].isalnum() else name
