"""The real server over stdio. Each test starts a process, so each tells a whole story."""

import pytest
from lsprotocol import types
from pytest_lsp import client_capabilities

from .editor import EVEN_DATA, LOOP_LINE, TRAIN, UNEVEN_DATA, until

pytestmark = pytest.mark.asyncio

FIXED = TRAIN.replace("in batches()", "in synced_iter(batches(), model=model)").replace(
    "from data", "from collint_runtime import synced_iter\nfrom data"
)


def pulling(*, refresh=True, encoding=None):
    return types.ClientCapabilities(
        general=types.GeneralClientCapabilities(position_encodings=encoding and [encoding]),
        text_document=types.TextDocumentClientCapabilities(
            diagnostic=types.DiagnosticClientCapabilities(related_document_support=True)
        ),
        workspace=types.WorkspaceClientCapabilities(
            diagnostics=types.DiagnosticWorkspaceClientCapabilities(refresh_support=refresh),
            workspace_edit=types.WorkspaceEditClientCapabilities(document_changes=True),
            did_change_watched_files=types.DidChangeWatchedFilesClientCapabilities(True),
        ),
    )


async def test_pushing(editor):
    await editor.start(client_capabilities("visual-studio-code@v1.65.2"))
    assert editor.server.diagnostic_provider is None
    editor.open("train.py")
    (diagnostic,) = (await editor.pushed("train.py")).diagnostics
    assert (diagnostic.code, diagnostic.source) == ("CLD101", "collint")
    assert diagnostic.severity == types.DiagnosticSeverity.Error
    assert editor.underlined("train.py", diagnostic) == "batches()"
    places = {(e.location.uri, e.location.range.start.line) for e in diagnostic.related_information}
    assert (editor.uri("data.py"), 6) in places

    # An unsaved edit to one file changes the diagnostics of another, until it is thrown away.
    editor.open("data.py", EVEN_DATA)
    assert not (await editor.pushed("train.py")).diagnostics
    editor.close("data.py")
    assert (await editor.pushed("train.py")).diagnostics == (diagnostic,)

    editor.close("train.py")
    assert not (await editor.pushed("train.py")).diagnostics


async def test_pulling(editor):
    await editor.start(pulling())
    assert editor.server.diagnostic_provider.inter_file_dependencies
    editor.open("train.py")
    editor.open("data.py")
    assert await editor.codes("train.py") == ["CLD101"]
    assert editor.client.diagnostic_refresh_count == 0

    editor.change("data.py", EVEN_DATA)
    await until(lambda: editor.client.diagnostic_refresh_count == 1)
    assert await editor.codes("train.py") == []

    editor.change("data.py", UNEVEN_DATA)
    editor.open("never_saved.py", TRAIN)
    assert await editor.codes("never_saved.py") == ["CLD101"]
    assert editor.published == []


async def test_a_client_that_cannot_be_told_to_pull_again(editor):
    await editor.start(pulling(refresh=False, encoding="utf-8"))
    editor.open("train.py", TRAIN.replace("batch in", "é中 in"))
    editor.open("data.py")
    related = (await editor.report("data.py")).related_documents
    (diagnostic,) = related[editor.uri("train.py")].items
    assert diagnostic.range.start.character == len("    for é中 in ".encode())


async def test_a_syntax_error_keeps_the_last_good_result(editor):
    await editor.start(pulling())
    editor.open("train.py")
    editor.open("data.py")
    (before,) = await editor.pull("train.py")

    editor.change("data.py", "def broken(\n\n" + UNEVEN_DATA)
    editor.change("train.py", "if (\n" + TRAIN.replace("batch in", "each, in"))
    (during,) = await editor.pull("train.py")
    assert during.range.start.line == LOOP_LINE + 1
    assert editor.underlined("train.py", during) == "batches()"
    shift = {editor.uri("train.py"): 1, editor.uri("data.py"): 2}
    for then, now in zip(before.related_information, during.related_information, strict=True):
        moved = now.location.range.start.line - then.location.range.start.line
        assert moved == shift[now.location.uri]
    assert await editor.actions("train.py", LOOP_LINE + 1) == []

    editor.change("train.py", FIXED)
    assert await editor.codes("train.py") == []
    editor.open("never_good.py", "def f(:\n")
    assert await editor.codes("never_good.py") == ["CLD001"]


async def test_code_actions(editor):
    await editor.start(pulling())

    # A character beyond 16 bits, CRLF, and separators that end a line only for `splitlines`.
    def odd(text):
        text = text.replace("for batch in", "for batch, _['😀'] in").replace("\n", "\r\n")
        return f"# a\u2028b\fc\r\n{text}"

    editor.open("train.py", odd(TRAIN).replace("batch, _['😀']", "_['😀']"))
    assert editor.underlined("train.py", (await editor.pull("train.py"))[0]) == "batches()"
    editor.change("train.py", odd(TRAIN))
    assert await editor.actions("train.py", 0) == []
    fix, _ = await editor.actions("train.py", LOOP_LINE + 1)
    assert fix.is_preferred
    editor.apply("train.py", fix)
    assert editor.texts["train.py"] == odd(FIXED)
    assert await editor.codes("train.py") == []

    editor.change("train.py", TRAIN)
    _, suppress = await editor.actions("train.py", LOOP_LINE)
    editor.apply("train.py", suppress)
    assert "batches():  # collint: ignore[CLD101]\n" in editor.texts["train.py"]
    assert await editor.codes("train.py") == []

    editor.open("data.py", EVEN_DATA)
    assert await editor.codes("train.py") == ["CLD002"]
    (remove,) = await editor.actions("train.py", LOOP_LINE)
    editor.apply("train.py", remove)
    assert editor.texts["train.py"] == TRAIN

    editor.close("data.py")
    (fix_all,) = await editor.actions("train.py", 0, only=["source.fixAll"])
    editor.apply("train.py", fix_all)
    assert editor.texts["train.py"] == FIXED
    assert (editor.folder / "train.py").read_text() == TRAIN


async def test_configuration_and_the_disk(editor):
    await editor.start(pulling())
    editor.open("train.py")
    assert await editor.codes("train.py") == ["CLD101"]
    (watch,) = editor.registrations[0].registrations
    assert {"globPattern": "**/*.toml"} in watch.register_options["watchers"]

    # A faulty configuration is reported once, and the last result stays.
    for _ in range(2):
        editor.write("collint.toml", "selct = []")
        assert await editor.codes("train.py") == ["CLD101"]
    (message,) = editor.client.messages
    assert "did you mean 'select'" in message.message

    editor.write("collint.toml", 'runtime-module = "app.shim"')
    fix, _ = await editor.actions("train.py", LOOP_LINE)
    edits = fix.edit.document_changes[0].edits
    assert "from app.shim import synced_iter" in edits[0].new_text

    for setting in ('ignore = ["CLD101"]', 'exclude = ["train.py"]'):
        editor.write("collint.toml", setting)
        assert await editor.codes("train.py") == []

    editor.write("collint.toml", "")
    assert await editor.codes("train.py") == ["CLD101"]
    editor.write("data.py", EVEN_DATA)
    assert await editor.codes("train.py") == []


async def test_documents_that_are_not_python_files(editor):
    await editor.start(types.ClientCapabilities())
    item = types.TextDocumentItem("untitled:Untitled-1", "python", 1, "def f(:")
    editor.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    editor.open("collint.toml", "not python (")
    editor.open("train.py")
    assert (await editor.pushed("train.py")).version == 1
    assert editor.published == editor.client.messages == []
    fix, _ = await editor.actions("train.py", LOOP_LINE)
    editor.apply("train.py", fix)
    assert editor.texts["train.py"] == FIXED
