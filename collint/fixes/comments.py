"""Edits to suppression comments: taking codes out of one, and adding one."""

from __future__ import annotations

import re
from collections.abc import Collection

import libcst as cst

from collint.fixes.errors import FixError
from collint.fixes.text import TextEdit, insert
from collint.fixes.tree import Tree, tree_of
from collint.frontend.limits import run_with_deep_stack

SUPPRESSION = re.compile(
    r"#+\s*(?:collint\s*:\s*ignore\b(?:\s*\[(?P<ours>[^\]]*)\])?"
    r"|noqa\s*:\s*(?P<noqa>[A-Z]+\d+(?:[\s,]+[A-Z]+\d+)*))",
    re.IGNORECASE,
)
_CODE = re.compile(r"[^\s,]+")
# A reason may cite "#123". Any other "#" starts a comment for another tool or for the reader.
_NEXT_COMMENT = re.compile(r"(?<=\s)#(?!\d)|#(?=\s)")


def drop_codes(tree: Tree, offset: int, codes: Collection[str]) -> list[TextEdit]:
    """Take `codes`, or else all of collint's, out of the suppression at or after `offset`."""
    comment = next(
        (node for node in tree.nodes(cst.Comment) if tree.start(node) <= offset < tree.end(node)),
        None,
    )
    if comment is None:
        raise FixError("the comment to change is not where the finding says")
    start, end = tree.start(comment), tree.end(comment)
    unwanted = {code.upper() for code in codes}
    for match in SUPPRESSION.finditer(tree.text, start, end):
        group = "noqa" if match["noqa"] else "ours"
        listed = _CODE.findall(match[group] or "")
        if unwanted:
            kept = [code for code in listed if code.upper() not in unwanted]
        else:
            kept = [code for code in listed if group == "noqa" and code[:3].upper() != "CLD"]
        if match.end() <= offset or (listed and kept == listed):
            continue
        if not kept:
            return [_remove(tree, match, start, end)]
        separator = next(iter(re.findall(r"[\s,]+", match[group].strip())))
        return [TextEdit(*match.span(group), separator.join(kept))]
    raise FixError("the comment does not hold that suppression")


def _remove(tree: Tree, match: re.Match[str], start: int, end: int) -> TextEdit:
    """Remove a suppression and its reason from the comment between `start` and `end`."""
    if following := _NEXT_COMMENT.search(tree.text, match.end(), end):
        return TextEdit(match.start(), following.start(), "")
    lines = tree.lines
    if match.start() == start and tree.starts_line(start):
        line = lines.number(start)
        return TextEdit(lines.start(line), lines.start(line + 1), "")
    before = lines.before(match.start())
    return TextEdit(match.start() - len(before) + len(before.rstrip()), end, "")


def suppression_edits(text: str, line: int, code: str) -> list[TextEdit]:
    """Edits that hide the finding with this code on this line, or a `FixError`."""
    return run_with_deep_stack(lambda: _suppress(tree_of(text), line, code))


def _suppress(tree: Tree, line: int, code: str) -> list[TextEdit]:
    # A line that ends in a string or a backslash has no room for a comment; a later one does.
    ends = (tree.first_line(node) for node in tree.nodes(cst.TrailingWhitespace))
    line = min((end for end in ends if end >= line), default=line)
    for comment in tree.nodes(cst.Comment):
        if tree.first_line(comment) == line:
            for match in SUPPRESSION.finditer(tree.text, tree.start(comment), tree.end(comment)):
                if (match["ours"] or "").strip():
                    return [insert(match.end("ours"), f", {code}")]
    end = tree.lines.end(line)
    code_end = tree.lines.start(line) + len(tree.lines[line].rstrip())
    return [TextEdit(code_end, end, f"  # collint: ignore[{code}]")]
