"""Applies a file's ignore comments to its findings, and reports those that hide nothing."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from collint.api.codes import NAMES, UNREADABLE, UNUSED_SUPPRESSION
from collint.api.files import Files
from collint.api.text import source_lines
from collint.frontend.nodes import Layout
from collint.report import Finding, Fix, Rewrite, Span

# One comment can hold directives for several tools. A `#` before a digit cites an issue.
_SEGMENT = re.compile(r"#+(?:[^#]|#(?=\d)|(?<!\s)#(?!\s))*")
_IGNORE = re.compile(r"#+\s*collint\s*:\s*ignore\b\s*(?:\[([^\]]*)\])?", re.IGNORECASE)
_NOQA = re.compile(r"#+\s*noqa\s*:\s*((?:[A-Z]+[0-9]+\b[\s,]*)+)", re.IGNORECASE)
_MENTION = re.compile(rb"#\s*(?:collint|noqa[^\r\n]*CLD)", re.IGNORECASE)
_WORD = re.compile(r"[^\s,]+")


class _Suppression(NamedTuple):
    span: Span
    codes: tuple[str, ...]
    """As written. Empty for a `collint: ignore` that names none."""
    is_shared: bool
    """It also holds other tools' codes."""
    lines: range


class Suppressions:
    """The ignore comments of one file."""

    def __init__(self, path: str, files: Files) -> None:
        self._path = path
        source = files.source(path)
        is_worth_reading = _MENTION.search(source) is not None
        self._all = list(_read(files.layout(path), source)) if is_worth_reading else []
        self._used: set[tuple[_Suppression, str]] = set()

    def __bool__(self) -> bool:
        return bool(self._all)

    def hides(self, finding: Finding) -> bool:
        return self._cover(finding.line, {finding.code})

    def settles(self, line: int) -> bool:
        """Whether a comment vouches for what is unproven on a line. Any hang's code does."""
        return self._cover(line, NAMES.keys() - {UNREADABLE, UNUSED_SUPPRESSION})

    def _cover(self, line: int, codes: Container[str]) -> bool:
        near = (each for each in self._all if line in each.lines)
        found = {(each, code) for each in near for code in each.codes if code.upper() in codes}
        self._used |= found
        return bool(found)

    def unused(self, doubt: str) -> Iterator[Finding]:
        """A CLD002 for each comment that has hidden and settled nothing so far.

        `doubt` says why the findings may be incomplete, which makes removing a comment unsafe.
        """
        for each in self._all:
            if any(code.upper() == UNUSED_SUPPRESSION for code in each.codes):
                continue
            unused = [code for code in each.codes if (each, code) not in self._used]
            if unused or not each.codes:
                yield _unused(self._path, each, unused, doubt)


def _read(layout: Layout, source: bytes) -> Iterator[_Suppression]:
    lines: list[str] = []
    for line, column, comment in layout.comments:
        for segment in _SEGMENT.finditer(comment):
            text = segment[0].rstrip()
            if ignore := _IGNORE.match(text):
                codes = words = _WORD.findall(ignore[1] or "")
            else:
                words = _WORD.findall(noqa[1]) if (noqa := _NOQA.match(text)) else []
                if not (codes := [word for word in words if word.upper().startswith("CLD")]):
                    continue
            lines = lines or source_lines(source)
            start = column + segment.start()
            yield _Suppression(
                (line, start, line, start + len(text)),
                tuple(dict.fromkeys(codes)),
                len(codes) < len(words),
                _reach(line, lines, layout.extents),
            )


def _reach(line: int, lines: Sequence[str], extents: Sequence[tuple[int, int]]) -> range:
    """The lines of the statement or header that a comment stands in, or else directly above."""
    while True:
        for first, last in extents:
            if first <= line <= last:
                return range(first, last + 1)
        if line >= len(lines) or not lines[line - 1].lstrip().startswith("#"):
            return range(line, line + 1)
        line += 1


def _unused(path: str, suppression: _Suppression, unused: Sequence[str], doubt: str) -> Finding:
    unknown = [code for code in unused if code.upper() not in NAMES]
    fix = None
    if not unused:
        message = "this ignore comment names no rule, so it hides nothing"
        advice = "name the rule in brackets, as in `# collint: ignore[CLD101] reason`"
    elif unknown:
        # Probably a typing slip, and removing the comment would lose its reason.
        message = f"this ignore comment names {', '.join(unknown)}, which is not a rule code"
        advice = "correct the code; `collint explain` lists them"
    else:
        listed = ", ".join(unused)
        message = f"this ignore comment hides no {listed} finding"
        whole = len(unused) == len(suppression.codes) and not suppression.is_shared
        action = "remove the comment" if whole else f"remove {listed} from the comment"
        advice = f"`collint fix` can {action}"
        if doubt:
            advice = f"`collint fix --unsafe-fixes` can {action}; {doubt}"
        rewrite = Rewrite("comment", suppression.span, arguments=() if whole else tuple(unused))
        fix = Fix("unsafe" if doubt else "safe", action, (rewrite,), doubt)
    name = NAMES[UNUSED_SUPPRESSION]
    return Finding(
        UNUSED_SUPPRESSION, name, "warning", message, path, *suppression.span, fix=fix, help=advice
    )
