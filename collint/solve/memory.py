"""What earlier runs worked out, and which of it still holds after the files have changed."""

from __future__ import annotations

import marshal
from array import array
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from collint.solve.packing import unpack
from collint.solve.questions import ANY_FILE, ANY_SHAPE, LAUNCHES, Question, Recorder, Triggers

_SLACK = 1.1
"""Finding the questions that no record needs takes a while, so a few are left to lie."""


class Record:
    """The product of one piece of work, and the clues that it rests on."""

    __slots__ = ("_value", "clues", "packed")

    def __init__(self, clues: bytes, packed: bytes, value: object = None) -> None:
        self.clues, self.packed, self._value = clues, packed, value

    @property
    def value(self) -> Any:
        if self._value is None:
            self._value = unpack(self.packed)
        return self._value


def pack_clues(clues: Iterable[int]) -> bytes:
    return array("Q", clues).tobytes()


class Inputs(NamedTuple):
    """Digests of all that a project's solution depends on."""

    settings: bytes
    launches: bytes
    files: dict[str, tuple[bytes, bytes]]
    """Of each file's IR, and of its shape."""

    @property
    def shapes(self) -> dict[str, bytes]:
        return {path: shape for path, (_, shape) in self.files.items()}


class Memory:
    """One project's records, by the key of their work. Each holds for `inputs`."""

    def __init__(self, packed: bytes | None = None) -> None:
        self.inputs = Inputs(b"", b"", {})
        self._questions: dict[Triggers, dict[int, bytes]] = {}
        self._needed = 0
        """How many questions were left when the spare ones were last dropped."""
        self._records: dict[bytes, list[Record]] = {}
        self._used: dict[bytes, list[Record]] = {}
        if packed is not None:
            inputs, self._questions, self._needed, records = marshal.loads(packed)
            self.inputs = Inputs(*inputs)
            self._records = {key: [Record(*each) for each in row] for key, row in records.items()}

    def pack(self) -> bytes:
        records = {k: [(r.clues, r.packed) for r in row] for k, row in self._records.items()}
        everything: Any = (tuple(self.inputs), self._questions, self._needed, records)
        return marshal.dumps(everything)

    def bring_up_to(self, inputs: Inputs, recorder: Recorder) -> None:
        """Forget each record that rests on an answer which has changed."""
        if inputs.settings != self.inputs.settings:
            self._questions, self._needed, self._records = {}, 0, {}
        changes = _changes(self.inputs, inputs)
        doubted = [each for each in self._questions if not changes.isdisjoint(each)]
        stale = {
            clue
            for triggers in doubted
            for clue, text in self._questions[triggers].items()
            if recorder.ask_again(text) != clue
        }
        for row in self._records.values() if stale else ():
            row[:] = (each for each in row if stale.isdisjoint(array("Q", each.clues)))
        for triggers in doubted:
            del self._questions[triggers]
        self._file(recorder.questions)
        self.inputs, self._used = inputs, {}

    def recall(self, key: bytes) -> list[Record]:
        return self._records.get(key, [])

    def keep(self, key: bytes, record: Record, questions: Mapping[int, Question]) -> None:
        """Take note that this run has made or used a record."""
        self._file(questions)
        for rows in (self._records, self._used):
            if record not in (row := rows.setdefault(key, [])):
                row.append(record)

    def finish(self) -> None:
        """Forget what the run had no use for, so that the memory does not grow."""
        self._records = self._used
        if sum(map(len, self._questions.values())) <= self._needed * _SLACK:
            return
        needed: set[int] = set()
        for row in self._records.values():
            for record in row:
                needed.update(array("Q", record.clues))
        self._questions = {
            triggers: {clue: texts[clue] for clue in kept}
            for triggers, texts in self._questions.items()
            if (kept := texts.keys() & needed)
        }
        self._needed = sum(map(len, self._questions.values()))

    def _file(self, questions: Mapping[int, Question]) -> None:
        for clue, (text, triggers) in questions.items():
            self._questions.setdefault(triggers, {})[clue] = text


def _changes(old: Inputs, new: Inputs) -> set[str]:
    """The triggers that have been pulled."""
    paths = old.files.keys() | new.files.keys()
    edited = {path for path in paths if old.files.get(path) != new.files.get(path)}
    broad = {
        ANY_FILE: bool(edited),
        ANY_SHAPE: old.shapes != new.shapes,
        LAUNCHES: old.launches != new.launches,
    }
    return edited | {trigger for trigger, is_pulled in broad.items() if is_pulled}
