"""Asks the rules about a solution, and keeps their answers while those hold.

Choosing a fix parses and searches each file that has a finding, and most edits touch none of them.
"""

from __future__ import annotations

import os
from dataclasses import astuple
from typing import TYPE_CHECKING, Any, NamedTuple

from collint.api.cache import Cache, checker_stamp, digest
from collint.api.files import Files
from collint.api.inventory import Recognised
from collint.api.project import Project
from collint.api.rows import finding_of
from collint.domain.witness import Site
from collint.report import Finding, Span

if TYPE_CHECKING:
    from collint.solve.solution import Solution


class Explanation(NamedTuple):
    """Ignore comments have not been applied."""

    findings: list[Finding]
    unproven: list[Recognised]


class _Watched:
    """Notes the digest of each file that the rules look at."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self.digests: dict[str, bytes] = {}

    def span(self, site: Site) -> Span:
        self.source(site.path)
        return self._files.span(site)

    def source(self, path: str) -> bytes:
        data = self._files.source(path)
        if path not in self.digests:
            self.digests[path] = digest(data)
        return data


class Explanations:
    """A project has one entry in the cache, which replaces its predecessor."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._latest: dict[str, Any] = {}

    def of(self, project: Project, solution: Solution, files: Files) -> Explanation:
        """Call it inside `run_with_deep_stack`."""
        from collint.solve.packing import pack, unpack

        key = digest(b"explanation", checker_stamp(), os.fsencode(project.root))
        choices = (project.config.uneven_data, project.config.generate_strategy)
        given = (choices, solution.partings)
        kept = self._latest.get(project.root)
        if kept is None and (stored := self._cache.get(key)):
            kept = unpack(stored)
        if kept is None or kept[0] != given or _has_changed(kept[1], files):
            watched = _Watched(files)
            kept = (given, watched.digests, *_ask_the_rules(project, solution, watched))
            if not project.unsaved:
                self._cache.put(key, pack(kept))
        _, _, findings, unproven = self._latest[project.root] = kept
        return Explanation([*map(finding_of, findings)], [*map(Recognised._make, unproven)])


def _has_changed(digests: dict[str, bytes], files: Files) -> bool:
    return any(digest(files.source(path)) != old for path, old in digests.items())


def _ask_the_rules(project: Project, solution: Solution, files: _Watched) -> tuple[Any, Any]:
    import collint_rules

    choices = collint_rules.FixChoices(project.config.uneven_data, project.config.generate_strategy)
    found = collint_rules.findings(solution, files, choices)
    return [*map(astuple, found)], collint_rules.unproven(solution, files, found)
