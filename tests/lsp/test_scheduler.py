"""When checks run. A stand-in checker makes the order of events exact."""

import asyncio
import threading

import pytest

from collint.lsp.scheduler import Scheduler

from .editor import until

pytestmark = pytest.mark.asyncio


class Bench:
    def __init__(self):
        self.started, self.delivered, self.faults = [], [], []
        self.may_finish = threading.Event()
        self.scheduler = Scheduler(self, self)
        self.results, self.fault = self.delivered.append, self.faults.append
        self.progress = self.stopped = lambda *_: None

    def check(self, text, progress):
        self.started.append(text)
        while not self.may_finish.wait(0.001):
            progress("analysing", 0, 1)
        if text == "fault":
            raise ValueError(text)
        return text

    def type(self, text):
        self.scheduler.documents_changed(text, typing=True)


@pytest.fixture
def bench():
    bench = Bench()
    yield bench
    bench.scheduler.close()


async def test_a_burst_of_edits_is_checked_once(bench):
    bench.may_finish.set()
    for text in "abc":
        bench.type(text)
        await asyncio.sleep(0)
    await bench.scheduler.settled()
    assert bench.started == bench.delivered == ["c"]


async def test_an_edit_is_heard_during_a_check_and_cancels_it(bench):
    bench.type("a")
    await until(lambda: bench.started == ["a"])
    bench.type("b")
    await until(lambda: bench.started == ["a", "b"])
    bench.may_finish.set()
    await bench.scheduler.settled()
    assert bench.delivered == ["b"]


async def test_a_change_on_disk_lets_the_check_finish_and_then_repeats_it(bench):
    bench.type("a")
    await until(lambda: bench.started)
    bench.scheduler.disk_changed()
    bench.may_finish.set()
    await until(lambda: bench.delivered == ["a", "a"])


async def test_a_fault_does_not_stop_later_checks(bench):
    bench.may_finish.set()
    for text in ("fault", "b"):
        bench.type(text)
        await bench.scheduler.settled()
    assert [str(error) for error in bench.faults] == ["fault"]
    assert bench.delivered == ["b"]
