"""Converts between collint's positions and the client's."""

from __future__ import annotations

from lsprotocol import types
from pygls.workspace import PositionCodec

from collint.fixes.text import Lines, TextEdit, difference
from collint.lsp.checker import Checked
from collint.report import Finding


class Positions:
    """Places things in a document, even if it was edited after the text that was analysed."""

    def __init__(self, checked: Checked, codec: PositionCodec) -> None:
        text = checked.document.text
        self._codec = codec
        self._now = Lines(text)
        self._then = self._now if checked.analysed == text else Lines(checked.analysed)
        self._since = [] if checked.analysed == text else difference(checked.analysed, text)

    def of_finding(self, finding: Finding) -> types.Range:
        start = self._moved(finding.line, finding.column, is_end=False)
        end = self._moved(finding.end_line, finding.end_column, is_end=True)
        return types.Range(self._position(start), self._position(max(start, end)))

    def line_now(self, line: int) -> int:
        return self._now.number(self._moved(line, 1, is_end=False))

    def of_edit(self, edit: TextEdit) -> types.TextEdit:
        """`edit` is one to the present text."""
        extent = types.Range(self._position(edit.start), self._position(edit.end))
        return types.TextEdit(extent, edit.text)

    def _moved(self, line: int, column: int, *, is_end: bool) -> int:
        offset = min(self._then.start(line) + column - 1, self._then.end(line))
        shift = 0
        for edit in self._since:
            if edit.start > offset or (is_end and edit.start == offset):
                break
            if edit.end > offset:
                return edit.start + shift + min(offset - edit.start, len(edit.text))
            shift += len(edit.text) - (edit.end - edit.start)
        return offset + shift

    def _position(self, offset: int) -> types.Position:
        line = self._now.number(offset)
        # A client that sends a byte-order mark counts it as a character.
        start = self._now.start(line) if line > 1 else 0
        return types.Position(line - 1, self._codec.client_num_units(self._now.text[start:offset]))
