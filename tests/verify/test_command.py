"""The command line, and the text that a person reads."""

import re
import subprocess
import sys

import pytest

from .support import verify

REPORT = """\
divergence: the ranks issued different collectives

              | ranks 0, 2-3               | rank 1
  ------------+----------------------------+----------------------------
  last agreed | all_reduce(sum) float32[4] | all_reduce(sum) float32[4]
              | group 0 (ranks 0-3)        | group 0 (ranks 0-3)
              | train.py:1                 | train.py:1
              |   step_1()                 |   step_1()
  ------------+----------------------------+----------------------------
  next        | barrier                    | broadcast float32[4] root 1
              | group 0 (ranks 0-3)        | group 0 (ranks 0-3)
              | train.py:9                 | io/save.py:5
              |   step_9()                 |   step_5()
              |                            | train.py:8
              |                            |   step_8()

The source was not checked: none of the source files in these stacks is on this machine
4 ranks had agreed on 1 collective in 1 group.
"""


@pytest.fixture(autouse=True)
def _plain_surroundings(monkeypatch, tmp_path):
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.chdir(tmp_path)


def test_ranks_stand_side_by_side(job, tmp_path):
    ranks = job(4).issue(reduction="sum")
    for rank in 0, 2, 3:
        ranks[rank].issue("barrier", dtype=None, sizes=None, at=[("train.py", 9)])
    ranks[1].issue("broadcast", root=1, at=[(tmp_path / "io/save.py", 5), ("train.py", 8)])
    assert verify("--traces", ranks.folder) == (1, REPORT, "")


def test_many_different_ranks_fit_the_terminal(job):
    ranks = job(64)
    for rank in range(64):
        ranks[rank].issue(sizes=[rank])
    lines = verify("--traces", ranks.folder).stdout.splitlines()
    assert max(map(len, lines)) <= 100
    assert "  58 more columns: see --output-format json" in lines


def test_text_from_a_trace_cannot_drive_the_terminal(job):
    ranks = job()
    ranks[0].issue(at=[("\x1b[2J.py", 1)])
    ranks[1].issue(at=[("train.py", 1)]).exit(1, "ValueError: \x1b]0;title\x07\n")
    text = verify("--traces", ranks.folder).stdout
    assert "\x1b" not in text
    assert r"\x1b[2J.py:1" in text
    assert r"ValueError: \x1b]0;title\x07" in text


def test_a_run_that_recorded_nothing_says_so(job):
    ranks = job()
    assert verify("--traces", ranks.folder).status == 2
    run = verify("--traces", ranks.exit().folder)
    assert run.status == 2
    assert "no collective was recorded" in run.stdout


def test_the_frame_in_which_a_framework_sent_the_ranks_apart_is_shown(job):
    ranks = job()
    trainer = "/venv/site-packages/kit/trainer.py"
    ranks[0].issue(framework=[(trainer, 70, "step"), (trainer, 30, "loop"), (trainer, 9, "fit")])
    ranks[1].issue("barrier", framework=[(trainer, 35, "loop"), (trainer, 9, "fit")])
    text = verify("--traces", ranks.folder).stdout
    assert re.findall(r"in kit/trainer.py:(\d+)", text) == ["30", "35"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a script"),
        (["absent.py"], "no such script: absent.py"),
        (["--nproc=0", "train.py"], "at least 1"),
        (["--nproc=2,,3", "train.py"], "whole numbers"),
        (["--timeout=nan", "train.py"], "positive number of seconds"),
        (["--follow", "train.py"], "--follow needs --traces"),
        (["--traces=traces", "train.py"], "takes no script"),
        (["--traces=absent"], "cannot read absent"),
        (["--traces=."], "no traces in ."),
        (["--keep-traces=traces", "train.py"], "holds earlier traces"),
        (["--keep-traces=train.py", "train.py"], "cannot create train.py"),
    ],
)
def test_misuse_is_exit_2_with_its_cause(job, tmp_path, arguments, cause):
    job()
    (tmp_path / "train.py").touch()
    run = verify(*arguments)
    assert (run.status, run.stdout) == (2, "")
    assert cause in run.stderr


def without_torch(*arguments):
    code = (
        "import runpy, sys\n"
        "sys.modules['torch'] = None\n"
        "runpy.run_module('collint', run_name='__main__')\n"
    )
    command = [sys.executable, "-c", code, "verify", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_reading_traces_needs_no_torch(job):
    done = without_torch("--traces", job().issue().exit().folder)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "2 ranks finished and agreed on 1 collective in 1 group.\n"


def test_starting_ranks_without_torch_says_what_to_do(tmp_path):
    (tmp_path / "train.py").touch()
    done = without_torch("train.py")
    assert done.returncode == 2
    assert "which has no torch" in done.stderr
