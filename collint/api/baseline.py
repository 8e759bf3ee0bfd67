"""Baselines: lists of known findings that a check leaves out."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from collint.api.codes import NAMES, UNREADABLE
from collint.api.paths import absolute, relative, within
from collint.api.project import Project
from collint.api.text import excerpt, portable, read_document, source_lines, without_layout
from collint.errors import CollintError
from collint.report import Finding

VERSION = 1


@dataclass(frozen=True, order=True)
class Entry:
    """What identifies a finding while the lines round it come and go."""

    path: str
    scope: str
    code: str
    source: str = field(compare=False)
    essence: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "essence", without_layout(self.source))

    def __str__(self) -> str:
        scope = f" in {self.scope}" if self.scope else ""
        source = f": {self.source}" if self.source else ""
        return f"{self.code} at {self.path}{scope}{source}"


class Candidate(NamedTuple):
    """A finding of a reported file."""

    finding: Finding
    source: bytes
    selected: bool


class Baseline:
    """One baseline file, compared with the findings of one run."""

    def __init__(self, path: str, cwd: str, *, updating: bool) -> None:
        self.path = path
        self.label = relative(path, cwd)
        self._updating = updating
        if not os.path.exists(path) and not updating:
            raise CollintError(
                f"the baseline {self.label} does not exist; create it with --update-baseline"
            )
        text = read_document(path, f"the baseline {self.label}") if os.path.exists(path) else ""
        self._unmatched = Counter[Entry]() if updating and not text else _parse(text, self.label)
        self._matched = Counter[Entry]()
        self._anchors: set[str] = set()
        self._checked: set[str] = set()

    def absorb(self, project: Project, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Match one project's findings with entries, and return those that are new."""
        folder = os.path.dirname(self.path)
        anchor = folder if within(project.root, folder) else project.root
        paths = {
            name: portable(relative(absolute(name, project.root), anchor))
            for name in project.reported
        }
        self._anchors.add(anchor)
        self._checked.update(paths.values())
        new = []
        for candidate in candidates:
            finding = candidate.finding
            path = paths[finding.path]
            if finding.code == UNREADABLE:
                self._checked.discard(path)
                entry = Entry(path, "", finding.code, "")
            else:
                source = excerpt(source_lines(candidate.source), finding)
                entry = Entry(path, portable(finding.scope), finding.code, source)
            if self._unmatched[entry] > 0:
                self._unmatched[entry] -= 1
                self._matched[entry] += 1
            elif self._updating and candidate.selected:
                self._matched[entry] += 1
            else:
                new.append(candidate)
        return new

    def stale(self, targets: Sequence[str]) -> list[Entry]:
        """The entries that match nothing, although the run would have found them."""
        return sorted(
            entry
            for entry in self._unmatched.elements()
            if entry.path in self._checked or self._is_deleted(entry.path, targets)
        )

    def _is_deleted(self, name: str, targets: Sequence[str]) -> bool:
        paths = [absolute(name, anchor) for anchor in self._anchors]
        is_covered = any(within(path, target) for path in paths for target in targets)
        return is_covered and not any(map(os.path.exists, paths))

    def save(self, targets: Sequence[str]) -> int:
        """Write what was found, and what this run could not judge. Returns how many that is."""
        entries = self._matched + self._unmatched - Counter(self.stale(targets))
        rows = [
            {"path": e.path, "code": e.code, "scope": e.scope, "source": e.source, "count": count}
            for e, count in sorted(entries.items())
        ]
        draft = f"{self.path}.{os.urandom(4).hex()}.tmp"
        try:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            with open(draft, "x", encoding="utf-8", newline="\n") as file:
                file.write(json.dumps({"version": VERSION, "entries": rows}, indent=2) + "\n")
            with suppress(FileNotFoundError):
                os.chmod(draft, os.stat(self.path).st_mode)
            os.replace(draft, self.path)
        except OSError as error:
            with suppress(OSError):
                os.unlink(draft)
            raise CollintError(f"cannot write {self.label}: {error.strerror}") from None
        return entries.total()


def _parse(text: str, label: str) -> Counter[Entry]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = "it has merge conflict markers" if "\n<<<<<<<" in f"\n{text}" else error
        raise CollintError(f"the baseline {label} is not valid JSON: {cause}") from None
    if not isinstance(document, dict) or "version" not in document:
        raise CollintError(f"{label} is not a collint baseline: it has no version")
    if document["version"] != VERSION:
        raise CollintError(
            f"the baseline {label} has version {document['version']!r}, "
            f"and this collint reads version {VERSION}"
        )
    if not isinstance(document.get("entries"), list):
        raise CollintError(f"{label} is not a collint baseline: it has no list of entries")
    entries = Counter[Entry]()
    for number, row in enumerate(document["entries"], 1):
        try:
            entry, count = _parse_row(row)
        except ValueError as error:
            raise CollintError(f"the baseline {label}: entry {number} {error}") from None
        entries[entry] += count
    return entries


def _parse_row(row: object) -> tuple[Entry, int]:
    if not isinstance(row, dict):
        raise ValueError("is not an object")
    for key in ("path", "code", "scope", "source"):
        if not isinstance(row.get(key), str):
            raise ValueError(f"needs a string for {key!r}")
    if row["code"] not in NAMES:
        raise ValueError(f"has the unknown code {row['code']!r}")
    count = row.get("count", 1)
    if type(count) is not int or not 0 < count < 100_000:
        raise ValueError(f"has the count {count!r}, where a small positive number belongs")
    return Entry(portable(row["path"]), portable(row["scope"]), row["code"], row["source"]), count
