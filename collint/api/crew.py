"""Child processes that interpret units beside their parent, once there proves to be much to do."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from queue import SimpleQueue

from collint.api.cache import checker_stamp
from collint.api.children import Channel, Child
from collint.frontend.codec import Packed
from collint.frontend.limits import run_with_deep_stack
from collint.index.settings import Settings
from collint.interpret.exports import Table
from collint.solve.memory import Record
from collint.solve.packing import pack, unpack
from collint.solve.runner import Done, Runner
from collint.solve.units import Unit

PATIENCE_SECONDS = 5.0
"""Work that the parent does alone first. A child takes one or two to load and index a project."""
_FEWEST_UNITS = 8


class Crew:
    """A unit whose child fails in any way is run by the parent, so no result depends on them."""

    def __init__(self, files: Mapping[str, Packed], settings: Settings, size: int) -> None:
        self._files, self._settings, self._size = files, settings, size
        self._children: dict[int, Child] = {}
        self._locks = [threading.Lock() for _ in range(size)]
        self._failed: set[int] = set()
        self._spent = 0.0

    def share(
        self, units: deque[Unit], table: Table, run_here: Callable[[Unit, Table], Done]
    ) -> Iterator[Done]:
        while units and (
            not self._size or self._spent < PATIENCE_SECONDS or len(units) < self._worthwhile
        ):
            started = time.monotonic()
            yield run_here(units.popleft(), table)
            self._spent += time.monotonic() - started
        if not units:
            return
        answers, left, packed = SimpleQueue[Done | Unit](), len(units), pack(table)
        for number in set(range(self._size)) - self._failed:
            with suppress(OSError, RuntimeError):
                if is_new := number not in self._children:
                    self._children[number] = Child(serve)
                work = (number, is_new, units, packed, answers)
                threading.Thread(target=self._feed, args=work, daemon=True).start()
        try:
            for _ in range(left):
                answer = (_take(units) if answers.empty() else None) or answers.get()
                yield run_here(answer, table) if isinstance(answer, Unit) else answer
        finally:
            units.clear()

    def close(self) -> None:
        for child in self._children.values():
            child.close()

    @property
    def _worthwhile(self) -> int:
        return 2 if self._children else _FEWEST_UNITS

    def _feed(
        self,
        number: int,
        is_new: bool,
        units: deque[Unit],
        table: bytes,
        answers: SimpleQueue[Done | Unit],
    ) -> None:
        child, unit = self._children[number], None
        try:
            with self._locks[number]:
                if is_new:
                    child.send(({path: f.data for path, f in self._files.items()}, self._settings))
                    if child.receive() != checker_stamp():
                        raise EOFError
                if number in self._failed:
                    return
                child.send(table)
                while unit := _take(units):
                    child.send(unit)
                    clues, packed, questions = child.receive()
                    answers.put(Done(unit, Record(clues, packed), questions))
        except Exception:
            self._failed.add(number)
            if unit is not None:
                answers.put(unit)


def _take(units: deque[Unit]) -> Unit | None:
    try:
        return units.popleft()
    except IndexError:
        return None


def serve(parent: Channel) -> None:
    """The child's side. It is sent the project, and then tables, each followed by units."""

    def answer() -> None:
        files, settings = parent.receive()
        runner = Runner({path: Packed(data) for path, data in files.items()}, settings)
        parent.send(checker_stamp())
        table: Table = {}
        while True:
            message = parent.receive()
            if isinstance(message, Unit):
                _, record, questions = runner.interpret(message, table)
                parent.send((record.clues, record.packed, questions))
            else:
                table = unpack(message)

    run_with_deep_stack(answer)
