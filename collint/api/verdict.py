"""All that the analysis says about one project, before any option narrows it, and its caching."""

from __future__ import annotations

import marshal
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

from collint.api.cache import Cache, checker_stamp, digest
from collint.api.codes import NAMES, UNREADABLE
from collint.api.progress import Progress
from collint.api.project import Project, Unreadable
from collint.api.trees import CRASHED, Tree, Trees
from collint.frontend import ir
from collint.frontend.limits import run_with_deep_stack
from collint.report import Evidence, Finding, Fix, Rewrite


class Recognised(NamedTuple):
    """A sharded model, rank source, collective or communicating loop of unknown length."""

    kind: str
    path: str
    line: int
    description: str


@dataclass(frozen=True)
class Verdict:
    """Paths start at the project root. Ignore comments have been applied."""

    findings: tuple[Finding, ...]
    inventory: tuple[Recognised, ...]
    unfinished: int
    unmatched: tuple[str, ...]
    faults: tuple[tuple[str, int, str], ...]
    suppressed: tuple[Finding, ...]


def reach_verdict(
    project: Project, trees: Trees, cache: Cache, progress: Progress | None
) -> Verdict:
    key = _key(project)
    if packed := cache.get(key):
        return _unpack(packed)

    def work() -> Verdict:
        loaded = trees.load(project, progress)
        verdict = _analyse(project, loaded, progress)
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


def _analyse(project: Project, trees: dict[str, Tree], progress: Progress | None) -> Verdict:
    import collint_rules
    from collint.analysis.layout import is_test_file
    from collint.analysis.run import analyze
    from collint.api.suppressions import apply_suppressions

    modules = {path: tree for path, tree in trees.items() if isinstance(tree, ir.Module)}
    broken = {path: tree for path, tree in trees.items() if isinstance(tree, Unreadable)}
    steps = None if progress is None else lambda done, total: progress("analysing", done, total)
    analysis = analyze(modules, project.settings, steps, None)
    choices = collint_rules.FixChoices(
        uneven_data=project.config.uneven_data, generate_strategy=project.config.generate_strategy
    )
    by_path: dict[str, list[Finding]] = {}
    for finding in collint_rules.findings(analysis, choices):
        by_path.setdefault(finding.path, []).append(finding)

    doubt = ""
    if not all(map(is_test_file, broken)):
        doubt = "a file of the project could not be analysed, so the comment may still be needed"
    elif analysis.faults:
        doubt = "a function could not be analysed, so the comment may still be needed"
    findings = [_unreadable(path, reason) for path, reason in broken.items()]
    for path, module in modules.items():
        source = project.sources[path]
        assert isinstance(source, bytes)
        findings += apply_suppressions(path, module, source, by_path.get(path, ()), doubt=doubt)
    inventory = tuple(Recognised(*item) for item in analysis.inventory if item.kind != "reveal")
    rest = (analysis.unfinished, analysis.unmatched, analysis.faults)
    shown = set(findings)
    suppressed = tuple(each for found in by_path.values() for each in found if each not in shown)
    return Verdict(tuple(findings), inventory, *rest, suppressed)


def _unreadable(path: str, reason: Unreadable) -> Finding:
    message, line, column = reason
    span = (line, column, line, column + 1)
    advice = "nothing in this file was checked; repair it, or list it under `exclude`"
    return Finding(UNREADABLE, NAMES[UNREADABLE], "error", message, path, *span, help=advice)


def _pack(verdict: Verdict) -> bytes:
    findings = tuple(map(astuple, verdict.findings))
    inventory: Any = tuple(map(tuple, verdict.inventory))
    rest = (verdict.unfinished, verdict.unmatched, verdict.faults)
    return marshal.dumps((findings, tuple(map(astuple, verdict.suppressed)), inventory, *rest))


def _unpack(packed: bytes) -> Verdict:
    findings, hidden, inventory, unfinished, unmatched, faults = marshal.loads(packed)
    recognised = tuple(Recognised(*item) for item in inventory)
    rest = (unfinished, unmatched, faults, tuple(map(_finding, hidden)))
    return Verdict(tuple(map(_finding, findings)), recognised, *rest)


def _finding(fields: tuple[Any, ...]) -> Finding:
    """The inverse of `astuple`, which turns the nested dataclasses into tuples too."""
    flat: Any = Finding(*fields)
    fix: Any = flat.fix and Fix(*flat.fix)
    finding: Finding = replace(
        flat,
        evidence=tuple(Evidence(*link) for link in flat.evidence),
        fix=fix and replace(fix, rewrites=tuple(Rewrite(*each) for each in fix.rewrites)),
    )
    return finding
