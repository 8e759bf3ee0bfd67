"""All that the analysis says about one project, before any option narrows it, and its caching."""

from __future__ import annotations

import marshal
from dataclasses import astuple, dataclass, replace
from typing import Any

from collint.api.cache import Cache, checker_stamp, digest
from collint.api.codes import NAMES, UNREADABLE
from collint.api.files import Files
from collint.api.inventory import BLIND_SPOT, UNFINISHED, Recognised
from collint.api.progress import Progress
from collint.api.project import Project, Unreadable
from collint.api.solutions import Solutions
from collint.api.trees import CRASHED, Tree, Trees
from collint.domain.witness import Note, Site
from collint.frontend.limits import run_with_deep_stack
from collint.index.layout import is_test_file
from collint.report import Evidence, Finding, Fix, Rewrite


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


def reach_verdict(
    project: Project, trees: Trees, solutions: Solutions, cache: Cache, progress: Progress | None
) -> Verdict:
    key = _key(project)
    if packed := cache.get(key):
        return _unpack(packed)

    def work() -> Verdict:
        loaded = trees.load(project, progress)
        verdict = _analyse(project, loaded, solutions, Files(project, cache), progress)
        is_whole = not any(tree is CRASHED for tree in loaded.values())
        if is_whole and not project.unsaved:
            cache.put(key, _pack(verdict))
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


def _analyse(
    project: Project,
    trees: dict[str, Tree],
    solutions: Solutions,
    files: Files,
    progress: Progress | None,
) -> Verdict:
    import collint_rules
    from collint.api.suppressions import Suppressions

    modules = {path: tree for path, tree in trees.items() if not isinstance(tree, Unreadable)}
    broken = {path: tree for path, tree in trees.items() if isinstance(tree, Unreadable)}
    steps = None if progress is None else lambda done, total: progress("analysing", done, total)
    solution = solutions.solve(project, modules, steps)
    choices = collint_rules.FixChoices(
        uneven_data=project.config.uneven_data, generate_strategy=project.config.generate_strategy
    )
    found = collint_rules.findings(solution, files, choices)
    comments = {path: each for path in modules if (each := Suppressions(path, files))}

    def is_settled(path: str, line: int) -> bool:
        return path in comments and comments[path].settles(line)

    findings = [_unreadable(path, reason) for path, reason in broken.items()]
    suppressed: list[Finding] = []
    for finding in found:
        is_hidden = finding.path in comments and comments[finding.path].hides(finding)
        (suppressed if is_hidden else findings).append(finding)
    listed = (Recognised(*each) for each in collint_rules.unproven(solution, files, found))
    unproven = tuple(each for each in listed if not is_settled(each.path, each.line))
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
        tuple(map(_finding, findings)),
        tuple(map(_finding, suppressed)),
        tuple(Recognised(*each) for each in unproven),
        tuple(Note(kind, Site(*site), description) for kind, site, description in sightings),
        *rest,
    )


def _finding(fields: tuple[Any, ...]) -> Finding:
    """The inverse of `astuple`, which turns the nested dataclasses into tuples too."""
    flat: Any = Finding(*fields)
    fix: Any = flat.fix and Fix(*flat.fix)
    finding: Finding = replace(
        flat,
        evidence=tuple(Evidence(*link) for link in flat.evidence),
        related=tuple(Evidence(*link) for link in flat.related),
        fix=fix and replace(fix, rewrites=tuple(Rewrite(*each) for each in fix.rewrites)),
    )
    return finding
