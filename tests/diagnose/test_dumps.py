"""Made-up dumps in NCCL's layout, and dumps that are partial, stale, damaged or hostile."""

import json
import os
import pickle
import subprocess
import sys

import pytest

from .support import (
    BARRIER,
    FORWARD,
    LOOP,
    REDUCE,
    SOURCE,
    at,
    diagnose,
    entry,
    outline,
    report,
    write_dumps,
)


def uneven(folder, *, first=1, path="/cluster/job/train.py", size=3):
    """The last rank leaves the loop a pass early. The others run ahead to the barrier."""
    passes = [entry(n, frames=at(REDUCE, path), record_id=n - 1) for n in range(first, 9)]
    more = entry(9, done=False, frames=at(REDUCE, path))

    def barrier(number):
        return entry(number, "all_reduce_barrier", done=False, frames=at(BARRIER, path))

    histories = {rank: [*passes, more, barrier(10)] for rank in range(size - 1)}
    return write_dumps(folder / "dumps", {**histories, size - 1: [*passes, barrier(9)]})


@pytest.mark.usefixtures("source")
@pytest.mark.parametrize("size", [2, 3])
def test_the_first_unfinished_operation_counts_and_not_the_last(tmp_path, size):
    assert outline(report(uneven(tmp_path, size=size))) == ("diverged", [size - 1], LOOP)


@pytest.mark.usefixtures("source")
@pytest.mark.parametrize("first", [5, 9])
def test_a_wrapped_buffer_is_enough_and_is_mentioned(tmp_path, first):
    found = report(uneven(tmp_path, first=first))
    assert outline(found) == ("diverged", [2], LOOP)
    assert "only the latest operations" in found["notes"][0]


@pytest.mark.usefixtures("source")
def test_a_backward_thread_without_frames_is_placed_at_the_backward_call(tmp_path):
    def backward(number, **fields):
        return entry(number, size=99, thread_name="pt_autograd_0", **fields)

    passes = [backward(1), entry(2, frames=at(REDUCE))]
    long = [*passes, backward(3, done=False)]
    short = [*passes, entry(3, "all_reduce_barrier", done=False, frames=at(BARRIER))]
    found = report(write_dumps(tmp_path / "dumps", {0: long, 1: long, 2: short}))
    assert outline(found) == ("diverged", [2], LOOP)
    assert found["positions"][0]["stack"][0]["source"] == "loss.backward()"


@pytest.mark.usefixtures("source")
def test_json_dumps_name_the_rank_and_ask_for_frames(tmp_path):
    for path in uneven(tmp_path).iterdir():
        dump = pickle.loads(path.read_bytes())
        dump["entries"] = [each | {"frames": []} for each in dump["entries"]]
        path.write_text(json.dumps(dump))
    found = report("dumps")
    assert outline(found) == ("diverged", [2], None)
    assert "dumps with frames" in found["advice"][0]


@pytest.mark.parametrize(
    "path", ["/opt/app/src/pkg/train.py", "/venv/site-packages/pkg/train.py", "pkg/train.py"]
)
def test_paths_map_by_their_endings(tmp_path, path):
    for folder in "src/pkg", "examples", "src/other":
        (tmp_path / "checkout" / folder).mkdir(parents=True)
        (tmp_path / "checkout" / folder / "train.py").write_text(SOURCE)
    found = report(uneven(tmp_path, path=path), "--source", "checkout")
    assert found["parting"] == {"path": "src/pkg/train.py", "line": LOOP}


@pytest.mark.parametrize(
    "edit", ["# note\n" + SOURCE, SOURCE.replace("    for", "    x = 1\n    for"), ""]
)
def test_a_changed_source_is_said_and_not_followed(tmp_path, source, edit):
    source.write_text(edit)
    found = report(uneven(tmp_path))
    assert outline(found) == ("diverged", [2], None)
    assert found["notes"][0].startswith("train.py has changed since")


def test_a_library_file_is_not_taken_for_a_local_one_of_its_name(tmp_path, source):
    (tmp_path / "utils.py").write_text("def helper(): ...\n")
    waiting = entry(1, done=False, frames=[("/opt/kit/kit/utils.py", 70, "reduce"), *at(FORWARD)])
    found = report(write_dumps(tmp_path / "dumps", {0: [waiting], 1: []}))
    assert [frame["path"] for frame in found["positions"][0]["stack"]] == [source.name] * 2
    assert not any("changed" in note for note in found["notes"])


def test_without_the_source_the_clusters_lines_are_shown(tmp_path):
    text = diagnose(uneven(tmp_path))[1]
    assert f"/cluster/job/train.py:{BARRIER}" in text
    assert "--source" in text


def test_a_device_that_fails_keeps_enqueuing(tmp_path):
    healthy = [entry(n, done=n < 3) for n in range(1, 4)]
    faulty = [entry(n, done=False) for n in range(2, 7)]
    folder = write_dumps(tmp_path / "dumps", {0: healthy, 1: faulty, 2: healthy})
    assert outline(report(folder)) == ("stalled", [1], None)


def test_the_waiting_is_followed_over_groups_and_messages(tmp_path):
    histories = {
        0: [entry(0, "recv 0<-1", done=False, group="1")],
        1: [entry(7, done=False, group="2")],
        2: [entry(4, done=False, group="3")],
        3: [entry(3, group="3")],
    }
    folder = write_dumps(tmp_path / "dumps", histories, {"1": [0, 1], "2": [1, 2], "3": [2, 3]})
    assert outline(report(folder)) == ("stalled", [3], None)


def test_a_broadcast_that_ended_on_its_root_blames_no_device(tmp_path):
    def history(done):
        return [entry(1, "broadcast", done=done), entry(2, done=False)]

    dumps = write_dumps(
        tmp_path / "dumps", {0: history(True), 1: history(False), 3: history(False)}
    )
    assert outline(report(dumps)) == ("stalled", [2], None)


def test_groups_enqueued_in_opposite_orders(tmp_path):
    one, two = (entry(1, done=False, group=name, size=int(name)) for name in "12")
    histories = {0: [one, two], 1: [two, one], 2: [one, two]}
    folder = write_dumps(tmp_path / "dumps", histories, {"1": [0, 1, 2], "2": [0, 1, 2]})
    assert outline(report(folder)) == ("diverged", [1], None)


def test_all_to_all_sizes_may_differ_and_then_nobody_is_to_blame(tmp_path):
    histories = {rank: [entry(1, "all_to_all", done=False, size=rank)] for rank in range(3)}
    status, text, _ = diagnose(write_dumps(tmp_path / "dumps", histories))
    assert (status, text.partition(":")[0]) == (0, "undecided")


@pytest.mark.parametrize(("present", "verdict"), [(3, "stalled"), (1, "undecided")])
def test_a_few_missing_ranks_are_dead_and_many_were_not_collected(tmp_path, present, verdict):
    histories = {rank: [entry(1, done=False)] for rank in range(present)}
    found = report(write_dumps(tmp_path / "dumps", histories, world=4))
    assert outline(found) == (verdict, list(range(present, 4)), None)


def test_a_retired_gloo_operation_is_not_blamed_on_a_wrapped_buffer(tmp_path):
    def gloo(number, group, done):
        return entry(number, group=group, done=done, profiling_name="gloo:all_reduce", record_id=99)

    histories = {0: [gloo(5, "1", False)], 1: [gloo(4, "1", True), gloo(9, "0", True)]}
    assert outline(report(write_dumps(tmp_path / "dumps", histories))) == ("stalled", [1], None)


def test_a_dump_from_an_earlier_job_is_left_out(tmp_path):
    fresh = [entry(1, done=False, record_id=0, time_created_ns=9 * 10**12)]
    stale = [entry(1, "broadcast", done=False, record_id=0, time_created_ns=10**12)]
    found = report(write_dumps(tmp_path / "dumps", {0: fresh, 1: fresh, 2: stale}))
    assert outline(found) == ("stalled", [2], None)
    assert any("earlier job" in note for note in found["notes"])


class Payload:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.mark.usefixtures("source")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps({"entries": [Payload()]}), "mkdir"),
        (pickle.dumps({"entries": [entry(1)] * 9})[:-20], "truncated"),
        (pickle.dumps({"entries": [1]}), "not laid out"),
        (pickle.dumps({"weights": []}), "not a flight-recorder dump"),
        (b'{"entries": [', "truncated"),
        (b"PK\x03\x04\x00", "neither a dump nor"),
        (b"loss 0.5\n", "holds no dump"),
        (b"", "holds no dump"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_skipped(tmp_path, content, cause):
    (uneven(tmp_path) / "nccl_trace_rank_0").write_bytes(content)
    status, text, warning = diagnose("dumps")
    assert status == 1
    assert f"train.py:{LOOP}" in text
    assert "nccl_trace_rank_0" in warning
    assert cause in warning
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent"], "no such file"),
        (["."], "found no"),
        ([".", "--source=absent"], "needs a folder"),
    ],
)
def test_misuse_is_exit_2_with_its_cause(arguments, cause):
    status, text, error = diagnose(*arguments)
    assert (status, text) == (2, "")
    assert cause in error


@pytest.mark.usefixtures("source")
def test_it_needs_no_torch(tmp_path):
    code = "import sys, collint.cli; sys.modules['torch'] = None; sys.exit(collint.cli.main())"
    command = [sys.executable, "-c", code, "diagnose", uneven(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (1, "")
