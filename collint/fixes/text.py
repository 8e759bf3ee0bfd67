"""Text, its lines, and edits to it. Offsets count code points."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

BOM = "\ufeff"
# Not `str.splitlines`: to Python and to editors, a form feed or U+2028 does not end a line.
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class TextEdit(NamedTuple):
    """Replaces the text from `start` up to `end`."""

    start: int
    end: int
    text: str


def insert(offset: int, text: str) -> TextEdit:
    return TextEdit(offset, offset, text)


def split_lines(text: str) -> list[str]:
    """The lines with their endings."""
    return _LINE.findall(text)


def apply_edits(text: str, edits: Iterable[TextEdit]) -> str:
    """Make edits that do not overlap. Insertions at one offset keep their order."""
    pieces: list[str] = []
    done = 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        pieces += text[done : edit.start], edit.text
        done = edit.end
    return "".join([*pieces, text[done:]])


def difference(old: str, new: str) -> list[TextEdit]:
    """Small edits, in order, that turn `old` into `new`. None of them splits a CRLF."""
    before, after = split_lines(old), split_lines(new)
    starts = [0, *accumulate(map(len, before))]
    # Matching without the indentation pairs each line of a shifted block with its former self.
    left, right = ([line.lstrip(" \t") for line in lines] for lines in (before, after))
    edits = []
    for _, i, i_end, j, j_end in SequenceMatcher(None, left, right).get_opcodes():
        if i_end - i == j_end - j:
            pairs = zip(starts[i:i_end], before[i:i_end], after[j:j_end], strict=True)
            edits += [_trimmed(start, was, now) for start, was, now in pairs if was != now]
        else:
            edits.append(_trimmed(starts[i], "".join(before[i:i_end]), "".join(after[j:j_end])))
    return edits


def _trimmed(start: int, old: str, new: str) -> TextEdit:
    head = len(_shared_start(old, new).removesuffix("\r"))
    tail = len(_shared_start(old[head:][::-1], new[head:][::-1]).removesuffix("\n"))
    return TextEdit(start + head, start + len(old) - tail, new[head : len(new) - tail])


def _shared_start(one: str, other: str) -> str:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return one[: next(differing, len(other))]


class Lines:
    """Finds the way between offsets and lines, which start at 1 and after any byte-order mark."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._lines = split_lines(text.removeprefix(BOM))
        if not self._lines or self._lines[-1].endswith(("\n", "\r")):
            self._lines.append("")
        self._starts = list(accumulate(map(len, self._lines), initial=int(text.startswith(BOM))))

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, line: int) -> str:
        """The text of a line without its ending; empty outside the file."""
        return self._lines[line - 1].rstrip("\r\n") if 1 <= line <= len(self) else ""

    def start(self, line: int) -> int:
        return self._starts[min(max(line - 1, 0), len(self))]

    def end(self, line: int) -> int:
        return self.start(line) + len(self[line])

    def number(self, offset: int) -> int:
        return min(max(bisect_right(self._starts, offset), 1), len(self))

    def before(self, offset: int) -> str:
        """What precedes `offset` on its line."""
        return self.text[self.start(self.number(offset)) : offset]

    def indent(self, line: int) -> str:
        text = self[line]
        return text[: len(text) - len(text.lstrip(" \t\f"))]

    def newline(self, line: int) -> str:
        """The ending for a new line next to this one."""
        for text in reversed(self._lines[max(line - 2, 0) : line]):
            if ending := text[len(text.rstrip("\r\n")) :]:
                return ending
        return "\n"

    def insert_above(self, line: int, new: Iterable[str]) -> TextEdit:
        return insert(self.start(line), "".join(text + self.newline(line) for text in new))

    def insert_below(self, line: int, new: Iterable[str]) -> TextEdit:
        return insert(self.end(line), "".join(self.newline(line) + text for text in new))
