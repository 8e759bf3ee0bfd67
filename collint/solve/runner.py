"""Gets the result of each unit: from memory if that still holds, or else by interpreting it."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple, Protocol, TypeVar, cast

from collint.domain.values import Value
from collint.errors import CollintError
from collint.frontend.codec import Packed
from collint.index.program import Program
from collint.index.settings import Settings
from collint.interpret.exports import ANY_GATHERING, ANY_WRAPPING, WRAPS, Key, Table
from collint.interpret.interpreter import semantics
from collint.libraries.registry import handlers
from collint.solve.memory import Inputs, Memory, Record, pack_clues
from collint.solve.packing import pack
from collint.solve.questions import Question, Recorder
from collint.solve.units import IDLE, Result, Unit, run_unit

T = TypeVar("T")


class Done(NamedTuple):
    """A unit that has been interpreted, in this process or another."""

    unit: Unit
    record: Record
    questions: Mapping[int, Question]


class Crew(Protocol):
    """Other processes, which can share the work."""

    def share(
        self, units: deque[Unit], table: Table, run_here: Callable[[Unit, Table], Done]
    ) -> Iterator[Done]: ...


class Runner:
    """Serves one solving of one project. Use it inside `run_with_deep_stack`."""

    def __init__(
        self,
        files: Mapping[str, Packed],
        settings: Settings,
        memory: Memory | None = None,
        crew: Crew | None = None,
    ) -> None:
        self.program = program = Program({path: f.tree for path, f in files.items()}, settings)
        _check_handlers(program)
        self._semantics = semantics(handlers())
        self._recorder = Recorder(program, files)
        self._memory, self._crew = memory or Memory(), crew
        declared = sorted((repr(symbol), spec.name) for symbol, spec in program.declared.items())
        options = {name: each for name, each in vars(settings).items() if name != "launch_files"}
        inputs = Inputs(
            _digest(options, declared, program.unmatched),
            _digest(settings.launch_files),
            {path: (each.digest, each.shape) for path, each in files.items()},
        )
        self._memory.bring_up_to(inputs, self._recorder)

    def run_all(
        self, units: Sequence[Unit], table: Table, on_step: Callable[[], None]
    ) -> dict[Unit, Result]:
        """`on_step` is called as each unit is done with, and may raise to cancel."""
        chosen = {unit: _choose(unit, table) for unit in units}
        results: dict[Unit, Result] = {}
        todo = deque[Unit]()
        for unit, _ in chosen.values():
            if (known := self._recall(unit, table) if unit.entries else IDLE) is None:
                todo.append(unit)
            else:
                results[unit] = known
                on_step()
        for unit, record, questions in self._work_through(todo, table):
            self._memory.keep(_digest("run", unit), record, questions)
            results[unit] = record.value[1]
            on_step()
        return {
            unit: results[part]._replace(
                awaited=dict.fromkeys(missing, False) | results[part].awaited
            )
            for unit, (part, missing) in chosen.items()
        }

    def answer(self, key: object, work: Callable[[Program], T], home: str | None = None) -> T:
        """What some lesser work gives, from memory if that still holds. `key` names the work."""
        name = _digest(key)
        known = self._memory.recall(name)
        record, questions = (known[0], {}) if known else self._record(work, home)
        self._memory.keep(name, record, questions)
        return cast("T", record.value)

    def finish(self) -> None:
        self._memory.finish()

    def interpret(self, unit: Unit, table: Table) -> Done:
        def work(program: Program) -> tuple[dict[Key, Value], Result]:
            result = run_unit(program, self._semantics, unit, table)
            return _facts(result.read, table), result

        done = Done(unit, *self._record(work, unit.path))
        gc.collect(0)  # The collector is off, and the unit's heap has cycles.
        return done

    def _work_through(self, todo: deque[Unit], table: Table) -> Iterator[Done]:
        if self._crew is not None:
            return self._crew.share(todo, table, self.interpret)
        return (self.interpret(unit, table) for unit in todo)

    def _recall(self, unit: Unit, table: Table) -> Result | None:
        key = _digest("run", unit)
        for record in self._memory.recall(key):
            facts, result = cast("tuple[dict[Key, Value], Result]", record.value)
            if [*facts.items()] == [*_facts(result.read, table).items()]:
                self._memory.keep(key, record, {})
                return result
        return None

    def _record(
        self, work: Callable[[Program], T], home: str | None
    ) -> tuple[Record, dict[int, Question]]:
        value, clues = self._recorder.record(work, home)
        questions = {clue: self._recorder.questions[clue] for clue in clues}
        return Record(pack_clues(clues), pack(value), value), questions


def _choose(unit: Unit, table: Table) -> tuple[Unit, frozenset[Key]]:
    """The entry points that matter, and the facts that could have made the others matter."""
    entries, missing = [], set[Key]()
    for entry, keys in zip(unit.entries, unit.needs, strict=True):
        if keys is None or any(key in table and table[key].sharding for key in keys):
            entries.append(entry)
        else:
            missing.update(keys)
    return Unit(unit.path, tuple(entries)), frozenset(missing)


def _facts(read: Iterable[Key], table: Table) -> dict[Key, Value]:
    """The part of the table that a unit has seen."""
    keys = sorted(key for key in read if key in table)
    if ANY_WRAPPING in read or ANY_GATHERING in read:
        keys += (key for key in table if key[2] == WRAPS)
    return {key: table[key] for key in keys}


def _digest(*parts: object) -> bytes:
    return blake2b(ascii(parts).encode(), digest_size=16).digest()


def _check_handlers(program: Program) -> None:
    for spec in program.specs:
        for name in filter(None, (spec.does, spec.driver)):
            if name not in handlers():
                raise CollintError(f"{spec.name}: unknown `does` {name!r}")
