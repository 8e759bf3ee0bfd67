"""Hang real gloo jobs, dump them and diagnose them."""

import shutil
from pathlib import Path

import pytest
from ranks.harness import run_script

from .support import diagnose, outline, report

PROGRAMS = Path(__file__).resolve().parent / "programs"
LINES = (PROGRAMS / "jobs.py").read_text().splitlines()


@pytest.fixture
def hang(tmp_path):
    def run(job, size=3):
        script = shutil.copy(PROGRAMS / "jobs.py", tmp_path)
        arguments = [tmp_path, script, job]
        result = run_script(
            PROGRAMS / "hang.py", size, 120, tmp_path, args=arguments, collective_timeout=100
        )
        assert not result.timed_out, str(result)
        (tmp_path / "job.log").write_text("".join(result.stderr))
        return next((n for n, line in enumerate(LINES, 1) if line.endswith(f"# {job}")), None)

    return run


def places(found):
    return [each["line"] for each in found["candidates"]]


@pytest.mark.parametrize(
    ("job", "odd", "shows_in_stacks"),
    [
        ("uneven_then_barrier", 2, True),
        ("uneven_evaluation_in_epochs", 2, True),
        ("uneven_equal_sums", 0, True),
        ("uneven_comprehension", 2, True),
        ("loop_in_a_generator", 2, True),
        ("early_slip", 1, False),
        ("guard_after_idioms", 1, True),
        ("early_return", 2, False),
        ("unseen_skip", 1, True),
        ("early_break", 2, True),
        ("swallowed_exception", 1, True),
        ("suppressed_exception", 0, True),
        ("gather_with_buffers", 1, True),
        ("unseen_no_sync", 1, False),
        ("error_before_a_final_barrier", 1, True),
        ("generate", 1, True),
        ("crossed_groups", 1, True),
        ("mismatch_in_a_subgroup", 2, True),
    ],
)
def test_the_parting_is_named(hang, job, odd, shows_in_stacks):
    line = hang(job)
    found = report("flight")
    assert outline(found) == ("diverged", [odd], line)
    assert found["parting"]["path"] == "jobs.py"
    found = report("stacks")
    assert found["verdict"] != "stalled"
    assert outline(found)[2] in (None, line)
    assert line in places(found) or not shows_in_stacks


@pytest.mark.parametrize("job", ["skip_on_a_mesh", "uneven_on_a_mesh"])
def test_ranks_that_are_only_held_up_are_not_the_odd_ones(hang, job):
    line = hang(job, 4)
    assert outline(report("flight")) == ("diverged", [3], line)
    found = report("stacks")
    assert line in places(found)
    assert found["verdict"] == "undecided" or found["ranks"] == [3]


def test_a_missing_dump_on_a_mesh_is_no_deadlock(hang, tmp_path):
    """gloo lists no members, so nothing says that there is a rank 3."""
    hang("slow_on_a_mesh", 4)
    assert outline(report("flight")) == ("stalled", [3], None)
    (tmp_path / "flight/comm_lib_trace_rank_3").unlink()
    assert report("flight")["verdict"] == "undecided"


def test_an_endless_loop_and_its_exit_are_one_place(hang):
    loop = hang("endless_loop")
    assert outline(report("flight")) in [("diverged", [2], line) for line in (loop, loop + 3)]


def test_the_choice_of_a_loss_is_listed(hang):
    line = hang("unseen_zero_loss")
    found = report("flight")
    assert outline(found) in [("diverged", [1], each) for each in (None, line)]
    assert line in places(found)


def test_a_rank_that_waits_alone_is_the_odd_one(hang):
    line = hang("waits_alone")
    assert outline(report("flight", "stacks")) == ("diverged", [0], line)


def test_the_text_has_both_sides_the_finding_and_its_fix(hang):
    line = hang("uneven_then_barrier")
    status, text, _ = diagnose("flight")
    assert status == 1
    assert text.startswith("diverged: the ranks issued different collectives\n")
    assert [cell.strip() for cell in text.splitlines()[2].split("|")[1:]] == ["ranks 0-1", "rank 2"]
    assert f"The ranks parted at the loop at jobs.py:{line}: for batch in share(11):" in text
    assert "CLD101" in text
    assert "help:" in text


@pytest.mark.parametrize(
    ("job", "rank"), [("slow_behind_a_subgroup", 2), ("slow_in_an_uneven_loop", 1)]
)
def test_a_slow_rank_is_no_divergence(hang, job, rank):
    hang(job)
    for folder in "flight", "stacks":
        assert outline(report(folder)) == ("stalled", [rank], None)
    [seen] = (view for view in report("flight", "stacks")["positions"] if view["ranks"] == [rank])
    assert seen["stack"][0]["source"] == "time.sleep(600)"


def test_a_killed_rank_is_named(hang):
    hang("killed")
    assert outline(report("flight", "job.log")) == ("stalled", [1], None)


def test_a_rank_that_exited_needs_the_launcher_to_tell_it_from_a_dead_one(hang, tmp_path):
    line = hang("uneven_then_exit")
    found = report("flight")
    assert (outline(found), places(found)) == (("undecided", [2], None), [line])
    with (tmp_path / "job.log").open("a") as log:
        log.write("Root Cause (first observed failure):\n[0]:\n  rank      : 0 (local_rank: 0)\n")
        log.write("  exitcode  : 1 (pid: 7)\n")
    assert outline(report("flight", "job.log")) == ("diverged", [2], line)


def test_a_rank_that_left_for_silent_code_needs_its_stack(hang):
    line = hang("uneven_then_sleep")
    found = report("flight")
    assert (outline(found), places(found)) == (("undecided", [2], None), [line])
    assert outline(report("flight", "stacks")) == ("diverged", [2], line)


def test_ranks_in_an_unrecorded_receive_are_not_called_slow(hang):
    hang("both_receive")
    assert report("flight")["verdict"] == "undecided"
    assert report("flight", "stacks")["verdict"] == "diverged"
