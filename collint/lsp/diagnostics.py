"""Turns findings into diagnostics."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from collint.api.codes import UNUSED_SUPPRESSION
from collint.lsp.checker import Checked
from collint.lsp.positions import Positions
from collint.output.full import links_of
from collint.report import Evidence, Finding

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class Diagnostics:
    """The diagnostics of one check, in the order of each document's findings."""

    def __init__(self, checked: Mapping[str, Checked], codec: PositionCodec) -> None:
        self.positions = {uri: Positions(each, codec) for uri, each in checked.items()}
        self._open = {each.document.path: uri for uri, each in checked.items()}
        self.by_uri = {
            uri: [self._diagnostic(uri, finding) for finding in each.findings]
            for uri, each in checked.items()
        }

    def _diagnostic(self, uri: str, finding: Finding) -> types.Diagnostic:
        advice = f"fix: {finding.fix.description}" if finding.fix else finding.help
        return types.Diagnostic(
            range=self.positions[uri].of_finding(finding),
            message=f"{finding.message}\n{advice}".rstrip(),
            severity=_SEVERITIES[finding.severity],
            code=finding.code,
            source="collint",
            tags=[types.DiagnosticTag.Unnecessary] if finding.code == UNUSED_SUPPRESSION else None,
            related_information=[self._related(link) for link in links_of(finding)] or None,
        )

    def _related(self, link: Evidence) -> types.DiagnosticRelatedInformation:
        if uri := self._open.get(link.path):
            line = self.positions[uri].line_now(link.line)
        else:
            uri, line = Path(link.path).as_uri(), link.line
        start = types.Position(max(line - 1, 0), 0)
        return types.DiagnosticRelatedInformation(
            types.Location(uri, types.Range(start, start)),
            f"{link.topic}: {link.note}" if link.topic else link.note,
        )
