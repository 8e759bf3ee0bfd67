"""Subcommands, flags and exit statuses."""

import io
import os
import pty
import signal
import subprocess
import sys
import time

import pytest

import collint
from collint.api import codes
from collint.cli import console

from .support import (
    BROKEN,
    EVEN_DATA,
    HANG,
    RANK_GUARD,
    TRAIN,
    UNUSED,
    collint_command,
    execute,
)

GUARD = ("save.py", 5, "CLD301")


def test_exit_status_says_whether_there_are_findings(project):
    assert project.run("check").status == 1
    lenient = project.run("check", "--exit-zero")
    assert lenient.status == 0 and "CLD101" in lenient.out
    project.write({"data.py": EVEN_DATA})
    assert project.run("check").status == 0


def test_version(folder):
    assert folder.run("--version").out == f"collint {collint.__version__}\n"


@pytest.mark.parametrize(
    "command", ["check", "fix", "verify", "inspect", "explain", "vendor", "server", "clean"]
)
def test_every_command_is_listed_and_has_help(folder, command):
    assert f"\n  {command} " in folder.run("--help").out
    result = folder.run(command, "--help")
    assert result.status == 0 and result.out.startswith(f"usage: collint {command}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "usage: collint"),
        (["chek"], "did you mean 'check'?"),
        (["train.py"], "did you mean `collint check train.py`?"),
        (["--pedantic", "check"], "must follow a command"),
        (["check", "nowhere"], "cannot check 'nowhere': No such file"),
        (["check", ""], "cannot check ''"),
        (["check", "--select", "CLD999"], "unknown rule 'CLD999'"),
        (["check", "--select", ""], "no rule is named"),
        (["check", "--ignore", "uneven-lop"], "did you mean 'uneven-loop'?"),
        (["check", "--jobs", "0"], "at least 1"),
        (["check", "--output-format", "xml"], "invalid choice"),
        (["check", "-o", "train.py"], "would put a report in a Python file"),
        (["check", "-o", "data.py/report"], "cannot write data.py/report"),
        (["check", "-"], "needs --stdin-filename"),
        (["check", "data.py", "--stdin-filename", "train.py"], "takes no other path"),
        (["check", "--stdin-filename", "."], "the name of a file"),
        (["explain", "CLD999"], "unknown rule"),
    ],
)
def test_usage_errors_name_their_cause(project, arguments, message):
    assert message in project.error(*arguments)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], [GUARD, HANG]),
        (["--select", "CLD101"], [HANG]),
        (["--select", "cld3"], [GUARD]),
        (["--select", "rank-guard, CLD101"], [GUARD, HANG]),
        (["--select", "ALL", "--ignore", "CLD1", "--ignore", "CLD2"], [GUARD]),
        (["--exclude", "save.py"], [HANG]),
        (["save.py", "--pedantic", "train.py"], [GUARD, HANG]),
        (["--", "save.py"], [GUARD]),
    ],
)
def test_choosing_findings(project, arguments, expected):
    project.write({"save.py": RANK_GUARD})
    assert project.found(*arguments) == expected


def test_selecting_rules_does_not_hide_an_unchecked_file(project):
    project.write({"bad.py": BROKEN})
    assert project.found("--select", "CLD301") == [("bad.py", 1, "CLD001")]
    assert project.found("--ignore", "CLD001") == [HANG]


def test_standard_input_replaces_one_file_of_the_project(project, monkeypatch):
    def feed(text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))

    feed("\n\n" + TRAIN)
    assert project.found("--stdin-filename", "train.py") == [("train.py", 16, "CLD101")]
    feed(TRAIN.replace("batch", "étape"))
    shown = project.run("check", "-", "--stdin-filename", "new/unsaved.py").out
    assert "--> new/unsaved.py:14:18" in shown and "for étape in loader:" in shown
    assert (project.root / "train.py").read_text() == TRAIN


def test_output_file_gets_the_report_and_the_terminal_gets_the_closing_line(project):
    result = project.run("check", "--output-format", "json", "--output-file", "out/report.json")
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("Found 1 error")
    saved = (project.root / "out/report.json").read_text()
    assert saved == project.run("check", "--output-format", "json").out


def test_statistics_count_each_rule(project):
    project.write({"a.py": UNUSED * 2})
    table = ["2  CLD002  unused-suppression", "1  CLD101  uneven-loop"]
    assert project.run("check", "--statistics").out.splitlines()[:-1] == table
    result = project.run("check", "--statistics", "--output-format", "json")
    assert len(result.json["findings"]) == 3 and result.err.splitlines()[:-1] == table


def test_explain_knows_every_rule(folder):
    import collint_rules

    assert {code: rule.name for code, rule in collint_rules.RULES.items()} == codes.NAMES
    listing = folder.run("explain").out.splitlines()
    assert [tuple(line.split()[:2]) for line in listing] == list(codes.NAMES.items())
    page = folder.run("explain", "cld101").out
    assert collint_rules.RULES["CLD101"].explanation.strip() in page
    assert folder.run("explain", "uneven-loop").out == page


def test_inspect_lists_what_the_named_files_hold(project):
    result = project.run("inspect")
    sections = dict(part.split("\n", 1) for part in result.out.split("\n\n") if "\n  " in part)
    assert result.status == 0
    assert "train.py:12" in sections["Sharded models (1)"]
    assert "data.py:11" in sections["Rank sources (1)"]
    items = project.run("inspect", "train.py", "--output-format", "json").json["items"]
    assert {item["path"] for item in items} == {"train.py"}
    assert ("collective", 16) in {(item["kind"], item["line"]) for item in items}


def test_fix_takes_the_options_and_configuration_of_check(project):
    project.write({"collint.toml": 'runtime-module = "ours.shim"', "a.py": UNUSED})
    project.run("fix", "--apply", "--select", "CLD101")
    assert "from ours.shim import synced_iter" in (project.root / "train.py").read_text()
    assert project.found() == [("a.py", 1, "CLD002")]


def test_fix_refuses_projects_with_different_shims(project):
    project.write({"inner/collint.toml": 'runtime-module = "shim"', "inner/a.py": UNUSED})
    assert "another runtime-module" in project.error("fix", "--apply")
    assert (project.root / "train.py").read_text() == TRAIN


def test_an_internal_error_is_short_and_offers_a_traceback(project, monkeypatch):
    monkeypatch.setattr("collint.solve.rounds.solve_with", lambda *_, **__: 1 / 0)
    result = project.run("check", "--exit-zero")
    assert result.status == 2 and "internal error: ZeroDivisionError" in result.err
    assert "COLLINT_TRACEBACK=1" in result.err and "Traceback" not in result.err
    monkeypatch.setenv("COLLINT_TRACEBACK", "1")
    assert "Traceback (most recent call last)" in project.run("check").err


def test_progress_appears_only_on_a_terminal_and_is_erased(project, monkeypatch):
    monkeypatch.setattr(console, "_QUIET_SECONDS", 0)
    assert project.run("check", "--no-cache").err == ""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = project.run("check", "--no-cache").err
    assert shown.startswith("\r\x1b[Kparsing 1/2") and shown.endswith("\r\x1b[K")


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_real_terminal(project, no_color, coloured):
    assert "\x1b" not in project.run("check").out
    controller, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    with os.fdopen(controller, "rb", 0) as screen, os.fdopen(terminal, "wb") as stdout:
        command = collint_command("check", "--output-format", "concise")
        subprocess.run(command, stdout=stdout, env=env, timeout=120)
        shown = screen.read(4096)
    assert b"train.py:14" in shown and (b"\x1b[" in shown) == coloured


def test_a_closed_pipe_ends_the_run_quietly(project):
    project.run("check")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as stdout:
        done = subprocess.run(collint_command("check"), stdout=stdout, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


def test_ctrl_c_while_parsing_ends_the_run_quietly(project, cache):
    project.write({f"m{number}.py": f"x = f({number})\n" * 3000 for number in range(100)})
    with subprocess.Popen(
        collint_command("check", "--jobs", "1"),
        stderr=subprocess.PIPE,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while not cache.exists() and run.poll() is None:
            time.sleep(0.01)
        run.send_signal(signal.SIGINT)
        assert (run.communicate()[1], run.returncode) == (b"", 130)


def test_an_ascii_terminal_gets_escapes(project):
    project.write({"train.py": TRAIN.replace("batch", "批")})
    project.run("check")
    env = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = execute(*collint_command("check"), env=env, check=False)
    assert done.returncode == 1 and r"for \u6279 in loader" in done.stdout


def test_a_closed_standard_output_gets_a_plain_message():
    done = execute("sh", "-c", '"$@" >&-', "sh", *collint_command("explain"), check=False)
    assert done.returncode == 2
    assert done.stderr.startswith("collint: error: standard output is closed")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_low_memory_limit_gets_a_plain_message(tmp_path):
    (tmp_path / "train.py").write_text("x = 1\n")
    command = collint_command("check", "--no-cache")
    done = execute("sh", "-c", 'ulimit -v 150000; "$@"', "sh", *command, cwd=tmp_path, check=False)
    assert done.returncode == 0 or done.stderr.startswith("collint: error: out of memory")
    assert "internal error" not in done.stderr
