"""Stacks and logs, as each tool and launcher prints them."""

import json
from itertools import chain, zip_longest

import pytest

from .support import BARRIER, FORWARD, LOOP, PRINT, REDUCE, at, diagnose, outline, report

pytestmark = pytest.mark.usefixtures("source")
WORKER = [("/usr/lib/python3.11/threading.py", 1002, "_bootstrap")]
SLEEPING = [("/usr/lib/python3.11/queue.py", 171, "get"), *at(LOOP)]
GLOO_TIMEOUT = "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 9ms"


def py_spy(frames, pid=70):
    lines = [f"Process {pid}: python train.py", "Python v3.11.7", ""]
    for number, stack in enumerate((WORKER, frames)):
        lines.append(f'Thread {pid + number} (idle): "name"')
        lines += [f"    Owner.{name} ({path}:{line})" for path, line, name in stack]
    return [line.replace("/venv/lib/python3.11/site-packages/", "") for line in lines]


def py_spy_json(frames):
    stack = [{"name": name, "filename": path, "line": line} for path, line, name in frames]
    return json.dumps([{"pid": 70, "frames": stack}], indent=2).splitlines()


def faulthandler(frames):
    lines = []
    for number, stack in enumerate((WORKER, frames)):
        lines.append(f"Thread 0x0000{number} (most recent call first):")
        lines += [*(f'  File "{path}", line {line} in {name}' for path, line, name in stack), ""]
    return lines


def pystack(frames):
    lines = [f'    (Python) File "{path}", line {line}, in {name}' for path, line, name in frames]
    return ["Traceback for thread 70 (python) [] (most recent call last):", *lines[::-1]]


def traceback(frames, error=GLOO_TIMEOUT):
    lines = [f'  File "{path}", line {line}, in {name}' for path, line, name in frames]
    return ["Traceback (most recent call last):", *lines[::-1], error]


def timeout(rank, op="ALLREDUCE", size=4, number=9, group="0(default_pg)", frames=()):
    start = f"[rank{rank}]:[E101 10:00:00.1 ProcessGroupNCCL.cpp:632] "
    owner = f"{start}[PG ID 0 PG GUID {group} Rank {rank}]"
    return [
        f"{start}[Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum="
        f"{number}, OpType={op}, NumelIn={size}, NumelOut={size}, Timeout(ms)=600000) ran for 9",
        f"{owner}  failure detected by watchdog at work sequence id: {number} PG status: "
        f"last enqueued work: {number + 3}, last completed work: {number - 1}",
        *[f"{start}Stack trace of the failed collective: "] * bool(frames),
        *(f"#{n} {name} from {path}:{line}" for n, (path, line, name) in enumerate(frames)),
        "",
    ]


def dump_signal(rank, enqueued, completed):
    return [
        f"[rank{rank}]:[E101 ProcessGroupNCCL.cpp:1] [PG ID 0 PG GUID 0(default_pg) Rank {rank}] "
        "Received a dump signal due to a collective timeout from rank 0 and we will try our best. "
        f"Last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}."
    ]


def summary(rank, status):
    return [
        "Root Cause (first observed failure):",
        f"  rank      : {rank} (local_rank: {rank})",
        f"  exitcode  : {status} (pid: 70)",
    ]


@pytest.fixture
def write(tmp_path):
    def write(name, *parts, newline="\n"):
        (tmp_path / "job").mkdir(exist_ok=True)
        (tmp_path / "job" / name).write_text("\n".join(chain(*parts)) + "\n", newline=newline)
        return "job"

    return write


@pytest.mark.parametrize("tool", [py_spy, py_spy_json, faulthandler, pystack])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_tools_stacks_show_a_slow_rank(write, tool, newline):
    for rank, frames in enumerate([at(REDUCE), SLEEPING, at(REDUCE)]):
        write(f"node7-rank{rank}.txt", tool(frames), newline=newline)
    found = report("job")
    assert outline(found) == ("stalled", [1], None)
    assert found["positions"][1]["stack"][0]["line"] == LOOP


@pytest.mark.parametrize("line", [PRINT, BARRIER])
def test_stacks_that_differ_may_only_have_run_ahead(write, line):
    for rank, frames in enumerate([at(REDUCE), at(REDUCE), at(line)]):
        write(f"rank{rank}.txt", py_spy(frames))
    assert outline(report("job")) == ("undecided", [2], None)


def test_processes_without_ranks_are_numbered_and_their_helpers_left_out(write):
    launcher = [("torch/distributed/run.py", 9, "main"), ("torchrun", 8, "<module>")]
    loader = [("torch/utils/data/_utils/worker.py", 9, "_worker_loop"), *at(LOOP)]
    stacks = launcher, at(REDUCE), loader, at(REDUCE), SLEEPING
    found = report(write("all.txt", *(py_spy(each, 100 * n) for n, each in enumerate(stacks, 1))))
    assert outline(found) == ("stalled", [2], None)
    assert "do not state their ranks" in found["notes"][0]


@pytest.mark.parametrize(
    "prefix",
    [
        "[rank{0}]: ",
        "[default{0}]:[rank{0}]: ",
        "[default{0}]:",
        " {0}: ",
        "0: [default{0}]:[rank{0}]: ",
        "\x1b[36m(Worker pid=9{0}, ip=10.0.0.1)\x1b[0m [rank{0}]: ",
        " 40%|####  | 4/10 [00:01<00:02][rank{0}]: ",
    ],
)
def test_interleaved_tracebacks_are_sorted_by_their_prefixes(write, prefix):
    own = [
        [prefix.format(rank) + line for line in traceback(at(place))]
        for rank, place in enumerate([REDUCE, BARRIER, REDUCE])
    ]
    noise = ["step 1 loss 0.5"] * 40_000
    lines = filter(None, chain(*zip_longest(*own, noise[:3])))
    assert outline(report(write("slurm-8123.out", noise, lines, noise))) == ("diverged", [1], LOOP)


@pytest.mark.parametrize("label", ["", "3: "])
def test_watchdog_lines_with_frames_give_the_parting(write, label):
    parts = [timeout(rank, frames=at(REDUCE)) for rank in (0, 2)]
    parts.append(timeout(1, size=1, frames=at(BARRIER)))
    lines = [label + line for line in chain(*parts, *parts)]
    assert outline(report(write("job.log", lines))) == ("diverged", [1], LOOP)


def test_interleaved_watchdog_frames_are_not_guessed_at(write):
    first, second = timeout(0, frames=at(REDUCE)), timeout(1, size=1, frames=at(BARRIER))
    found = report(write("job.log", chain(*zip(first, second, strict=True)), timeout(2)))
    assert outline(found) == ("diverged", [1], None)
    assert not any(view["stack"] for view in found["positions"])


def test_the_dump_signal_shows_the_absentee(write):
    error = [f"[rank1]: {line}" for line in traceback(at(FORWARD), "KeyError: 'label'")]
    parts = error, timeout(0), dump_signal(1, 8, 8), dump_signal(2, 12, 8)
    found = report(write("job.log", *parts))
    assert outline(found) == ("stalled", [1], None)
    assert "KeyError" in found["notes"][0]


def test_different_groups_do_not_mismatch(write):
    parts = timeout(0, group="1(tp)"), timeout(1, "BROADCAST", group="2(dp)")
    assert report(write("job.log", *parts))["verdict"] == "undecided"


@pytest.mark.parametrize(("last", "verdict"), [(2, "diverged"), (0, "undecided")])
def test_old_lines_name_no_group(write, last, verdict):
    """A rank that speaks twice shows that the numbers are those of several groups."""
    lines = [
        f"[E ProcessGroupNCCL.cpp:828] [Rank {rank}] Watchdog caught collective operation timeout: "
        f"WorkNCCL(SeqNum=5, OpType={op}, Timeout(ms)=1800000) ran for 1800100 milliseconds"
        for rank, op in [(0, "ALLREDUCE"), (1, "ALLGATHER"), (last, "BROADCAST")]
    ]
    assert report(write("job.log", lines))["verdict"] == verdict


def test_gloos_abort_on_unequal_sizes_is_a_divergence(write):
    lost = traceback(at(REDUCE), "RuntimeError: [gloo/pair.cc:5] Connection closed by peer")
    abort = ["  what():  [enforce fail at pair.cc:456] op.preamble.length <= op.nbytes. 16 vs 8"]
    found = report(write("job.log", abort, [f"[rank0]: {line}" for line in lost], summary(1, -6)))
    assert outline(found) == ("diverged", [1], None)


def test_a_peer_that_hung_up_exists_although_no_line_names_it(write):
    lost = traceback(at(REDUCE), "RuntimeError: [gloo/pair.cc:5] Connection closed by peer")
    found = report(write("job.log", [f"[rank0]: {line}" for line in lost], summary(0, 1)))
    assert outline(found) == ("undecided", [1], None)


def test_a_silent_rank_is_named_but_not_judged(write):
    assert outline(report(write("job.log", timeout(0), timeout(2)))) == ("undecided", [1], None)


def test_a_rank_that_was_killed_or_raised_is_the_cause(write):
    found = report(write("job.log", timeout(0), timeout(2), summary(1, -9)))
    assert (outline(found), found["message"]) == (
        ("stalled", [1], None),
        "rank 1 was killed by SIGKILL",
    )
    error = traceback(at(FORWARD), "torch.OutOfMemoryError: \x1b[2J")
    write("job.log", [f"[rank1]: {line}".replace("[2J", "]0;x") for line in error], timeout(0))
    text = diagnose("job")[1]
    assert text.startswith(r"stalled: rank 1 failed with torch.OutOfMemoryError: \x1b]0;x")
