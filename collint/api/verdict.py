"""All that the analysis says about one project, before any option narrows it, and its caching."""

from __future__ import annotations

import marshal
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from collint.api.cache import Cache, checker_stamp, digest
from collint.api.codes import NAMES, UNREADABLE
from collint.api.explanations import Explanation, Explanations
from collint.api.files import Files
from collint.api.inventory import BLIND_SPOT, UNFINISHED, Recognised
from collint.api.progress import Progress
from collint.api.project import Project, Unreadable
from collint.api.rows import finding_of
from collint.api.solutions import Solutions
from collint.api.trees import CRASHED, Trees
from collint.domain.witness import Note, Site
from collint.frontend.codec import Packed
from collint.frontend.limits import run_with_deep_stack
from collint.index.layout import is_test_file
from collint.report import Finding

if TYPE_CHECKING:
    from collint.solve.solution import Solution


@dataclass(frozen=True)
class Verdict:
    """Paths start at the project root. Ignore comments have been applied."""

    findings: tuple[Finding, ...]
    suppressed: tuple[Finding, ...]
    unproven: tuple[Recognised, ...]
    """The most suspicious first."""
    sightings: tuple[Note, ...]
    unfinished: int
    unmatched: tuple[str, ...]
    faults: tuple[tuple[str, int, str], ...]


class Verdicts:
    """Each stage keeps its own results, so an edit stops at the first that it does not change."""

    def __init__(self, cache: Cache, jobs: int | None) -> None:
        self._cache = cache
        self._trees = Trees(cache, jobs)
        self._solutions = Solutions(cache, jobs)
        self._explanations = Explanations(cache)

    def reach(self, project: Project, progress: Progress | None) -> Verdict:
        key = _key(project)
        if packed := self._cache.get(key):
            return _unpack(packed)

        def work() -> Verdict:
            trees = self._trees.load(project, progress)
            modules = {path: each for path, each in trees.items() if isinstance(each, Packed)}
            broken = {path: each for path, each in trees.items() if isinstance(each, Unreadable)}
            steps = progress and partial(progress, "analysing")
            solution = self._solutions.solve(project, modules, steps)
            files = Files(project, self._cache)
            explanation = self._explanations.of(project, solution, files)
            verdict = _assemble(solution, explanation, modules, broken, files)
            if not project.unsaved and not any(each is CRASHED for each in broken.values()):
                self._cache.put(key, _pack(verdict))
            return verdict

        return run_with_deep_stack(work)


def _key(project: Project) -> bytes:
    config = project.config
    inputs = (project.settings, config.uneven_data, config.generate_strategy, [*project.sources])
    return digest(
        checker_stamp(),
        ascii(inputs).encode(),
        *(
            b"+" + data if isinstance(data, bytes) else ascii(data).encode()
            for data in project.sources.values()
        ),
    )


def _assemble(
    solution: Solution,
    explanation: Explanation,
    modules: Iterable[str],
    broken: Mapping[str, Unreadable],
    files: Files,
) -> Verdict:
    from collint.api.suppressions import Suppressions

    comments = {path: each for path in modules if (each := Suppressions(path, files))}

    def is_settled(path: str, line: int) -> bool:
        return path in comments and comments[path].settles(line)

    findings = [_unreadable(path, reason) for path, reason in broken.items()]
    suppressed: list[Finding] = []
    for finding in explanation.findings:
        is_hidden = finding.path in comments and comments[finding.path].hides(finding)
        (suppressed if is_hidden else findings).append(finding)
    unproven = tuple(each for each in explanation.unproven if not is_settled(each.path, each.line))
    sightings, unfinished = [], set[tuple[str, str]]()
    for kind, site, description in solution.notes:
        if kind in (BLIND_SPOT, "unfinished"):
            if site.path in comments and is_settled(site.path, files.span(site)[0]):
                continue
            if kind == "unfinished":
                unfinished.add((site.path, site.scope))
                description += UNFINISHED
            sightings.append(Note(BLIND_SPOT, site, description))
        elif kind != "reveal":
            sightings.append(Note(kind, site, description))

    doubt = ""
    if not all(map(is_test_file, broken)):
        doubt = "a file of the project could not be analysed, so the comment may still be needed"
    elif solution.faults:
        doubt = "a function could not be analysed, so the comment may still be needed"
    findings += (finding for each in comments.values() for finding in each.unused(doubt))
    faults = {(site.path, files.span(site)[0], error) for site, error in solution.faults}
    return Verdict(
        tuple(findings),
        tuple(suppressed),
        unproven,
        tuple(sightings),
        len(unfinished | {site[:2] for site, _ in solution.faults}),
        solution.unmatched,
        tuple(sorted(faults)),
    )


def _unreadable(path: str, reason: Unreadable) -> Finding:
    message, line, column = reason
    span = (line, column, line, column + 1)
    advice = "nothing in this file was checked; repair it, or list it under `exclude`"
    return Finding(UNREADABLE, NAMES[UNREADABLE], "error", message, path, *span, help=advice)


def _pack(verdict: Verdict) -> bytes:
    plain: Any = (
        [astuple(each) for each in verdict.findings],
        [astuple(each) for each in verdict.suppressed],
        [tuple(each) for each in verdict.unproven],
        [(kind, tuple(site), description) for kind, site, description in verdict.sightings],
    )
    return marshal.dumps((*plain, verdict.unfinished, verdict.unmatched, verdict.faults))


def _unpack(packed: bytes) -> Verdict:
    findings, suppressed, unproven, sightings, *rest = marshal.loads(packed)
    return Verdict(
        tuple(map(finding_of, findings)),
        tuple(map(finding_of, suppressed)),
        tuple(Recognised(*each) for each in unproven),
        tuple(Note(kind, Site(*site), description) for kind, site, description in sightings),
        *rest,
    )
