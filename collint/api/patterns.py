"""Path patterns in the syntax of .gitignore."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable

from collint.api.paths import relative, within
from collint.api.text import portable
from collint.errors import CollintError

_MALFORMED = (ValueError, re.error)


class Patterns:
    """Patterns that apply to what lies under one folder."""

    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        from pathspec import GitIgnoreSpec

        self._folder = folder
        with warnings.catch_warnings(action="ignore"):  # `re` warns about patterns like `[[a]`.
            self._spec = GitIgnoreSpec.from_lines(map(portable, lines))

    def verdict(self, path: str, *, is_folder: bool = False) -> bool | None:
        """True if `path` is matched, False if a `!` pattern takes it back, otherwise None."""
        if path == self._folder or not within(path, self._folder):
            return None
        name = portable(relative(path, self._folder))
        return self._spec.check_file(name + "/" * is_folder).include


def user_patterns(folder: str, patterns: Iterable[str], where: str) -> Patterns:
    """Patterns that a user typed, so `./x` and absolute paths under `folder` count too."""
    lines = []
    for pattern in patterns:
        line = pattern.replace(os.sep, "/")
        if os.path.isabs(pattern) and within(pattern, folder):
            line = "/" + relative(pattern, folder)
        line = line[1:] if line.startswith("./") else line
        if not _is_valid(line):
            raise CollintError(f"{where}: {pattern!r} is not a valid path pattern")
        lines.append(line)
    return Patterns(folder, lines)


def ignore_file(folder: str, path: str) -> Patterns | None:
    """The patterns in a file like .gitignore. As in git, a malformed line matches nothing."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = file.read().split("\n")
    except OSError:
        return None
    try:
        return Patterns(folder, lines)
    except _MALFORMED:
        return Patterns(folder, filter(_is_valid, lines))


def _is_valid(line: str) -> bool:
    try:
        Patterns("", [line])
    except _MALFORMED:
        return False
    return True
