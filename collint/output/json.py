"""The JSON report. Fields may be added without a new version, but none is changed or removed."""

from __future__ import annotations

import json
from dataclasses import asdict

from collint.api import Outcome
from collint.output.style import Style
from collint.report import Finding

VERSION = 1


def render(outcome: Outcome, style: Style) -> str:
    report = outcome.report
    return dump(
        {
            "version": VERSION,
            "findings": [_finding(finding) for finding in report.findings],
            "summary": {**asdict(report.summary), "baselined": outcome.baselined},
            "warnings": outcome.warnings,
            "stale_baseline_entries": outcome.stale,
        }
    )


def dump(document: object) -> str:
    """In ASCII, so that it is valid whatever the encoding of the stream."""
    return json.dumps(document, indent=2) + "\n"


def _finding(finding: Finding) -> dict[str, object]:
    fields = asdict(finding)
    if fields["fix"]:
        del fields["fix"]["rewrites"]
    return fields
