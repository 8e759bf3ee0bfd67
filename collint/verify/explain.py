"""Find the static findings that account for what the run showed."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import CollintError
from .outcome import Outcome, View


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
    """Match findings with the stacks of the divergence or, without one, of the warnings."""
    if outcome.divergence:
        return _explain(outcome.divergence.next)
    if outcome.warnings and outcome.verdict in ("agreed", "unfinished"):
        return _explain(view for warning in outcome.warnings for view in warning.views)
    return None


def _explain(views: Iterable[View]) -> Explanation:
    frames = {frame for view in views if view.site for frame in view.site.stack}
    lines = {(os.path.realpath(f.path), f.line) for f in frames if os.path.isfile(f.path)}
    if not lines:
        return Explanation(problem="none of the source files in these stacks is on this machine")

    import collint

    try:
        findings = collint.check(sorted({path for path, _ in lines})).findings
    except CollintError as error:
        return Explanation(problem=str(error))
    except Exception as error:  # A fault in the analysis must not cost the result of the run.
        return Explanation(problem=f"internal error: {error!r}")
    ranked = []
    for finding in findings:
        path = os.path.realpath(finding.path)
        own = {(path, line) for line in range(finding.line, finding.end_line + 1)} & lines
        cited = {(os.path.realpath(each.path), each.line) for each in finding.evidence} & lines
        if (own or cited) and not finding.code.startswith("CLD0"):
            cause = Cause(finding.code, finding.name, finding.message, finding.path, finding.line)
            ranked.append(((-len(own | cited), -len(own), cause.path, cause.line), cause))
    return Explanation(tuple(cause for _, cause in sorted(ranked, key=lambda pair: pair[0])))
