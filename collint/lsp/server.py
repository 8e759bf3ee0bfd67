"""Connects the protocol's messages to the checker."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec

from collint.api.roots import is_installed
from collint.lsp.actions import FIX_ALL, QUICK_FIX, Actions
from collint.lsp.checker import Document, Results
from collint.lsp.client import Client
from collint.lsp.diagnostics import Diagnostics
from collint.lsp.progress import ProgressBar
from collint.lsp.projects import Projects
from collint.version import __version__

# Not JSON or YAML: a training run in the project folder writes those all the time.
_WATCHED = ("**/*.py", "**/*.toml", "**/.gitignore")


def serve(*, cache: bool) -> int:
    """Serve one client on standard input and output. Returns the exit status."""
    # pygls warns whenever a client cancels a request that has already been answered.
    logging.getLogger("pygls").setLevel(logging.ERROR)
    return _Server(cache).run()


class _Server:
    def __init__(self, cache: bool) -> None:
        # Whole texts, because pygls applies partial ones to lines that it splits at form feeds.
        self._rpc = LanguageServer("collint", __version__, types.TextDocumentSyncKind.Full)
        self._projects = Projects(self._deliver, self._fault, self._progress_bar, cache=cache)
        self._fixer = ThreadPoolExecutor(1, "collint-fix")
        self._client = Client()
        self._results = Results()
        self._diagnostics = Diagnostics({}, PositionCodec())
        self._known: dict[str, list[types.Diagnostic]] = {}
        """The diagnostics that the client holds, or is about to ask for."""
        self._faults: set[str] = set()
        self._shut_down = False

        self._on(types.INITIALIZE, self._initialize)
        self._on(types.INITIALIZED, self._initialized)
        self._on(types.SHUTDOWN, self._shutdown)
        self._on(types.TEXT_DOCUMENT_DID_OPEN, self._opened)
        self._on(types.TEXT_DOCUMENT_DID_CHANGE, self._changed)
        self._on(types.TEXT_DOCUMENT_DID_CLOSE, self._closed)
        for method in (
            types.TEXT_DOCUMENT_DID_SAVE,
            types.WORKSPACE_DID_CHANGE_WATCHED_FILES,
            types.WORKSPACE_DID_CHANGE_CONFIGURATION,
        ):
            self._on(method, lambda params: self._projects.disk_changed(self._documents()))
        options = types.CodeActionOptions(code_action_kinds=[QUICK_FIX, FIX_ALL])
        self._on(types.TEXT_DOCUMENT_CODE_ACTION, self._code_actions, options)

    def run(self) -> int:
        # pygls closes the stream that it is given, and a stray print would corrupt its messages.
        stream = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        try:
            with redirect_stdout(sys.stderr):
                self._rpc.start_io(stdout=stream)
        finally:
            self._projects.close()
            self._fixer.shutdown(wait=False, cancel_futures=True)
        return 0 if self._shut_down else 1

    def _on(self, method: str, handler: Callable[[Any], object], options: object = None) -> None:
        # pygls sets attributes on a handler, which a bound method does not allow.
        self._rpc.feature(method, options)(partial(handler))

    def _initialize(self, params: types.InitializeParams) -> None:
        self._client = Client.of(params.capabilities)
        if self._client.pulls:
            options = types.DiagnosticOptions(
                identifier="collint", inter_file_dependencies=True, workspace_diagnostics=False
            )
            self._on(types.TEXT_DOCUMENT_DIAGNOSTIC, self._pull, options)

    def _initialized(self, params: types.InitializedParams) -> None:
        if self._client.watches_files:
            options = types.DidChangeWatchedFilesRegistrationOptions(
                [types.FileSystemWatcher(pattern) for pattern in _WATCHED]
            )
            watch = types.Registration("collint", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            self._rpc.client_register_capability(types.RegistrationParams([watch]))

    def _shutdown(self, params: None) -> None:
        self._shut_down = True

    def _opened(self, params: types.DidOpenTextDocumentParams) -> None:
        self._known.pop(params.text_document.uri, None)
        self._projects.documents_changed(self._documents())

    def _changed(self, params: types.DidChangeTextDocumentParams) -> None:
        self._known.pop(params.text_document.uri, None)
        self._projects.documents_changed(self._documents(), typing=True)

    def _closed(self, params: types.DidCloseTextDocumentParams) -> None:
        uri = params.text_document.uri
        self._known.pop(uri, None)
        if not self._client.pulls:
            self._rpc.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        # The other files now see what is on disk.
        self._projects.documents_changed(self._documents())

    def _documents(self) -> list[Document]:
        documents = []
        for each in self._rpc.workspace.text_documents.values():
            path = to_fs_path(each.uri)
            suffix = os.path.splitext(path or "")[1]
            if path and (suffix == ".py" or (not suffix and each.language_id == "python")):
                real = os.path.realpath(path)
                # Going to a definition opens libraries, which are not the user's to repair.
                if not is_installed(real):
                    documents.append(Document(each.uri, real, each.version, each.source))
        return documents

    def _progress_bar(self, title: str) -> ProgressBar:
        return ProgressBar(self._rpc if self._client.shows_progress else None, title)

    def _deliver(self, results: Results) -> None:
        for kind, new, old in (
            (types.MessageType.Error, results.errors, self._results.errors),
            (types.MessageType.Warning, results.warnings, self._results.warnings),
        ):
            for message in dict.fromkeys(each for each in new if each not in old):
                self._say(kind, message)
        self._results = results
        self._diagnostics = Diagnostics(results.by_uri, self._rpc.workspace.position_codec)
        # Another project's results may describe a text that has been edited since.
        current = set(self._documents())
        latest = {
            uri: items
            for uri, items in self._diagnostics.by_uri.items()
            if results.by_uri[uri].document in current
        }
        changed = [uri for uri in latest if self._known.get(uri) != latest[uri]]
        if not self._client.pulls:
            for uri in changed:
                version = results.by_uri[uri].document.version
                params = types.PublishDiagnosticsParams(uri, latest[uri], version)
                self._rpc.text_document_publish_diagnostics(params)
        # A client pulls for the documents that it has opened or edited without being told.
        elif self._client.refreshes and any(uri in self._known for uri in changed):
            self._rpc.workspace_diagnostic_refresh(None)
        self._known = dict(latest)

    async def _pull(
        self, params: types.DocumentDiagnosticParams
    ) -> types.RelatedFullDocumentDiagnosticReport:
        await self._projects.settled(params.text_document.uri)
        others = dict(self._diagnostics.by_uri)
        report = types.RelatedFullDocumentDiagnosticReport(others.pop(params.text_document.uri, []))
        if self._client.takes_related_documents and not self._client.refreshes:
            report.related_documents = {
                uri: types.FullDocumentDiagnosticReport(items) for uri, items in others.items()
            }
        return report

    async def _code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        uri = params.text_document.uri
        await self._projects.settled(uri)
        checked = self._results.by_uri.get(uri)
        # After a fault in the checker, the results can be older than the document.
        if checked is None or not checked.findings or checked.document not in self._documents():
            return []
        actions = Actions(
            checked,
            self._diagnostics.by_uri[uri],
            self._diagnostics.positions[uri],
            versioned=self._client.takes_versioned_edits,
        )
        return await asyncio.get_running_loop().run_in_executor(self._fixer, actions.offer, params)

    def _fault(self, error: Exception) -> None:
        summary = f"internal error: {type(error).__name__}: {error}"
        if summary not in self._faults:
            self._faults.add(summary)
            self._say(types.MessageType.Log, "".join(traceback.format_exception(error)))
            self._say(types.MessageType.Error, summary)

    def _say(self, kind: types.MessageType, message: str) -> None:
        """Only an error interrupts the user; the rest goes to the editor's log."""
        if kind == types.MessageType.Error:
            self._rpc.window_show_message(types.ShowMessageParams(kind, f"collint: {message}"))
        else:
            self._rpc.window_log_message(types.LogMessageParams(kind, message))
