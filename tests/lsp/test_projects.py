"""Libraries and other projects never hold up the file that is being edited."""

import asyncio
import os
from pathlib import Path

import pytest
from lsprotocol import types

from collint.api.roots import is_installed
from collint.lsp.checker import Document
from collint.lsp.process import CheckerFault, CheckerProcess

from .editor import EVEN_DATA, TRAIN, UNEVEN_DATA, until
from .test_server import pulling

# About a minute of parsing, which no test waits for.
SLOW = "def f(a):\n    return g(a, [1, 2], b=a + 1)\n" * 1500


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_what_counts_as_installed():
    assert is_installed(pytest.__file__) and is_installed(asyncio.__file__)
    assert not is_installed(__file__) and not is_installed("/src/Lib/python3.11/train.py")


@pytest.mark.asyncio
async def test_an_installed_library_is_not_checked(editor):
    library = ".venv/lib/site-packages/big"
    write(editor.folder / library, {"__init__.py": "def f(:"})
    await editor.start(pulling())
    editor.open(f"{library}/__init__.py")
    editor.open("train.py")
    assert await editor.codes(f"{library}/__init__.py") == []
    assert await editor.codes("train.py") == ["CLD101"]


@pytest.mark.asyncio
async def test_a_slow_project_shows_progress_and_holds_up_no_other(editor):
    files = {f"m{number}.py": f"{SLOW}x = {number}" for number in range(200)}
    write(editor.folder.with_name("slow"), {"collint.toml": "", **files})
    capabilities = pulling()
    capabilities.window = types.WindowClientCapabilities(work_done_progress=True)
    await editor.start(capabilities)
    editor.open("../slow/m0.py")
    slow = asyncio.ensure_future(editor.codes("../slow/m0.py"))
    editor.open("train.py")
    assert await editor.codes("train.py") == ["CLD101"]
    editor.open("data.py", EVEN_DATA)
    assert await editor.codes("train.py") == []

    def bars():
        reports = editor.client.progress_reports.values()
        return [each for each in reports if each and each[0].title == "collint: slow"]

    await until(bars)
    assert not slow.done()
    editor.close("../slow/m0.py")
    assert await slow == []
    await until(lambda: bars()[0][-1].kind == "end")


def test_a_checker_that_dies_is_started_again(tmp_path):
    write(tmp_path, {"collint.toml": "", "data.py": UNEVEN_DATA, "train.py": TRAIN})
    documents = [Document("a", os.fspath(Path(tmp_path, "train.py").resolve()), 1, TRAIN)]
    checker = CheckerProcess(cache=False)
    try:
        first = checker.check(documents, lambda *_: None)
        checker._child._process.kill()
        with pytest.raises(CheckerFault, match="died"):
            checker.check(documents, lambda *_: None)
        assert checker.check(documents, lambda *_: None) == first
        assert [each.code for each in first.by_uri["a"].findings] == ["CLD101"]
    finally:
        checker.close()
