"""Gathers the verdicts of one run's projects into what its caller sees."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from collint.api.baseline import Baseline, Candidate
from collint.api.codes import UNREADABLE
from collint.api.inventory import BLIND_SPOT, NOTEBOOK, UNSETTLED, Recognised
from collint.api.paths import absolute, relative
from collint.api.project import Project, Request
from collint.api.selection import Selection
from collint.api.verdict import Verdict
from collint.errors import CollintError
from collint.report import Finding, Report, Summary


@dataclass(frozen=True)
class Outcome:
    """A report and what a front end shows round it. Paths start at the working directory."""

    report: Report
    hidden: tuple[Finding, ...]
    """The findings that a comment, a baseline or the choice of rules kept out of the report."""
    inventory: tuple[Recognised, ...]
    """The unproven loops and branches of the reported files, the most suspicious first, and on
    request all else that `collint inspect` lists."""
    unsettled: Mapping[str, int]
    """How many unknown loops, unknown branches and blind spots the reported files have."""
    sources: Mapping[str, bytes]
    """The files that have findings, as they were checked."""
    warnings: tuple[str, ...]
    baselined: int
    """How many findings a baseline hid."""
    stale: tuple[str, ...]
    """A description of each baseline entry that matches nothing."""
    saved: Mapping[str, int]
    """How many findings each baseline holds, if they were updated."""


class Collector:
    def __init__(self, request: Request, baseline: str | None, *, updating: bool) -> None:
        self._request = request
        self._baseline = baseline
        self._updating = updating
        self._baselines: dict[str, Baseline] = {}
        self._findings: list[Finding] = []
        self._all: list[Finding] = []
        self._inventory: list[Recognised] = []
        self._sources: dict[str, bytes] = {}
        self._counts = Counter[str]()
        self.warnings: list[str] = []

    def open_baseline(self, project: Project) -> Baseline | None:
        path = self._baseline or project.config.baseline
        if path is not None and path not in self._baselines:
            self._baselines[path] = Baseline(path, self._request.cwd, updating=self._updating)
        return None if path is None else self._baselines[path]

    def add(
        self,
        project: Project,
        verdict: Verdict,
        selection: Selection,
        seen: Sequence[Recognised],
    ) -> None:
        """`seen` has the verdict's sightings with their lines, if the inventory is wanted."""

        def shown(path: str) -> str:
            return relative(absolute(path, project.root), self._request.cwd)

        def placed(finding: Finding) -> Finding:
            evidence = tuple(replace(link, path=shown(link.path)) for link in finding.evidence)
            related = tuple(replace(link, path=shown(link.path)) for link in finding.related)
            return replace(finding, path=shown(finding.path), evidence=evidence, related=related)

        everything = (*verdict.findings, *verdict.suppressed)
        self._all += [placed(each) for each in everything if each.path in project.reported]
        candidates = []
        for finding in sorted(verdict.findings, key=_position):
            source = project.sources[finding.path]
            if finding.path in project.reported:
                data = source if isinstance(source, bytes) else b""
                candidates.append(Candidate(finding, data, selection.wants(finding)))
            elif finding.code == UNREADABLE and selection.wants(finding):
                self.warnings.append(
                    f"{shown(finding.path)} is missing from the analysis: {finding.message}"
                )
        self._counts["selected"] += sum(each.selected for each in candidates)
        if baseline := self.open_baseline(project):
            candidates = baseline.absorb(project, candidates)
        for finding, data, selected in candidates:
            if selected:
                self._findings.append(placed(finding))
                self._sources[shown(finding.path)] = data

        notebooks = [Recognised(BLIND_SPOT, path, 1, NOTEBOOK) for path in project.notebooks]
        unproven = [item for item in verdict.unproven if item.path in project.reported]
        items = (*seen, *unproven, *notebooks)
        self._inventory += [item._replace(path=shown(item.path)) for item in items]
        places = {
            (kind, site)
            for kind, site, _ in verdict.sightings
            if kind != BLIND_SPOT or project.covers(site.path)
        }
        self._counts.update(kind for kind, _ in places)
        self._counts.update(item.kind for item in (*unproven, *notebooks))
        self._counts.update(files=len(project.reported), unfinished=verdict.unfinished)
        self.warnings += [
            f"{project.config.label}: the declaration {name!r} matches nothing in the project"
            for name in verdict.unmatched
        ]
        self.warnings += [
            f"{shown(path)}:{line}: this function is unchecked, through a bug in collint: {error}"
            for path, line, error in verdict.faults
        ]

    @property
    def files(self) -> int:
        return self._counts["files"]

    def finish(self) -> Outcome:
        counts, targets = self._counts, self._request.targets
        baselines = self._baselines.values()
        if self._updating and not baselines:
            raise CollintError("--update-baseline needs --baseline FILE, or the key `baseline`")
        summary = Summary(
            counts["files"], counts["sharded-model"], counts["collective"], counts["unfinished"]
        )
        shown = set(self._findings)
        return Outcome(
            Report(tuple(sorted(self._findings, key=_position)), summary),
            hidden=tuple(each for each in sorted(self._all, key=_position) if each not in shown),
            inventory=tuple(self._inventory),
            unsettled={kind: counts[kind] for kind in UNSETTLED},
            sources=self._sources,
            warnings=tuple(self.warnings),
            baselined=counts["selected"] - len(self._findings),
            stale=tuple(f"{b.label}: {entry}" for b in baselines for entry in b.stale(targets)),
            saved={b.label: b.save(targets) for b in baselines if self._updating},
        )


def _position(finding: Finding) -> tuple[str, int, int, str]:
    return finding.path, finding.line, finding.column, finding.code
