"""The code actions of one document: each fix, a suppression, and all safe fixes at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types

from collint.api.codes import UNREADABLE, UNUSED_SUPPRESSION
from collint.fixes.comments import suppression_edits
from collint.fixes.errors import FixError
from collint.fixes.packages import first_party_modules
from collint.fixes.plan import is_wanted, plan
from collint.fixes.text import TextEdit, difference
from collint.lsp.checker import Checked
from collint.lsp.positions import Positions
from collint.report import Finding

QUICK_FIX = types.CodeActionKind.QuickFix
FIX_ALL = "source.fixAll.collint"


@dataclass(frozen=True)
class Actions:
    checked: Checked
    diagnostics: Sequence[types.Diagnostic]
    positions: Positions
    versioned: bool
    """The client takes edits that name the version that they apply to."""

    def offer(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        # With a syntax error in the text there is no tree to edit.
        if self.checked.analysed != self.checked.document.text:
            return []
        actions: list[types.CodeAction] = []
        only = params.context.only
        if not only or _includes(only, QUICK_FIX):
            first, last = params.range.start.line, params.range.end.line
            for finding, diagnostic in zip(self.checked.findings, self.diagnostics, strict=True):
                if diagnostic.range.start.line <= last and first <= diagnostic.range.end.line:
                    actions += self._quick_fixes(finding, diagnostic)
        if only and _includes(only, FIX_ALL):
            safe = [each for each in self.checked.findings if is_wanted(each, unsafe=False)]
            if edit := self._fix(safe):
                actions.append(types.CodeAction("collint: make all safe fixes", FIX_ALL, edit=edit))
        return actions

    def _quick_fixes(
        self, finding: Finding, diagnostic: types.Diagnostic
    ) -> Iterator[types.CodeAction]:
        if (fix := finding.fix) and (edit := self._fix([finding])):
            safe = fix.safety == "safe"
            warning = "" if safe else f" (unsafe{': ' if fix.caveat else ''}{fix.caveat})"
            title = f"collint: {fix.description}{warning}"
            yield types.CodeAction(title, QUICK_FIX, [diagnostic], is_preferred=safe, edit=edit)
        if finding.code not in (UNREADABLE, UNUSED_SUPPRESSION):
            try:
                edits = suppression_edits(self.checked.analysed, finding.line, finding.code)
            except FixError:
                return
            title = f"collint: ignore {finding.code} here"
            yield types.CodeAction(title, QUICK_FIX, [diagnostic], edit=self._edit(edits))

    def _fix(self, findings: Sequence[Finding]) -> types.WorkspaceEdit | None:
        checked = self.checked
        first_party = first_party_modules(Path(checked.document.path))
        try:
            planned = plan(checked.analysed, findings, checked.runtime_module, first_party)
        except FixError:
            return None
        edits = difference(checked.analysed, planned.text)
        return self._edit(edits) if edits else None

    def _edit(self, edits: Sequence[TextEdit]) -> types.WorkspaceEdit:
        document = self.checked.document
        converted = [self.positions.of_edit(edit) for edit in edits]
        if not self.versioned:
            return types.WorkspaceEdit(changes={document.uri: converted})
        target = types.OptionalVersionedTextDocumentIdentifier(document.uri, document.version)
        return types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(target, converted)])


def _includes(kinds: Sequence[str], kind: str) -> bool:
    """Kinds form a hierarchy: `source.fixAll` includes `source.fixAll.collint`."""
    return any(kind == each or kind.startswith(each + ".") for each in kinds)
