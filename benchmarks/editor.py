"""Measures how long the language server takes from an edit to the file's diagnostics.

    python benchmarks/editor.py FOLDER FILE [--edits N] [--line N]

It starts `collint server` on an empty cache, opens FILE, and then adds one more statement to the
buffer with each edit, so that no earlier result can answer. The times are wall-clock, as a user
feels them, and include the server's wait for a pause in the typing. Nothing is
written to FOLDER.
"""

from __future__ import annotations

import argparse
import ast
import asyncio
import os
import resource
import statistics
import sys
import tempfile
import time
import tokenize
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from collint.lsp.scheduler import DEBOUNCE_SECONDS


def place_to_edit(text: str, line: int | None) -> tuple[int, int]:
    """The line and indentation of the statement at `line`, or of the longest function's last."""
    nodes = list(ast.walk(ast.parse(text)))
    if line is None:
        functions = [node for node in nodes if isinstance(node, ast.FunctionDef)] or nodes[:1]
        last = max(functions, key=lambda node: node.body[-1].end_lineno - node.body[0].lineno)
        line = last.body[-1].lineno
    for node in nodes:
        if isinstance(node, ast.stmt) and node.lineno == line:
            return line, node.col_offset
    raise SystemExit(f"no statement starts on line {line}")


async def measure(folder: Path, file: Path, edits: int, line: int | None, cache: str) -> None:
    with tokenize.open(file) as stream:
        text = stream.read()
    line, indent = place_to_edit(text, line)
    lines = text.split("\n")
    uri = file.as_uri()

    client = LanguageClient("benchmark", "1")
    complaints: list[str] = []
    client.feature(types.WINDOW_SHOW_MESSAGE)(lambda params: complaints.append(params.message))
    client.feature(types.WINDOW_LOG_MESSAGE)(lambda params: None)

    client.feature(types.WORKSPACE_DIAGNOSTIC_REFRESH)(lambda params: None)

    async def diagnostics() -> list[str]:
        params = types.DocumentDiagnosticParams(types.TextDocumentIdentifier(uri))
        report = await client.text_document_diagnostic_async(params)
        return [f"{item.code} at line {item.range.start.line + 1}" for item in report.items]

    started = time.perf_counter()
    environment = os.environ | {"XDG_CACHE_HOME": cache}
    await client.start_io(sys.executable, "-m", "collint", "server", env=environment, cwd=folder)
    pulls = types.TextDocumentClientCapabilities(diagnostic=types.DiagnosticClientCapabilities())
    refreshes = types.DiagnosticWorkspaceClientCapabilities(refresh_support=True)
    workspace = types.WorkspaceClientCapabilities(diagnostics=refreshes)
    capabilities = types.ClientCapabilities(text_document=pulls, workspace=workspace)
    await client.initialize_async(types.InitializeParams(capabilities, root_uri=folder.as_uri()))
    client.initialized(types.InitializedParams())
    item = types.TextDocumentItem(uri, "python", 0, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    found = await diagnostics()
    first = time.perf_counter() - started

    seconds = []
    for version in range(1, edits + 1):
        lines.insert(line - 1, f"{' ' * indent}edit_{version} = {version}")
        change = types.DidChangeTextDocumentParams(
            types.VersionedTextDocumentIdentifier(version, uri),
            [types.TextDocumentContentChangeWholeDocument("\n".join(lines))],
        )
        started = time.perf_counter()
        client.text_document_did_change(change)
        now = await diagnostics()
        seconds.append(time.perf_counter() - started)
        if len(now) != len(found):
            complaints.append(f"edit {version} changed the diagnostics to {now}")

    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    if complaints:
        raise SystemExit("\n".join(complaints))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(f"diagnostics           {', '.join(found) or 'none'}")
    print(f"start to diagnostics  {first:.2f} s, on an empty cache")
    print(
        f"edit to diagnostics   median {statistics.median(seconds):.2f} s, "
        f"slowest {max(seconds):.2f} s, of {edits} edits at line {line}; "
        f"{DEBOUNCE_SECONDS} s of each is the wait for more typing"
    )
    print(
        f"server                {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {megabytes:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="the folder that the editor has open")
    parser.add_argument("file", type=Path, help="the file to edit, relative to the folder")
    parser.add_argument("--edits", type=int, default=10)
    parser.add_argument("--line", type=int, help="add the statements above this line")
    args = parser.parse_args()
    file = (args.folder / args.file).resolve()
    if not file.is_file():
        parser.error(f"no such file: {file}")
    if args.edits < 1:
        parser.error("--edits must be at least 1")
    with tempfile.TemporaryDirectory() as cache:
        asyncio.run(measure(args.folder.resolve(), file, args.edits, args.line, cache))


if __name__ == "__main__":
    main()
