"""Measures how long the language server takes from an edit to the file's diagnostics.

    python benchmarks/editor.py FOLDER [FILE [--line N]] [--edits N] [--seed N]

It starts `collint server` on an empty cache. Each edit adds a statement to FILE's longest function
or, with no FILE, to one that is drawn at random. The times are wall-clock, as a user feels them,
and include the server's wait for a pause in the typing. Nothing is written to FOLDER.
"""

from __future__ import annotations

import argparse
import ast
import asyncio
import os
import random
import resource
import statistics
import sys
import tempfile
import time
import tokenize
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient
from speed import function_ends

from collint.lsp.scheduler import DEBOUNCE_SECONDS

Place = tuple[Path, int, str]
"""A file, and the line and indentation of a statement in it."""


def drawn_places(folder: Path, count: int, seed: int) -> list[Place]:
    files = (path for path in sorted(folder.rglob("*.py")) if not path.name.startswith("test_"))
    ends = [(file, line, margin.decode()) for file in files for line, margin in function_ends(file)]
    if not ends:
        raise SystemExit("there is no function to edit")
    return random.Random(seed).choices(ends, k=count)


def place_to_edit(file: Path, line: int | None) -> Place:
    """The statement at `line`, or the longest function's last."""
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    if line is None:
        functions = [node for node in nodes if isinstance(node, ast.FunctionDef)] or nodes[:1]
        last = max(functions, key=lambda node: node.body[-1].end_lineno - node.body[0].lineno)
        line = last.body[-1].lineno
    for node in nodes:
        if isinstance(node, ast.stmt) and node.lineno == line:
            return file, line, " " * node.col_offset
    raise SystemExit(f"no statement starts on line {line}")


async def measure(folder: Path, places: list[Place], cache: str) -> None:
    client = LanguageClient("benchmark", "1")
    complaints: list[str] = []
    client.feature(types.WINDOW_SHOW_MESSAGE)(lambda params: complaints.append(params.message))
    client.feature(types.WINDOW_LOG_MESSAGE)(lambda params: None)

    client.feature(types.WORKSPACE_DIAGNOSTIC_REFRESH)(lambda params: None)

    async def diagnostics(uri: str) -> list[str]:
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

    buffers: dict[str, list[str]] = {}
    found: dict[str, list[str]] = {}
    first, seconds = 0.0, []
    for version, (file, line, margin) in enumerate(places, 1):
        if (uri := file.as_uri()) not in buffers:
            with tokenize.open(file) as stream:
                item = types.TextDocumentItem(uri, "python", 0, stream.read())
            client.text_document_did_open(types.DidOpenTextDocumentParams(item))
            buffers[uri], found[uri] = item.text.split("\n"), await diagnostics(uri)
            first = first or time.perf_counter() - started
        lines = buffers[uri]
        lines[line - 1] = f"{margin}edit_{version} = {version}\n{lines[line - 1]}"
        change = types.DidChangeTextDocumentParams(
            types.VersionedTextDocumentIdentifier(version, uri),
            [types.TextDocumentContentChangeWholeDocument("\n".join(lines))],
        )
        started = time.perf_counter()
        client.text_document_did_change(change)
        now = await diagnostics(uri)
        seconds.append(time.perf_counter() - started)
        if len(now) != len(found[uri]):
            complaints.append(f"edit {version} changed the diagnostics to {now}")

    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    if complaints:
        raise SystemExit("\n".join(complaints))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(f"diagnostics           {sum(map(len, found.values()))} in {len(found)} open files")
    print(f"start to diagnostics  {first:.2f} s, on an empty cache")
    print(
        f"edit to diagnostics   median {statistics.median(seconds):.2f} s, "
        f"slowest {max(seconds):.2f} s, of {len(places)} edits; "
        f"{DEBOUNCE_SECONDS} s of each is the wait for more typing"
    )
    print(
        f"server                {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {megabytes:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="the folder that the editor has open")
    parser.add_argument(
        "file", type=Path, nargs="?", help="the file to edit, relative to the folder"
    )
    parser.add_argument("--edits", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--line", type=int, help="add the statements above this line")
    args = parser.parse_args()
    folder = args.folder.resolve()
    if args.edits < 1:
        parser.error("--edits must be at least 1")
    if args.file is None:
        places = drawn_places(folder, args.edits, args.seed)
    elif (file := (folder / args.file).resolve()).is_file():
        places = [place_to_edit(file, args.line)] * args.edits
    else:
        parser.error(f"no such file: {file}")
    with tempfile.TemporaryDirectory() as cache:
        asyncio.run(measure(folder, places, cache))


if __name__ == "__main__":
    main()
