"""GitLab's code quality report."""

from __future__ import annotations

from collint.api import Outcome
from collint.output.fingerprints import fingerprinted
from collint.output.full import explanation
from collint.output.json import dump
from collint.output.style import Style

_SEVERITIES = {"error": "major", "warning": "minor"}


def render(outcome: Outcome, style: Style) -> str:
    return dump(
        [
            {
                "check_name": finding.code,
                "description": f"{finding.code}: {explanation(finding)}",
                "fingerprint": fingerprint,
                "severity": _SEVERITIES[finding.severity],
                "location": {
                    "path": finding.path,
                    "lines": {"begin": finding.line, "end": finding.end_line},
                },
            }
            for finding, fingerprint in fingerprinted(outcome)
        ]
    )
