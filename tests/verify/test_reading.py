"""Traces that are growing, cut short, damaged or from another release."""

import json
import threading
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from collint.verify.reader import TraceReader

from .support import doing, read, verify


def test_a_trace_may_be_cut_at_any_byte(job):
    ranks = job().issue().issue("barrier")
    whole = ranks[1].exit().path.read_bytes()
    for length in range(len(whole)):
        ranks[1].path.write_bytes(whole[:length])
        status, report = read(ranks.folder)
        assert (status, report["verdict"]) == (0, "unfinished")
        assert report["summary"]["collectives"] == sum(
            b'"issue"' in line for line in whole[:length].split(b"\n")[:-1]
        )


def test_a_line_that_arrives_in_two_parts_is_read_once(job):
    ranks = job(1).issue()
    reader = TraceReader(ranks.folder)
    ranks[0].append(b'{"type":"exit","sta')
    assert len(list(reader.read(lambda rank: False))) == 2
    ranks[0].append(b'tus":3,"time":1}\n')
    assert [event.status for _, event in reader.read(lambda rank: False)] == [3]


def test_a_missing_rank_is_shown(job):
    ranks = job(3).issue(blocking=True)
    ranks[1].path.unlink()
    assert doing(read(ranks.folder)[1]["positions"])[1] == "missing"


def test_follow_waits_for_the_job(job):
    def run_job():
        ranks = job().issue()
        ranks[0].exit()
        ranks[1].issue()

    folder = job(0).folder
    folder.rmdir()
    later = threading.Timer(0.3, run_job)
    later.start()
    status, report = read(folder, "--follow", "--timeout=60")
    later.join()
    assert (status, report["divergence"]["kind"]) == (1, "exit")


def test_follow_gives_up_at_the_timeout(job):
    status, report = read(job().issue().folder, "--follow", "--timeout=0.2")
    assert (status, report["verdict"]) == (2, "timeout")


def test_memory_does_not_grow_with_the_length_of_the_run(job):
    ranks = job().issue()
    line = ranks[0].path.read_bytes().splitlines(keepends=True)[-1]

    def peak_after(more):
        for rank in 0, 1:
            ranks[rank].append(line * more)
        tracemalloc.start()
        try:
            return read(ranks.folder)[1]["summary"], tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    (_, short), (summary, long) = peak_after(1999), peak_after(10_000)
    assert summary["collectives"] == 12_000
    assert long < 1.5 * short


def test_new_fields_and_kinds_of_record_are_skipped(job):
    ranks = job().issue(stream=7)
    ranks[0].write("weather", sky="clear")
    assert read(ranks.exit().folder)[1]["verdict"] == "agreed"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"\x00\xff", "the line is not JSON"),
        (b"[" * 100_000, "the line is not JSON"),
        (b"[]", "the line is not a JSON object"),
        (b'{"type":"issue","call":9,"time":1}', "call 9 is used before it is defined"),
        (b'{"type":"exit","status":"ok","time":1}', '"status" is missing or is not of type int'),
        (b'{"type":"exit","status":0,"time":NaN}', '"time" is missing or is not a time'),
        (b'{"type":"group","id":0,"ranks":[[0,99,1]]}', "the group has ranks outside the job"),
        (b'{"type":"start"}', "a second trace starts here"),
    ],
    ids=range(8),
)
def test_damage_is_named_with_its_line(job, line, cause):
    ranks = job()
    ranks[1].append(line + b"\n")
    run = verify("--traces", ranks.folder)
    assert (run.status, run.stdout) == (2, "")
    assert f"rank-1.jsonl:2: {cause}" in run.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "format version 2 and this collint reads version 1"),
        ({"format": "other"}, "not a collint trace"),
        ({"rank": 0}, "named for rank 1 but holds rank 0"),
        ({"world_size": 4}, "give each job its own folder"),
    ],
)
def test_a_foreign_trace_is_refused(job, change, cause):
    ranks = job()
    start = json.loads(ranks[1].path.read_text())
    ranks[1].path.write_text(json.dumps(start | change) + "\n")
    run = verify("--traces", ranks.folder)
    assert run.status == 2
    assert cause in run.stderr


ODD_VALUES = [None, True, -1, 0, 10**30, 1.5, "", "\0\ud800", [], [[]], [[0, 10**30, 1]], [{}], {}]


@settings(
    max_examples=300,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_no_value_in_any_field_causes_a_traceback(job, data):
    for path in job(0).folder.iterdir():
        path.unlink()
    ranks = job().issue("broadcast", root=0)
    ranks[0].issue("recv", peer=1, tag=1)
    ranks[1].issue("send", peer=0, tag=1)
    ranks.issue("all_to_all", sends=[1, 2], receives=[1, 2])
    ranks[1].pause(waiting=True).close().exit()
    records = [json.loads(line) for line in ranks[1].path.read_text().splitlines()]
    record = data.draw(st.sampled_from(records + [r["stack"][0] for r in records if "stack" in r]))
    record[data.draw(st.sampled_from(sorted(record)))] = data.draw(st.sampled_from(ODD_VALUES))
    ranks[1].path.write_text("".join(json.dumps(each) + "\n" for each in records))
    run = verify("--traces", ranks.folder)
    assert run.stdout or (run.status == 2 and "rank-1.jsonl" in run.stderr)
