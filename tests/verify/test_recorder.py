"""Record real gloo ranks as a cluster's own launcher would, and read the traces afterwards."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from ranks.harness import run_script

from .support import FIXTURES, PROGRAMS, doing, read, sources

SCENARIOS = PROGRAMS / "scenarios.py"


@pytest.fixture
def record(tmp_path):
    (tmp_path / "pyproject.toml").touch()  # Scripts copied here are checked apart from collint.

    def run(*command, nproc=2, collective_timeout=30):
        arguments = ["--dir", tmp_path / "traces", *command]
        return run_script(
            PROGRAMS / "record.py",
            nproc,
            cwd=tmp_path,
            args=arguments,
            collective_timeout=collective_timeout,
        )

    return run


@pytest.mark.parametrize(
    "program",
    [
        pytest.param("ddp_per_site_training_corrected.py", id="DDP"),
        pytest.param("fsdp1_state_dict_on_rank0_corrected.py", id="FSDP1"),
        pytest.param("embed_in_comprehension_corrected.py", id="FSDP2"),
        pytest.param("next_with_sentinel_zero3_corrected.py", id="ZeRO-3"),
    ],
)
def test_a_correct_program_agrees_on_all_that_torch_counted(record, tmp_path, program):
    scripts = PROGRAMS / "counted.py", FIXTURES / "safe" / program
    result = record(*(shutil.copy(script, tmp_path) for script in scripts))
    assert result.finished, str(result)
    status, report = read(tmp_path / "traces")
    assert (status, report["verdict"]) == (0, "agreed")
    assert report["summary"]["collectives"] == int(result.stdout[0].split()[-1]) > 5


def test_every_operation_is_seen_and_keeps_its_result(record, tmp_path):
    result = record(shutil.copy(SCENARIOS, tmp_path), "every_operation")
    assert result.stdout == ["6\n", "6\n"], str(result)
    lines = (tmp_path / "traces/rank-1.jsonl").read_text().splitlines()
    assert [each["op"] for each in map(json.loads, lines) if each["type"] == "call"] == [
        *("all_reduce", "broadcast", "reduce", "all_gather", "all_gather_into_tensor"),
        *("reduce_scatter_tensor", "gather", "scatter", "all_to_all_single"),
        *("monitored_barrier", "barrier", "all_reduce", "all_reduce"),
    ]
    assert read(tmp_path / "traces")[1]["verdict"] == "agreed"


@pytest.mark.parametrize(
    ("scenario", "nproc", "seen"),
    [
        ("uneven_but_right", 3, {"collectives": 8}),
        ("subgroups_and_messages", 3, {"groups": 3, "collectives": 5, "transfers": 5}),
        ("initialised_twice", 2, {"groups": 2, "collectives": 2}),
        ("forks_a_worker", 2, {"collectives": 1}),
        ("lockstep_round_an_uneven_loop", 2, {}),
    ],
)
def test_legitimate_differences_raise_no_alarm(record, tmp_path, scenario, nproc, seen):
    result = record(shutil.copy(SCENARIOS, tmp_path), scenario, nproc=nproc)
    assert result.finished, str(result)
    status, report = read(tmp_path / "traces")
    assert (status, report["verdict"], report["warnings"]) == (0, "agreed", [])
    assert report["summary"] == report["summary"] | seen | {"unchecked": 0}


@pytest.mark.parametrize(
    ("scenario", "kind"),
    [("different_sizes", "size"), ("different_dtypes", "dtype"), ("different_groups", "deadlock")],
)
def test_a_divergence_is_found_after_the_job_has_died(record, tmp_path, scenario, kind):
    record(shutil.copy(SCENARIOS, tmp_path), scenario, collective_timeout=1)
    status, report = read(tmp_path / "traces")
    assert (status, report["divergence"]["kind"]) == (1, kind)
    stacks = [view["stack"] for view in report["divergence"]["next"]]
    assert {os.path.basename(frame["path"]) for stack in stacks for frame in stack} == {
        SCENARIOS.name
    }
    lines = sources(report["divergence"]["next"])
    assert [lines[rank].partition("(")[0] for rank in (0, 1)] == ["dist.all_reduce"] * 2


@pytest.mark.parametrize(
    ("scenario", "kind"),
    [("new_group_on_one_rank", "operation"), ("new_group_of_other_members", "members")],
)
def test_new_group_is_a_collective_of_the_whole_job(record, tmp_path, scenario, kind):
    record(shutil.copy(SCENARIOS, tmp_path), scenario, collective_timeout=1)
    status, report = read(tmp_path / "traces")
    assert (status, report["divergence"]["kind"]) == (1, kind)
    assert doing(report["divergence"]["next"])[0] == "new_group"


@pytest.mark.parametrize(
    ("scenario", "waits"), [("receive_beside_another_wait", False), ("both_receive_first", True)]
)
def test_only_a_wait_on_a_handle_counts_as_waiting(record, tmp_path, scenario, waits):
    record(SCENARIOS, scenario, collective_timeout=4)
    records = map(json.loads, (tmp_path / "traces/rank-0.jsonl").read_text().splitlines())
    pauses = [each["waiting"] and each["on_handle"] for each in records if each["type"] == "pause"]
    assert pauses
    assert any(pauses) == waits


def test_a_script_that_starts_its_own_ranks_is_refused(record, tmp_path):
    (tmp_path / "spawns.py").write_text("import torch\ntorch.multiprocessing.spawn(print)\n")
    assert record("spawns.py").returncodes == [1, 1]
    status, report = read(tmp_path / "traces")
    assert status == 2
    assert "ranks that the script starts itself" in report["failure"]["traceback"]


def test_torch_compile_leaves_the_recorder_alone(record, tmp_path):
    result = record(shutil.copy(SCENARIOS, tmp_path), "compiled")
    assert result.finished, str(result)
    compiled_files = result.stdout[0]
    assert ".py" in compiled_files
    assert "collint_runtime" not in compiled_files
    assert read(tmp_path / "traces")[1]["verdict"] == "agreed"


def test_a_killed_rank_leaves_a_readable_trace(record, tmp_path):
    assert record(SCENARIOS, "killed").returncodes == [1, -9]
    status, report = read(tmp_path / "traces")
    assert (status, report["divergence"]) == (2, None)
    assert report["summary"]["collectives"] == 1
    assert doing(report["positions"]) == {0: "failed", 1: "running"}


def test_a_second_job_does_not_touch_the_traces_of_the_first(record, tmp_path):
    record(SCENARIOS, "forks_a_worker")
    before = (tmp_path / "traces/rank-0.jsonl").read_bytes()
    result = record(SCENARIOS, "forks_a_worker")
    assert result.returncodes == [2, 2]
    assert "give each job its own --dir" in result.stderr[0]
    assert (tmp_path / "traces/rank-0.jsonl").read_bytes() == before


def test_a_full_disk_ends_the_recording_and_not_the_job(record, tmp_path):
    (tmp_path / "full.py").write_text(
        "import resource\n"
        "import torch.distributed as dist\n"
        "dist.init_process_group('gloo')\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
        "for _ in range(100):\n"
        "    dist.barrier()\n"
    )
    result = record("full.py")
    assert result.finished, str(result)
    assert "recording stopped: OSError" in result.stderr[0]
    assert read(tmp_path / "traces")[1]["verdict"] == "unfinished"


def test_a_torch_without_the_private_api_is_named(tmp_path):
    (tmp_path / "old_torch.py").write_text(
        "import runpy, torch\n"
        "del torch._C._dispatch_keyset_full_after\n"
        f"runpy.run_path({str(PROGRAMS / 'record.py')!r})\n"
    )
    result = run_script("old_torch.py", 1, cwd=tmp_path, args=["--dir=traces", SCENARIOS])
    assert result.returncodes == [2]
    assert "it has no torch._C._dispatch_keyset_full_after" in result.stderr[0]
    assert "Traceback" not in result.stderr[0]
    assert not (tmp_path / "traces").exists()


def test_srun_names_the_ranks_and_the_shim_leaves_the_recorder_out(tmp_path):
    (tmp_path / "job.py").write_text("print(__name__)\n")
    code = (
        "import runpy, sys\n"
        "from collint_runtime import *\n"
        "assert 'collint_runtime.trace' not in sys.modules\n"
        "runpy.run_module('collint_runtime.trace', run_name='__main__')\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "--dir=traces", "job.py"],
        cwd=tmp_path,
        env=os.environ | {"SLURM_PROCID": "5", "SLURM_NTASKS": "8"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stdout) == (0, "__main__\n"), done.stderr
    positions = doing(read(tmp_path / "traces")[1]["positions"])
    assert positions == dict.fromkeys(range(8), "missing") | {5: "exited"}


def test_detail_misses_the_same_shape_mispairing():
    """The other half is in test_launch.py. That DETAIL is on shows in the error that follows."""
    result = run_script(
        PROGRAMS / "mispaired.py",
        env={"TORCH_DISTRIBUTED_DEBUG": "DETAIL"},
        args=["--then-different-shapes"],
        collective_timeout=30,
    )
    assert result.stdout[0] == "loss 100.5\n"
    assert "Detected mismatch between collectives" in result.stderr[0]
