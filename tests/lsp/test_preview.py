"""In a large project, an estimate for the edited file comes before the whole check."""

import pytest
from pytest_lsp import client_capabilities

import collint
from collint.api import Session
from collint.lsp.checker import PREVIEW_FROM_BYTES, Checker, Document

from .editor import TRAIN, UNEVEN_DATA, until
from .test_server import FIXED, pulling

BULK = "# padding\n" * (PREVIEW_FROM_BYTES // 10)
HELPER = """\
def run(model, items):
    for item in items:
        model(item).sum().backward()
"""
CALLER = TRAIN.replace("from data", "from helper import run\nfrom data").replace(
    "for batch in batches():\n        model(batch).sum().backward()", "run(model, batches())"
)
EVEN_HELPER = HELPER.replace("in items", "in range(3)")


class Desk:
    """One open file of a project on disk."""

    def __init__(self, folder, name, files):
        for each, text in {"collint.toml": "", "data.py": UNEVEN_DATA, **files}.items():
            (folder / each).write_text(text)
        self.checker = Checker(Session(cwd=folder, cache=False))
        self.document = Document(name, str(folder.resolve() / name), 0, files[name])
        self.codes(self.checker.check)

    def codes(self, step):
        results = step([self.document], lambda: None)
        return results and [each.code for each in results.by_uri[self.document.uri].findings]

    def edit(self, text):
        """The codes in the preview, or None if there is none, and in the whole check."""
        self.document = self.document._replace(version=self.document.version + 1, text=text)
        return self.codes(self.checker.preview), self.codes(self.checker.check)


def test_a_preview_follows_the_edits(tmp_path):
    desk = Desk(tmp_path, "train.py", {"train.py": TRAIN, "bulk.py": BULK})
    assert desk.edit(FIXED) == ([], [])
    assert desk.edit(TRAIN) == (["CLD101"], ["CLD101"])
    assert desk.edit(f"if (\n{TRAIN}") == (["CLD101"], ["CLD101"])


def test_a_small_project_has_none(tmp_path):
    assert Desk(tmp_path, "train.py", {"train.py": TRAIN}).edit(FIXED) == (None, [])


def test_it_starts_at_the_callers_that_a_finding_needs(tmp_path):
    desk = Desk(tmp_path, "helper.py", {"helper.py": HELPER, "train.py": CALLER, "bulk.py": BULK})
    assert desk.edit(f"\n{HELPER}") == (["CLD101"], ["CLD101"])


def test_after_a_wrong_one_none_is_shown_until_one_is_right(tmp_path):
    files = {"helper.py": EVEN_HELPER, "train.py": CALLER, "bulk.py": BULK}
    desk = Desk(tmp_path, "helper.py", files)
    assert desk.edit(HELPER) == ([], ["CLD101"])
    assert desk.edit(f"\n{HELPER}") == (None, ["CLD101"])
    assert desk.edit(HELPER) == (["CLD101"], ["CLD101"])


def test_it_does_not_call_a_comment_unused(tmp_path):
    files = {"helper.py": EVEN_HELPER, "train.py": CALLER, "bulk.py": BULK}
    ignoring = HELPER.replace("in items:", "in items:  # collint: ignore[CLD101]")
    assert Desk(tmp_path, "helper.py", files).edit(ignoring) == ([], [])


def test_an_estimate_is_never_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    files = {"collint.toml": "", "data.py": UNEVEN_DATA, "helper.py": HELPER, "train.py": CALLER}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert not Session(cwd=tmp_path).run(starts=["helper.py"]).report.findings
    assert [each.code for each in collint.check(cwd=tmp_path).findings] == ["CLD101"]


def open_helper(editor):
    for name, text in {"helper.py": EVEN_HELPER, "train.py": CALLER, "bulk.py": BULK}.items():
        (editor.folder / name).write_text(text)
    editor.open("helper.py")


@pytest.mark.asyncio
async def test_the_whole_check_corrects_what_was_pushed(editor):
    await editor.start(client_capabilities("visual-studio-code@v1.65.2"))
    open_helper(editor)
    await editor.pushed("helper.py")
    editor.change("helper.py", HELPER)
    assert not (await editor.pushed("helper.py")).diagnostics
    assert [each.code for each in (await editor.pushed("helper.py")).diagnostics] == ["CLD101"]


@pytest.mark.asyncio
async def test_the_whole_check_corrects_what_was_pulled(editor):
    await editor.start(pulling())
    open_helper(editor)
    assert await editor.codes("helper.py") == []
    editor.change("helper.py", HELPER)
    await until(lambda: editor.client.diagnostic_refresh_count == 1)
    assert await editor.codes("helper.py") == ["CLD101"]


@pytest.mark.asyncio
async def test_a_client_that_cannot_be_corrected_waits(editor):
    await editor.start(pulling(refresh=False))
    open_helper(editor)
    assert await editor.codes("helper.py") == []
    editor.change("helper.py", HELPER)
    assert await editor.codes("helper.py") == ["CLD101"]
