"""Keep reading and judging until there is something to report."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import VerifyError
from .judge import judge
from .ledger import Ledger
from .outcome import Failure, Outcome, name_ranks
from .reader import TraceReader

if TYPE_CHECKING:
    from .launch import Job

_POLL_SECONDS = 0.1
# How long a suspicion must last: a rank may be about to report the error behind it.
_SETTLE_SECONDS = 1.0


class Monitor:
    def __init__(self, traces: Path, *, strict: bool, timeout: float | None) -> None:
        self.signal: int | None = None
        self._traces = traces
        self._reader = TraceReader(traces)
        self._ledger = Ledger(strict=strict)
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._suspicion: object = None
        self._since = 0.0

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Turn Ctrl-C and its kin into a verdict, so that they cannot cut the clean-up short."""

        def note(number: int, frame: object) -> None:
            self.signal = number

        previous = {}
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                number = getattr(signal, name, None)
                if number and signal.getsignal(number) is not signal.SIG_IGN:
                    previous[number] = signal.signal(number, note)
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def read_traces(self, *, follow: bool) -> Outcome:
        """Judge what is in the folder now or, with `follow`, wait for the job to end."""
        while True:
            outcome = self._look() if not follow or self._traces.exists() else judge(self._ledger)
            if not follow and not self._ledger.ranks and not self.signal:
                raise VerifyError(f"no traces in {self._traces}: expected files like rank-0.jsonl")
            ended = sum(state.exit is not None for state in self._ledger.ranks.values())
            if 0 < ended == self._ledger.world_size or self._is_certain(outcome):
                return outcome
            if cut := self._cut_short(outcome):
                return cut
            if outcome.verdict == "unfinished" and not follow:
                return outcome
            time.sleep(_POLL_SECONDS)

    def watch(self, job: "Job") -> Outcome:
        while True:
            status = job.poll()  # First, so that a finished job's records are all read below.
            outcome = self._look()
            if not outcome.divergence:  # What the ranks say after one is only its echo.
                job.relay_stderr()
            if status is not None:
                return _conclude(outcome, job, status)
            # A rank that failed while waiting may have lost its peer, and torchrun knows how.
            if self._is_certain(outcome, patient=self._may_be_echo(outcome)):
                return outcome
            if cut := self._cut_short(outcome):
                return cut
            time.sleep(_POLL_SECONDS)

    def _look(self) -> Outcome:
        for rank, event in self._reader.read(self._ledger.is_ahead):
            self._ledger.add(rank, event)
            if self.signal:
                break
        return replace(judge(self._ledger), sites=self._reader.sites)

    def _may_be_echo(self, outcome: Outcome) -> bool:
        return outcome.verdict == "failed" and any(
            view.state in ("running", "missing") for view in outcome.positions
        )

    def _is_certain(self, outcome: Outcome, *, patient: bool = False) -> bool:
        divergence = outcome.divergence
        if divergence and divergence.settled:
            return True
        suspicion = (divergence.kind, divergence.time) if divergence else outcome.failure
        if suspicion != self._suspicion:
            self._suspicion, self._since = suspicion, time.monotonic()
        needed = _SETTLE_SECONDS * (5 if patient else 1)
        return suspicion is not None and time.monotonic() - self._since >= needed

    def _cut_short(self, outcome: Outcome) -> Outcome | None:
        if self.signal:
            return replace(outcome, verdict="interrupted", divergence=None, failure=None)
        if self._deadline is None or time.monotonic() < self._deadline:
            return None
        if outcome.divergence or outcome.failure:
            return outcome
        return replace(outcome, verdict="timeout")


def _conclude(outcome: Outcome, job: "Job", status: int) -> Outcome:
    """Add what only the launcher knows: how a rank that left no exit record ended."""
    if outcome.divergence or (outcome.verdict == "agreed" and status == 0):
        return outcome
    unrecorded = {
        rank
        for view in outcome.positions
        if view.state not in ("exited", "failed")
        for rank in view.ranks
    }
    if status == 0:
        whose = name_ranks(unrecorded) if unrecorded else "the ranks"
        failure = outcome.failure or Failure(f"the job ended, but the records of {whose} do not")
        return replace(outcome, verdict="failed", failure=failure)
    rank, cause = job.cause_of_death()
    if outcome.failure and rank not in unrecorded:
        return outcome
    if rank is None:
        failure = Failure(f"torchrun exited with {status}", traceback=cause or None)
    else:
        failure = Failure(f"rank {rank} {cause}", rank)
    return replace(outcome, verdict="failed", failure=failure)
