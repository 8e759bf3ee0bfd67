"""A small editor on top of pytest-lsp's client, and the project that it edits."""

import asyncio
import re

from lsprotocol import types

TRAIN = """\
import torch
import torch.distributed as dist
from data import batches
from torch.distributed.fsdp import fully_shard


def main():
    dist.init_process_group("gloo")
    model = torch.nn.Linear(4, 4)
    fully_shard(model)
    for batch in batches():
        model(batch).sum().backward()
    dist.barrier()


main()
"""
LOOP_LINE = 10
UNEVEN_DATA = """\
import torch
import torch.distributed as dist


def batches():
    for index in range(7):
        if index % dist.get_world_size() == dist.get_rank():
            yield torch.ones(4)
"""
EVEN_DATA = """\
import torch


def batches():
    for index in range(7):
        yield torch.ones(4)
"""
_PATIENCE_SECONDS = 60


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder
        self.texts, self.versions = {}, {}
        self.published = []
        self.registrations = []

    async def start(self, capabilities):
        params = types.InitializeParams(capabilities=capabilities, root_uri=self.folder.as_uri())
        self.server = (await self.client.initialize_session(params)).capabilities

    def uri(self, name):
        return (self.folder / name).as_uri()

    def identifier(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def open(self, name, text=None):
        self.texts[name] = (self.folder / name).read_text() if text is None else text
        self.versions[name] = self.versions.get(name, 0) + 1
        item = types.TextDocumentItem(
            self.uri(name), "python", self.versions[name], self.texts[name]
        )
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def change(self, name, text):
        self.texts[name] = text
        self.versions[name] += 1
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(self.versions[name], self.uri(name)),
                [types.TextDocumentContentChangeWholeDocument(text)],
            )
        )

    def close(self, name):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.identifier(name)))

    def write(self, name, text):
        """Change a file behind the editor's back, and report that as its watcher would."""
        (self.folder / name).write_text(text)
        event = types.FileEvent(self.uri(name), types.FileChangeType.Changed)
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    async def report(self, name):
        params = types.DocumentDiagnosticParams(self.identifier(name))
        return await _soon(self.client.text_document_diagnostic_async(params))

    async def pull(self, name):
        return list((await self.report(name)).items)

    async def codes(self, name):
        return [diagnostic.code for diagnostic in await self.pull(name)]

    async def pushed(self, name):
        """The next diagnostics that the server pushes for a file."""
        uri = self.uri(name)
        await until(lambda: any(each.uri == uri for each in self.published))
        params = next(each for each in self.published if each.uri == uri)
        self.published.remove(params)
        return params

    async def actions(self, name, line, only=None):
        here = types.Position(line, 0)
        context = types.CodeActionContext([], only)
        params = types.CodeActionParams(self.identifier(name), types.Range(here, here), context)
        return list(await _soon(self.client.text_document_code_action_async(params)))

    def apply(self, name, action):
        """Make an action's edits as a client that counts in UTF-16 does."""
        if action.edit.document_changes:
            (change,) = action.edit.document_changes
            assert change.text_document.version == self.versions[name]
            edits = change.edits
        else:
            edits = action.edit.changes[self.uri(name)]
        text = self.texts[name]
        data = text.encode("utf-16-le")
        for edit in reversed(edits):
            start, end = _byte(text, edit.range.start), _byte(text, edit.range.end)
            data = data[:start] + edit.new_text.encode("utf-16-le") + data[end:]
        self.change(name, data.decode("utf-16-le"))

    def underlined(self, name, diagnostic):
        text, extent = self.texts[name], diagnostic.range
        data = text.encode("utf-16-le")
        return data[_byte(text, extent.start) : _byte(text, extent.end)].decode("utf-16-le")


def _byte(text, position):
    starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]
    return len(text[: starts[position.line]].encode("utf-16-le")) + 2 * position.character


async def _soon(awaitable):
    return await asyncio.wait_for(awaitable, _PATIENCE_SECONDS)


async def until(condition):
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while not condition():
            await asyncio.sleep(0.01)
