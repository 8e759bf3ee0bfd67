"""`collint verify script.py` from end to end, through torchrun. Each test costs seconds."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from .support import FIXTURES, PROGRAMS, Run, doing, read, sources

SCENARIOS = "scenarios.py"
PATIENCE = 300


class Launcher:
    """Gives `verify` a temporary folder of its own, whose name marks every process it starts."""

    def __init__(self, folder):
        self._scratch = folder / "scratch"
        self._scratch.mkdir()

    def start(self, *arguments):
        return subprocess.Popen(
            [sys.executable, "-m", "collint", "verify", *map(str, arguments)],
            env=os.environ | {"TMPDIR": str(self._scratch), "DS_ACCELERATOR": "cpu"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments):
        return self.finish(self.start(f"--timeout={PATIENCE}", *arguments))

    def finish(self, process):
        # Any survivor would hold the pipe open.
        stdout, stderr = process.communicate(timeout=2 * PATIENCE)
        deadline = time.monotonic() + 10
        while self.processes() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert self.processes() == []
        if process.returncode != -signal.SIGKILL:
            assert list(self._scratch.glob("collint-*")) == []
        return Run(process.returncode, stdout, stderr)

    def processes(self):
        return [
            each
            for each in psutil.process_iter(["cmdline"])
            if any(f"{self._scratch}{os.sep}" in word for word in each.info["cmdline"] or ())
        ]


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    # In a project of their own, the static check has only these files to read.
    shutil.copytree(PROGRAMS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)
    launcher = Launcher(tmp_path)
    yield launcher
    for survivor in launcher.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            survivor.kill()


@pytest.mark.parametrize(
    ("program", "kind", "rank_0_line", "via", "code"),
    [
        ("ddp_per_site_training.py", "exit", ".backward()", "torch.", "CLD101"),
        ("fsdp1_state_dict_on_rank0.py", "operation", ".state_dict()", "torch.", "CLD301"),
        ("packed_after_sampler/main.py", "operation", "lm(row", "torch.", "CLD101"),
        ("next_with_sentinel_zero3.py", "operation", "classifier(", "deepspeed.", "CLD101"),
    ],
    ids=["DDP", "FSDP1", "FSDP2", "ZeRO-3"],
)
def test_a_hang_is_shown_and_explained(launcher, tmp_path, program, kind, rank_0_line, via, code):
    script = FIXTURES / "hangs" / program
    for path in script.parent.glob("*.py") if script.name == "main.py" else [script]:
        shutil.copy(path, tmp_path)
    run = launcher.run("--nproc=2", "--output-format=json", script.name)
    assert run.status == 1, run
    divergence = run.report["divergence"]
    assert divergence["kind"] == kind
    assert rank_0_line in sources(divergence["next"])[0]
    assert divergence["next"][0]["via"].startswith(via)
    assert len(set(doing(divergence["next"]).values())) == 2
    assert len(set(doing(divergence["last_agreed"]).values())) == 1
    assert [finding["code"] for finding in run.report["findings"]] == [code]


def test_a_same_shape_mispairing_is_a_warning(launcher, tmp_path):
    run = launcher.run("--keep-traces=kept", "mispaired.py")
    assert run.status == 0, run
    assert run.stdout.startswith("loss 100.5\nwarning: equal collectives from different lines")
    rows = [[cell.strip() for cell in line.split("|")[1:]] for line in run.stdout.splitlines()]
    assert ["mispaired.py:12", "mispaired.py:16"] in rows
    assert ["dist.all_reduce(loss)", "dist.all_reduce(tokens)"] in rows
    assert read(tmp_path / "kept", "--strict")[0] == 1


def test_a_slow_module_runs_as_python_would_run_it(launcher, tmp_path):
    """It gets its own arguments and its own vendored shim, and its slow rank is waited for."""
    (tmp_path / "collint_runtime").mkdir()
    (tmp_path / "collint_runtime/__init__.py").write_text("print('the vendored shim')\n")
    (tmp_path / "job.py").write_text("import collint_runtime, scenarios\nscenarios.main()\n")
    arguments = ["--nproc", "7", "--t", "two words"]
    run = launcher.run("--output-format=json", "-m", "job", "slow_rank", *arguments)
    assert (run.status, run.report["verdict"]) == (0, "agreed"), run
    assert run.stderr.count("the vendored shim") == 2
    assert run.stderr.count(str(arguments)) == 2


def test_several_sizes_are_tried_until_one_diverges(launcher):
    run = launcher.run("--nproc=1,3,4", "--output-format=json", SCENARIOS, "uneven_on_three")
    assert run.status == 1, run
    assert [tuple(each.values()) for each in run.report["runs"]] == [(1, "agreed"), (3, "diverged")]


def test_ranks_that_wait_on_handles_of_different_groups(launcher):
    run = launcher.run("--output-format=json", SCENARIOS, "crossed_waits")
    assert (run.status, run.report["divergence"]["kind"]) == (1, "deadlock"), run


def test_an_exception_is_the_scripts_failure(launcher):
    run = launcher.run(SCENARIOS, "raises")
    assert run.status == 2, run
    assert "error: rank 1 failed\n\n  Traceback (most recent call last):\n" in run.stdout
    assert "KeyError: 'label'" in run.stdout
    assert "runpy" not in run.stdout


def test_a_killed_rank_is_blamed_and_not_its_peer(launcher):
    run = launcher.run(SCENARIOS, "killed")
    assert run.status == 2, run
    assert "error: rank 1 was killed by signal 9" in run.stdout


def test_the_timeout_ends_the_job(launcher):
    run = launcher.finish(launcher.start("--timeout=2", SCENARIOS, "never_ends"))
    assert run.status == 2, run
    assert "the timeout passed" in run.stdout


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_process_outlives_the_command(launcher, number, status):
    # A shell starts background jobs with SIGINT ignored, and children would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        process = launcher.start(f"--timeout={PATIENCE}", SCENARIOS, "never_ends")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert process.stdout.readline() == "started\n"
    assert len(launcher.processes()) == 5  # torchrun, two ranks and their workers
    process.send_signal(number)
    run = launcher.finish(process)
    assert run.status == status
    assert "Traceback" not in run.stderr
