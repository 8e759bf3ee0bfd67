"""`collint fix` through the command line, on the findings of the real analysis."""

import shutil
from pathlib import Path

import pytest

from collint.cli import main

HANGS = Path(__file__).parents[2] / "fixtures" / "hangs"


@pytest.fixture
def script(tmp_path, monkeypatch):
    """A project with one uneven loop, which is in this file."""
    project = shutil.copytree(HANGS / "packed_after_sampler", tmp_path / "project")
    (project / "collint.toml").touch()
    monkeypatch.chdir(project)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return project / "main.py"


def changed_lines(diff):
    return [line for line in diff.splitlines()[2:] if line.startswith(("+", "-"))]


def test_diff_then_apply_then_nothing(script, capsys):
    original = script.read_bytes()
    assert main(["fix"]) == 1
    assert changed_lines(capsys.readouterr().out) == [
        "+from collint_runtime import synced_iter",
        "-    for row in packed_rows(seq_len=16):  # expect: CLD101",
        "+    for row in synced_iter(packed_rows(seq_len=16), model=lm):  # expect: CLD101",
    ]
    assert script.read_bytes() == original

    assert main(["fix", "--apply"]) == 0
    fixed = script.read_bytes()
    assert main(["check"]) == 0
    assert main(["fix", "--apply", "--unsafe-fixes"]) == 0
    assert script.read_bytes() == fixed != original


def test_a_file_from_windows_gets_the_same_fix(script):
    def from_windows(text):
        return b"\xef\xbb\xbf" + text.replace("    ", "\t").replace("\n", "\r\n").encode()

    original = script.read_text()
    main(["fix", "--apply"])
    expected = from_windows(script.read_text())
    script.write_bytes(from_windows(original))
    assert main(["fix", "--apply"]) == 0
    assert script.read_bytes() == expected != from_windows(original)


def test_a_vendored_shim_is_imported_and_trusted(script, capsys):
    assert main(["vendor", "third_party"]) == 0
    (setting,) = (line for line in capsys.readouterr().out.splitlines() if " = " in line)
    Path("collint.toml").write_text(setting)
    assert main(["fix", "--apply"]) == 0
    assert "from third_party.collint_runtime import synced_iter\n" in script.read_text()
    assert main(["check"]) == 0


def test_an_aliased_fix_checks_clean(script):
    script.write_text(script.read_text() + "synced_iter = None\n")
    assert main(["fix", "--apply"]) == 0
    assert "in collint_synced_iter(packed_rows(" in script.read_text()


def test_a_suppressed_finding_stays_and_an_unused_suppression_goes(script, capsys):
    kept = script.read_text().replace("# expect: CLD101", "# collint: ignore[CLD101] known")
    script.write_text(kept.replace("barrier()", "barrier()  # noqa: CLD301"))
    assert main(["fix", "--apply"]) == 0
    assert script.read_text() == kept
    assert "dependency" not in capsys.readouterr().out


def test_a_file_that_does_not_parse_is_listed_and_the_rest_is_fixed(script, capsys):
    Path("broken.py").write_text("def f(:\n")
    assert main(["fix", "--apply"]) == 1
    assert "Left:\n  broken.py:1:" in capsys.readouterr().out
    assert "synced_iter(" in script.read_text()


@pytest.mark.parametrize("named", [".", "main.py", "linked", "linked/main.py"])
def test_no_file_is_changed_through_a_symlink_that_leaves_the_project(script, named, capsys):
    outside = Path(shutil.copytree(script.parent, script.parents[1] / "outside"))
    (outside / "collint.toml").unlink()
    original = script.read_bytes()
    script.unlink()
    script.symlink_to(outside / "main.py")
    Path("linked").symlink_to(outside)
    assert main(["fix", "--apply", named]) == 2
    assert "a symlink leads out of the project" in capsys.readouterr().out
    assert script.read_bytes() == original
    assert main(["fix", "--apply", "../outside/main.py"]) == 0


def test_the_shim_is_not_vendored_through_a_symlink(script):
    Path("lib/collint_runtime").mkdir(parents=True)
    Path("lib/collint_runtime/_flags.py").symlink_to(script.parents[1] / "outside.py")
    assert main(["vendor", "lib", "--force"]) == 2
    assert not (script.parents[1] / "outside.py").exists()
