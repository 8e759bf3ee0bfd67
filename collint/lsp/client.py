"""What the client said that it can do."""

from __future__ import annotations

from typing import NamedTuple

from lsprotocol import types


class Client(NamedTuple):
    pulls: bool = False
    refreshes: bool = False
    """It pulls again when it is told to."""
    takes_related_documents: bool = False
    takes_versioned_edits: bool = False
    watches_files: bool = False
    shows_progress: bool = False

    @classmethod
    def of(cls, capabilities: types.ClientCapabilities) -> Client:
        def has(field: str) -> bool:
            value: object = capabilities
            for name in field.split("."):
                value = getattr(value, name, None)
            return bool(value)

        return cls(
            pulls=has("text_document.diagnostic"),
            refreshes=has("workspace.diagnostics.refresh_support"),
            takes_related_documents=has("text_document.diagnostic.related_document_support"),
            takes_versioned_edits=has("workspace.workspace_edit.document_changes"),
            watches_files=has("workspace.did_change_watched_files.dynamic_registration"),
            shows_progress=has("window.work_done_progress"),
        )
