"""Keeps the layout of a bracketed list when something is added to it."""

from __future__ import annotations

from collections.abc import Sequence

from collint.fixes.text import TextEdit, insert
from collint.fixes.tree import Tree


def append_items(
    tree: Tree, items: Sequence[tuple[int, int]], closer: int, new: Sequence[str]
) -> list[TextEdit]:
    """Add `new` after the items at these extents, on lines of their own if those have theirs."""
    if not new:
        return []
    start, end = items[-1]
    lines = tree.lines
    last = lines.number(end)
    rest = tree.text[end : lines.end(last)].partition("#")[0].strip()
    one_per_line = all(tree.starts_line(item[0]) for item in items) and (rest or len(items) > 1)
    if not (one_per_line and lines.number(closer) > last and rest in ("", ",")):
        return [insert(end, "".join(f", {text}" for text in new))]
    added = [f"{lines.before(start)}{text}," for text in new]
    if rest:
        return [lines.insert_below(last, added)]
    return [insert(end, ","), lines.insert_below(last, [*added[:-1], added[-1][:-1]])]


def realign(tree: Tree, start: int, end: int, shift: int) -> list[TextEdit]:
    """Move continuation lines that are lined up under the text at `start`, which moves too."""
    lines = tree.lines
    first, column = lines.number(start), len(lines.before(start))
    following = tree.movable_lines(first + 1, lines.number(end))
    hanging = lines[first].partition("#")[0].rstrip().endswith(("(", "[", "{"))
    if hanging or not all(lines[line].startswith(" " * column) for line in following):
        return []
    edges = (lines.start(line) + column for line in following)
    return [TextEdit(edge + min(shift, 0), edge, " " * shift) for edge in edges]
