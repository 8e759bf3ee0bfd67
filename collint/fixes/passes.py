"""Checks, fixes and checks again, until no more fixes can be made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from collint.fixes import files
from collint.fixes.errors import FixError
from collint.fixes.packages import first_party_modules
from collint.fixes.plan import is_wanted, plan
from collint.report import Finding, Report

_MAX_PASSES = 10


class Change(NamedTuple):
    path: str
    old: bytes
    new: bytes


@dataclass
class Result:
    """What one run of `collint fix` did, or would do."""

    report: Report
    """The latest check."""
    changes: list[Change] = field(default_factory=list)
    fixed: list[Finding] = field(default_factory=list)
    left: list[Finding] = field(default_factory=list)
    failed: dict[Finding, str] = field(default_factory=dict)
    """Why the fix of a finding that is left could not be made."""


class Fixer:
    def __init__(
        self,
        check: Callable[[], Report],
        runtime_module: str,
        projects: Sequence[str],
        *,
        apply: bool,
        unsafe: bool,
    ) -> None:
        """Only files in the folders `projects` are changed."""
        self._projects = projects
        self._check, self._runtime_module = check, runtime_module
        self._apply, self._unsafe = apply, unsafe
        self._abandoned: dict[str, str] = {}
        self.result = Result(check())

    def run(self) -> None:
        """One fix can make another possible, or leave a suppression with nothing to hide."""
        result = self.result
        for _ in range(_MAX_PASSES):
            result.failed.clear()
            fixed = self._pass()
            result.left = [each for each in result.report.findings if each not in fixed]
            if not (fixed and self._apply):
                return
            result.report = self._check()
        result.left = list(result.report.findings)

    def _pass(self) -> list[Finding]:
        wanted = self._wanted(self.result.report)
        sources = {}
        for path in wanted.keys() - self._abandoned.keys():
            try:
                files.refuse_if_outside(Path(path), self._projects)
                sources[path] = files.read(Path(path))
            except FixError as error:
                self._abandoned[path] = str(error)
        # The report may be older than what was just read. This check comes after the reading and
        # before the comparison in `_fix`, so what it finds is true of those very bytes.
        confirmed = self._wanted(self._check()) if sources else {}
        fixed = []
        for path, findings in wanted.items():
            if path in sources:
                try:
                    if confirmed.get(path) != findings:
                        raise FixError(files.CHANGED)
                    fixed += self._fix(path, sources[path], findings)
                except FixError as error:
                    self._abandoned[path] = str(error)
            if path in self._abandoned:
                self.result.failed |= dict.fromkeys(findings, self._abandoned[path])
        return fixed

    def _wanted(self, report: Report) -> dict[str, list[Finding]]:
        by_path: dict[str, list[Finding]] = {}
        for finding in report.findings:
            if is_wanted(finding, unsafe=self._unsafe):
                by_path.setdefault(finding.path, []).append(finding)
        return by_path

    def _fix(self, path: str, old: bytes, findings: Sequence[Finding]) -> list[Finding]:
        file = Path(path)
        planned = plan(files.decode(old), findings, self._runtime_module, first_party_modules(file))
        self.result.failed |= planned.failed
        if planned.fixed:
            new = files.encode_like(old, planned.text)
            if self._apply:
                files.replace(file, old, new)
            elif files.read(file) != old:
                raise FixError(files.CHANGED)
            self.result.changes.append(Change(path, old, new))
            self.result.fixed += planned.fixed
        return planned.fixed
