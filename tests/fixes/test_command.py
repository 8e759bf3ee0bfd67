"""`collint fix` on real files, with findings from a rule simple enough to predict."""

import argparse
import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from collint.errors import CollintError
from collint.fixes import command, diff, files
from collint.fixes.text import split_lines
from collint.output.style import Style
from collint.report import Finding, Fix, Report, Rewrite, Summary

SOURCE = "import torch\n\nfor x in uneven:\n    pass\n"
FIXED = (
    "import torch\nfrom collint_runtime import synced_iter\n\n"
    "for x in synced_iter(uneven):\n    pass\n"
)


def check():
    """Flags `in WORD`. The word says what kind of fix the finding has."""
    findings = []
    for path in sorted(Path().glob("*.py")):
        text = files.decode(path.read_bytes())
        for number, line in enumerate(split_lines(text), 1):
            for match in re.finditer(r" in (uneven|risky|hopeless|misplaced|later)", line):
                word = match[1]
                span = (number, match.start(1) + 1, number, match.end() + 1)
                target = (*span[:3], 1) if word == "misplaced" else span
                rewrites = (Rewrite("call", target, "synced_iter"),)
                fix = Fix(
                    "unsafe" if word == "risky" else "safe", "wrap it", rewrites, "drops data"
                )
                if word == "hopeless" or (word == "later" and "in uneven" in text):
                    fix = None
                where = (path.name, *span)
                findings.append(Finding("CLD101", "", "error", "hangs", *where, (), fix, "by hand"))
    return Report(tuple(findings), Summary(1, 1, 2))


def fix(*flags, check=check, runtime_module="collint_runtime"):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    return command.run(parser.parse_args(flags), check, runtime_module)


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    path = tmp_path / "train.py"
    path.write_text(SOURCE)
    return path


def test_a_diff_writes_nothing(train, capsys):
    assert fix() == 1
    out, err = capsys.readouterr()
    assert train.read_text() == SOURCE
    assert out.startswith("--- a/train.py\n+++ b/train.py\n@@")
    assert "-for x in uneven:\n+for x in synced_iter(uneven):\n" in out
    assert "Would fix:\n  train.py:3:10: CLD101 wrap it\n" in err
    assert "--apply" in err


def test_applying_twice(train, capsys):
    train.chmod(0o751)
    assert fix("--apply") == 0
    assert "`collint_runtime` is now a run-time dependency" in capsys.readouterr().out
    assert train.read_text() == FIXED
    assert stat.S_IMODE(train.stat().st_mode) == 0o751
    assert os.listdir() == ["train.py"]

    inode = train.stat().st_ino
    assert fix("--apply") == 0
    assert capsys.readouterr().out == "Nothing to fix in 1 file (1 sharded model, 2 collectives).\n"
    assert train.stat().st_ino == inode


def test_what_is_left_says_why(train, capsys):
    train.write_text(SOURCE + "for x in risky: pass\nfor x in hopeless: pass\n")
    assert fix("--apply") == 1
    out = capsys.readouterr().out
    assert "train.py:6:10: CLD101 hangs\n    needs --unsafe-fixes: drops data\n" in out
    assert "train.py:7:10: CLD101 hangs\n    help: by hand\n" in out
    assert out.endswith("Fixed 1 finding in 1 file; 2 left.\n")

    assert fix("--apply", "--unsafe-fixes") == 1
    assert "CLD101 wrap it\n    unsafe: drops data\n" in capsys.readouterr().out
    assert (
        train.read_text() == FIXED + "for x in synced_iter(risky): pass\nfor x in hopeless: pass\n"
    )


def test_a_fix_that_another_makes_possible_is_made_too(train):
    train.write_text(SOURCE + "for x in later: pass\n")
    assert fix("--apply") == 0
    assert train.read_text() == FIXED + "for x in synced_iter(later): pass\n"


def test_a_fix_that_fails_does_not_stop_the_others(train, capsys):
    train.write_text(SOURCE + "for x in misplaced: pass\n")
    assert fix("--apply") == 2
    assert "error: the code to change is not where" in capsys.readouterr().out
    assert train.read_text() == FIXED + "for x in misplaced: pass\n"


def test_a_result_that_does_not_parse_is_not_written(train, capsys):
    Path("other.py").write_text(SOURCE)

    def check_with_bad_argument():
        bad = Rewrite("call", (3, 10, 3, 16), "synced_iter", ("group=",))
        finding = Finding(
            "CLD101", "", "error", "", "train.py", *bad.span, fix=Fix("safe", "", (bad,))
        )
        others = [each for each in check().findings if each.path == "other.py"]
        return Report((*others, finding), Summary(2, 0, 0))

    assert fix("--apply", check=check_with_bad_argument) == 2
    assert "the result would not parse" in capsys.readouterr().out
    assert (train.read_text(), Path("other.py").read_text()) == (SOURCE, FIXED)


@pytest.mark.parametrize("flags", [(), ("--apply",)])
@pytest.mark.parametrize("after_check", [1, 2])
def test_a_file_that_changes_meanwhile_is_left_alone(train, capsys, flags, after_check):
    edited = "# saved by an editor\n" + SOURCE
    calls = []

    def check_then_edit():
        calls.append(check())
        if len(calls) == after_check:
            train.write_text(edited)
        return calls[-1]

    assert fix(*flags, check=check_then_edit) == 2
    assert "the file changed after it was checked" in "".join(capsys.readouterr())
    assert train.read_text() == edited
    assert os.listdir() == ["train.py"]


def test_a_failed_write_loses_nothing(train, capsys, monkeypatch):
    def disk_full(handle):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    assert fix("--apply") == 2
    assert "cannot write the file: No space left on device" in capsys.readouterr().out
    assert train.read_text() == SOURCE
    assert os.listdir() == ["train.py"]


def test_changes_are_reported_even_if_the_next_check_fails(train, capsys):
    def check_until_fixed():
        if train.read_text() == FIXED:
            raise CollintError("the configuration went away")
        return check()

    with pytest.raises(CollintError):
        fix("--apply", check=check_until_fixed)
    assert "Fixed:\n  train.py:3:10" in capsys.readouterr().out


def test_a_symlink_stays_one(train):
    target = train.rename("elsewhere.txt")
    train.symlink_to(target)
    assert fix("--apply") == 0
    assert train.is_symlink()
    assert target.read_text() == FIXED


def test_a_vendored_shim_is_imported(train, capsys):
    assert fix("--apply", runtime_module="app.shim") == 0
    assert "import torch\n\nfrom app.shim import synced_iter\n" in train.read_text()
    assert "vendor" not in capsys.readouterr().out


FORMS = {
    "BOM and CRLF": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "tabs, no last newline": lambda text: text.replace("    ", "\t").rstrip().encode(),
    "latin-1": lambda text: f"# coding: latin-1\n# é\n{text}".encode("latin-1"),
    # cp932 has two codes for this character, and Python encodes it as the other one.
    "cp932": lambda text: b"# coding: cp932\n" + text.encode().replace(b":", b":  # \x87\x90"),
    "odd separators": lambda text: f"# a\u2028b\fc\n{text}".encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_file_survives(train, form):
    train.write_bytes(FORMS[form](SOURCE))
    assert fix("--apply") == 0
    assert train.read_bytes() == FORMS[form](FIXED)


@pytest.mark.parametrize("form", FORMS)
def test_git_applies_the_diff(train, capsysbinary, form):
    train = train.rename('a "b" é.py' if form == "CR" else "my train.py")
    train.write_bytes(FORMS[form](SOURCE))
    fix()
    patch = capsysbinary.readouterr().out
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, check=True)
    assert train.read_bytes() == FORMS[form](FIXED)


def test_a_terminal_gets_no_control_codes_from_the_file():
    shown = diff.shown("a\x1b.py", b"# \x1b[2J\r\n\tx\r\n", b"# \x1b[2J\r\n\ty\r\n", Style())
    assert shown.endswith(" # \\x1b[2J\n-\tx\n+\ty\n")
    assert "\x1b" not in shown


def test_other_commands_do_not_pay_for_libcst():
    code = (
        "import sys, collint.fixes.command, collint.fixes.vendor; sys.exit('libcst' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
