"""GitHub Actions workflow commands, which annotate the lines of a pull request."""

from __future__ import annotations

from collint.api import Outcome
from collint.output.full import explanation
from collint.output.style import Style, printable
from collint.report import Finding

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(outcome: Outcome, style: Style) -> str:
    return "".join(map(_command, outcome.report.findings))


def _command(finding: Finding) -> str:
    properties: dict[str, object] = {
        "title": f"collint {finding.code} ({finding.name})",
        "file": finding.path,
        "line": finding.line,
        "endLine": finding.end_line,
    }
    if finding.end_line == finding.line:  # An annotation of several lines cannot have columns.
        properties |= {"col": finding.column, "endColumn": finding.end_column}
    listed = ",".join(f"{key}={str(v).translate(_IN_PROPERTY)}" for key, v in properties.items())
    # The job's log shows only the message, so the place is repeated there.
    message = f"{finding.path}:{finding.line}:{finding.column}: {explanation(finding)}"
    return printable(f"::{finding.severity} {listed}::{message.translate(_IN_MESSAGE)}") + "\n"
