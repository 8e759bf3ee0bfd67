"""What a set of traces amounts to. test_recorder.py checks that real ranks write such traces."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from .support import doing, read
from .traces import Job


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("operation", {"op": "all_reduce"}, {"op": "barrier"}),
        ("dtype", {"dtype": "float32"}, {"dtype": "int32"}),
        ("size", {"sizes": [4]}, {"sizes": [5]}),
        ("root", {"op": "broadcast", "root": 0}, {"op": "broadcast", "root": 1}),
        ("reduction", {"reduction": "sum"}, {"reduction": "max"}),
    ],
)
def test_a_difference_is_named(job, kind, first, second):
    ranks = job().issue("reduce_scatter")
    ranks[0].issue(**first)
    ranks[1].issue(**second)
    status, report = read(ranks.folder)
    assert (status, report["divergence"]["kind"]) == (1, kind)
    assert doing(report["divergence"]["last_agreed"]) == {0: "reduce_scatter", 1: "reduce_scatter"}


def test_only_the_first_divergence_counts(job):
    ranks = job()
    ranks[0].issue(sizes=[1]).issue("barrier").exit(1, "RuntimeError: Connection reset\n")
    ranks[1].issue(sizes=[2]).issue("broadcast")
    status, report = read(ranks.folder)
    assert (status, report["divergence"]["kind"], report["failure"]) == (1, "size", None)
    assert report["divergence"]["last_agreed"] == []


def test_two_ranks_are_enough_to_disagree(job):
    ranks = job(3)
    ranks[0].issue("barrier")
    ranks[2].issue("all_reduce")
    _, report = read(ranks.folder)
    assert doing(report["divergence"]["next"]) == {0: "barrier", 1: "running", 2: "all_reduce"}


@pytest.mark.parametrize(("leave", "state"), [("exit", "exited"), ("close", "closed")])
def test_a_rank_that_left_while_another_waits(job, leave, state):
    ranks = job().issue()
    getattr(ranks[0], leave)()
    ranks[1].issue()
    status, report = read(ranks.folder)
    assert (status, report["divergence"]["kind"]) == (1, "exit")
    assert doing(report["divergence"]["next"]) == {0: state, 1: "all_reduce"}


def test_a_rank_may_leave_a_subgroup_that_it_is_not_in(job):
    ranks = job(3).issue()
    ranks[0].exit()
    ranks[1].issue(group="1", members=range(1, 3), blocking=True)
    assert read(ranks.folder)[1]["verdict"] == "unfinished"


def test_a_cycle_of_waits_over_three_groups(job):
    ranks = job(3)
    for rank, members in enumerate([range(2), range(1, 3), range(0, 3, 2)]):
        ranks[rank].issue(group=str(rank + 1), members=members, blocking=True)
    status, report = read(ranks.folder)
    assert (status, report["divergence"]["kind"]) == (1, "deadlock")


def test_a_chain_of_waits_that_ends_at_a_slow_rank(job):
    ranks = job(3)
    ranks[0].issue(group="1", members=range(2), blocking=True)
    ranks[1].issue(group="2", members=range(1, 3), blocking=True)
    ranks[2].pause(waiting=False)
    status, report = read(ranks.folder)
    assert (status, report["verdict"]) == (0, "unfinished")
    assert [view["state"] for view in report["positions"]] == ["waiting", "waiting", "running"]


def test_asynchronous_collectives_deadlock_only_once_both_ranks_wait(job):
    ranks = job()
    ranks[0].issue(group="1").pause(waiting=True)
    ranks[1].issue(group="2").pause(waiting=False)
    assert read(ranks.folder)[1]["verdict"] == "unfinished"
    ranks[1].pause(waiting=True)
    assert read(ranks.folder)[1]["divergence"]["kind"] == "deadlock"


def test_both_ranks_receive_first(job):
    ranks = job()
    for rank in 0, 1:
        ranks[rank].issue("recv", peer=1 - rank).pause(waiting=True)
    status, report = read(ranks.folder)
    assert status == 1
    assert "send or receive" in report["divergence"]["message"]


def test_a_posted_receive_is_not_what_a_backward_pass_waits_for(job):
    ranks = job()
    for rank in 0, 1:
        ranks[rank].issue("recv", peer=1 - rank).pause(waiting=True, on_handle=False)
    assert read(ranks.folder)[1]["verdict"] == "unfinished"


def test_under_nccl_a_call_only_enqueues(job):
    ranks = job()
    for rank in 0, 1:
        ranks[rank].backend = "nccl"
        ranks[rank].issue(group=str(rank), blocking=True)
    assert read(ranks.folder)[1]["verdict"] == "unfinished"


def test_a_receive_that_nobody_waits_for_is_harmless(job):
    ranks = job()
    ranks[0].issue("recv", peer=1)
    assert read(ranks.issue().exit().folder)[1]["verdict"] == "agreed"


def test_messages_from_any_source_are_counted_as_unchecked(job):
    ranks = job(3)
    for sender in 1, 2:
        ranks[sender].issue("send", peer=0)
        ranks[0].issue("recv")
    status, report = read(ranks.exit().folder)
    assert (status, report["summary"]["unchecked"]) == (0, 4)


@pytest.mark.parametrize(("expected", "status"), [(3, 0), (4, 1)])
def test_all_to_all_compares_what_is_sent_with_what_is_expected(job, expected, status):
    ranks = job()
    ranks[0].issue("all_to_all_single", sizes=None, sends=[1, 3], receives=[1, 2])
    ranks[1].issue("all_to_all_single", sizes=None, sends=[2, 5], receives=[expected, 5])
    assert read(ranks.exit().folder)[0] == status


def test_different_lines_are_a_warning_unless_strict(job):
    ranks = job()
    for rank in 0, 1, 0, 1:
        ranks[rank].issue(at=[("train.py", 3), ("train.py", 10 + rank)])
    status, report = read(ranks.exit().folder)
    assert (status, [warning["count"] for warning in report["warnings"]]) == (0, [2])
    status, report = read(ranks.folder, "--strict")
    assert (status, report["divergence"]["kind"]) == (1, "line")


def test_machines_may_keep_the_source_in_different_folders(job):
    ranks = job()
    for rank in 0, 1:
        ranks[rank].issue(at=[(f"/node{rank}/train.py", 3)])
    assert read(ranks.exit().folder)[1]["warnings"] == []


def test_the_failure_reported_is_the_cause_and_not_its_echo(job):
    ranks = job()
    # Clocks differ between machines, so the echo may carry the earlier time.
    ranks[0].issue(blocking=True).exit(1, "RuntimeError: Connection reset\n")
    ranks[1].exit(1, "KeyError: 'label'\n")
    status, report = read(ranks.folder)
    assert (status, report["divergence"]) == (2, None)
    assert (report["failure"]["rank"], report["failure"]["traceback"]) == (1, "KeyError: 'label'\n")


def test_the_odd_rank_among_1024(job):
    ranks = job(1024).issue()
    for rank in range(1024):
        ranks[rank].issue("barrier" if rank == 700 else "all_reduce")
    status, report = read(ranks.folder)
    assert status == 1
    assert [len(view["ranks"]) for view in report["divergence"]["next"]] == [1023, 1]
    assert report["divergence"]["next"][1]["ranks"] == [700]


GROUPS = [range(4), range(2), range(2, 4), range(0, 4, 2), range(1, 4)]
SCHEDULES = st.lists(
    st.tuples(st.sampled_from(range(len(GROUPS))), st.integers(1, 3), st.booleans()),
    min_size=1,
    max_size=12,
)


def steps_of(schedule):
    """Each rank's part in one global order of collectives, which cannot hang."""
    return [
        [
            {"group": str(group), "members": GROUPS[group], "sizes": [size], "blocking": blocking}
            for group, size, blocking in schedule
            if rank in GROUPS[group]
        ]
        for rank in range(4)
    ]


def verdict_of(steps, finished):
    with tempfile.TemporaryDirectory() as folder:
        ranks = Job(Path(folder), len(steps))
        for rank, own in enumerate(steps):
            for step in own:
                ranks[rank].issue(**step)
            ranks[rank].exit() if finished[rank] else ranks[rank].pause(waiting=True)
        return read(folder)[1]["verdict"]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(SCHEDULES, st.lists(st.integers(0, 12), min_size=4, max_size=4))
def test_a_correct_job_raises_no_alarm_however_far_each_rank_has_come(schedule, progress):
    steps = steps_of(schedule)
    finished = [done >= len(own) for own, done in zip(steps, progress, strict=True)]
    seen = [own[:done] for own, done in zip(steps, progress, strict=True)]
    assert verdict_of(seen, finished) == ("agreed" if all(finished) else "unfinished")


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(SCHEDULES, st.sampled_from(["skip", "repeat", "resize"]), st.data())
def test_any_one_slip_is_a_divergence(schedule, slip, data):
    steps = steps_of(schedule)
    own = steps[data.draw(st.sampled_from([rank for rank in range(4) if steps[rank]]))]
    i = data.draw(st.integers(0, len(own) - 1))
    own[i : i + 1] = {"skip": [], "repeat": [own[i]] * 2, "resize": [own[i] | {"sizes": [9]}]}[slip]
    assert verdict_of(steps, [True] * 4) == "diverged"
