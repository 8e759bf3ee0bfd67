"""One line for each finding, in the form that editors and `grep` users expect."""

from __future__ import annotations

from collint.api import Outcome
from collint.output.style import Style, printable
from collint.report import Finding


def render(outcome: Outcome, style: Style) -> str:
    return "".join(
        f"{style.paint('strong', place(finding))}: {label(finding, style)} "
        f"{printable(finding.message)}\n"
        for finding in outcome.report.findings
    )


def place(finding: Finding) -> str:
    return f"{printable(finding.path)}:{finding.line}:{finding.column}"


def label(finding: Finding, style: Style) -> str:
    return style.paint(finding.severity, f"{finding.severity}[{finding.code}]")
