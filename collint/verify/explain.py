"""Find the static findings that account for what the run showed."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import CollintError
from ..report import Finding
from .outcome import Outcome, View
from .records import Frame

_Line = tuple[str, int]
_Stack = tuple[Frame, ...]


@dataclass(frozen=True)
class Cause:
    code: str
    name: str
    message: str
    path: str
    line: int


@dataclass(frozen=True)
class Explanation:
    causes: tuple[Cause, ...] = ()
    """Best match first."""
    problem: str | None = None
    """Why the source could not be checked."""


def explain(outcome: Outcome) -> Explanation | None:
    """Match findings with the stacks of the divergence or, failing that, of a warning.

    Ranks can part ways well before it shows, for as long as equal collectives keep pairing up.
    """
    scenes = [_stacks(warning.views) for warning in outcome.warnings]
    if outcome.divergence:
        scenes.insert(0, _stacks(outcome.divergence.next))
    elif not scenes or outcome.verdict not in ("agreed", "unfinished"):
        return None
    paths = {frame.path for stacks in scenes for stack in stacks for frame in stack}
    if not paths:
        return Explanation(problem="none of the source files in these stacks is on this machine")
    try:
        findings = _check(sorted(paths))
    except CollintError as error:
        return Explanation(problem=str(error))
    except Exception as error:  # A fault in the analysis must not cost the result of the run.
        return Explanation(problem=f"internal error: {error!r}")
    return Explanation(next(filter(None, (_causes(findings, stacks) for stacks in scenes)), ()))


def _check(paths: Sequence[str]) -> Sequence[Finding]:
    import collint

    # A weak guess that a run bears out is no longer weak.
    with warnings.catch_warnings(action="ignore"):
        return collint.check(paths, pedantic=True).findings


def _stacks(views: Iterable[View]) -> set[_Stack]:
    stacks = (view.site.stack for view in views if view.site)
    return {
        tuple(f._replace(path=os.path.realpath(f.path)) for f in stack if os.path.isfile(f.path))
        for stack in stacks
    } - {()}


def _causes(findings: Iterable[Finding], stacks: set[_Stack]) -> tuple[Cause, ...]:
    """A finding fits if some rank is in its function, at a line that it points to."""
    functions = {(frame.path, frame.function) for stack in stacks for frame in stack}
    lines = _telling_lines(stacks)
    ranked = []
    for finding in findings:
        path = os.path.realpath(finding.path)
        function = finding.scope.rpartition(".")[2] or "<module>"
        if finding.code.startswith("CLD0") or (path, function) not in functions:
            continue
        own = {(path, line) for line in range(finding.line, finding.end_line + 1)} & lines
        cited = {(os.path.realpath(each.path), each.line) for each in finding.evidence} & lines
        if own or cited:
            cause = Cause(finding.code, finding.name, finding.message, finding.path, finding.line)
            ranked.append(((finding.pedantic, -len(own | cited), -len(own)), cause))
    return tuple(cause for _, cause in sorted(ranked, key=lambda pair: pair[0]))


def _telling_lines(stacks: set[_Stack]) -> set[_Line]:
    """The lines in these stacks, less the outer calls through which all of them came."""
    shared = 0
    if len(stacks) > 1:
        for frames in zip(*(stack[:0:-1] for stack in stacks), strict=False):
            if len(set(frames)) > 1:
                break
            shared += 1
    return {(frame.path, frame.line) for stack in stacks for frame in stack[: len(stack) - shared]}
