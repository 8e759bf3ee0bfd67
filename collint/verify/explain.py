"""Find the static findings that account for what the run showed."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .. import api
from ..errors import CollintError
from ..report import Finding
from .outcome import Outcome
from .records import Frame, Site

_Line = tuple[str, int]
_Stack = tuple[Frame, ...]


@dataclass(frozen=True)
class Cause:
    code: str
    name: str
    message: str
    path: str
    line: int


class Uncleared(NamedTuple):
    """A finding that did not show in a run that agreed."""

    cause: Cause
    reached: bool


@dataclass(frozen=True)
class Explanation:
    causes: tuple[Cause, ...] = ()
    """Best match first."""
    uncleared: tuple[Uncleared, ...] = ()
    problem: str | None = None
    """Why the source could not be checked."""


def explain(outcome: Outcome) -> Explanation | None:
    """Match findings with the stacks of the divergence or, failing that, of a warning.

    Ranks can part ways well before it shows, for as long as equal collectives keep pairing up.
    """
    rows = [warning.views for warning in outcome.warnings]
    if outcome.divergence:
        rows.insert(0, outcome.divergence.next)
    elif outcome.verdict != "agreed" and not (rows and outcome.verdict == "unfinished"):
        return None
    scenes = [local_stacks(view.site for view in views) for views in rows]
    visited = local_stacks(outcome.sites) if outcome.verdict == "agreed" else set()
    paths = {frame.path for stacks in (*scenes, visited) for stack in stacks for frame in stack}
    if not paths:
        problem = "none of the source files in these stacks is on this machine"
        return Explanation(problem=problem) if scenes else None
    try:
        checked = check_source(sorted(paths))
    except CollintError as error:
        return Explanation(problem=str(error))
    findings = all_findings(checked)
    causes = next(filter(None, (fitting(findings, stacks) for stacks in scenes)), [])
    uncleared = [
        Uncleared(_cause(each), any(fitting([each], {stack}) for stack in visited))
        for each in checked.report.findings
        if visited and each in findings and each not in causes
    ]
    return Explanation(tuple(map(_cause, causes)), tuple(uncleared))


def check_source(paths: Sequence[str]) -> api.Outcome:
    try:
        return api.Session().run(paths)
    except CollintError:
        raise
    except Exception as error:  # A fault in the analysis must not cost the result of the run.
        raise CollintError(f"internal error: {error!r}") from error


def all_findings(checked: api.Outcome) -> list[Finding]:
    """Those about hangs. A weak or dismissed one that a run bears out counts like any other."""
    findings = (*checked.report.findings, *checked.hidden)
    return [finding for finding in findings if not finding.code.startswith("CLD0")]


def local_stacks(sites: Iterable[Site | None]) -> set[_Stack]:
    """The frames whose files are on this machine."""
    stacks = {site.stack for site in sites if site}
    return {
        tuple(f._replace(path=os.path.realpath(f.path)) for f in stack if os.path.isfile(f.path))
        for stack in stacks
    } - {()}


def fitting(findings: Iterable[Finding], stacks: set[_Stack]) -> list[Finding]:
    """Best first. A finding fits if some rank is in its function, at a line that it points to."""
    functions = {(frame.path, frame.function) for stack in stacks for frame in stack}
    lines = _telling_lines(stacks)
    ranked = []
    for finding in findings:
        path = os.path.realpath(finding.path)
        function = finding.scope.rpartition(".")[2] or "<module>"
        if (path, function) not in functions:
            continue
        own = {(path, line) for line in range(finding.line, finding.end_line + 1)} & lines
        cited = {(os.path.realpath(each.path), each.line) for each in finding.evidence} & lines
        if own or cited:
            ranked.append(((finding.pedantic, -len(own | cited), -len(own)), finding))
    return [finding for _, finding in sorted(ranked, key=lambda pair: pair[0])]


def _cause(finding: Finding) -> Cause:
    return Cause(finding.code, finding.name, finding.message, finding.path, finding.line)


def _telling_lines(stacks: set[_Stack]) -> set[_Line]:
    """The lines in these stacks, less the outer calls through which all of them came."""
    shared = 0
    if len(stacks) > 1:
        for frames in zip(*(stack[:0:-1] for stack in stacks), strict=False):
            if len(set(frames)) > 1:
                break
            shared += 1
    return {(frame.path, frame.line) for stack in stacks for frame in stack[: len(stack) - shared]}
