"""Decides which findings the options and the configuration ask for."""

from __future__ import annotations

from collint.api.codes import UNREADABLE
from collint.api.paths import absolute
from collint.api.patterns import user_patterns
from collint.api.project import Project
from collint.report import Finding


class Selection:
    """`select` replaces the configuration's `select` and `ignore`; `ignore` adds to either."""

    def __init__(
        self,
        project: Project,
        select: frozenset[str] | None,
        ignore: frozenset[str],
        pedantic: bool | None,
    ) -> None:
        config = project.config
        if select is None:
            select, ignore = config.select, config.ignore | ignore
        # A file that was not checked must not pass for a clean one, unless the user says so.
        self._codes = (select | {UNREADABLE}) - ignore
        self._pedantic = config.pedantic if pedantic is None else pedantic
        self._root = project.root
        self._per_file = [
            (user_patterns(project.root, [pattern], f"{config.label}: per-file-ignores"), codes)
            for pattern, codes in config.per_file_ignores.items()
        ]

    def wants(self, finding: Finding) -> bool:
        if finding.code not in self._codes or (finding.pedantic and not self._pedantic):
            return False
        path = absolute(finding.path, self._root)
        return not any(
            finding.code in codes and patterns.verdict(path) for patterns, codes in self._per_file
        )
