"""What earlier runs worked out, and which of it still holds after the files have changed."""

from __future__ import annotations

import marshal
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from collint.solve.packing import unpack
from collint.solve.questions import FUNCTION, LAUNCHES, Question, Recorder

_ALWAYS_ASKED = ("may_seed", "raiser", "is_left_over")
"""These read functions through a table of the whole project, so their sources are not known."""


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


class Memory:
    """One project's records, by the key of their work. Each holds for `inputs`."""

    def __init__(self, packed: bytes | None = None) -> None:
        self.inputs = Inputs(b"", b"", {})
        self.questions: dict[int, Question] = {}
        self._records: dict[bytes, list[Record]] = {}
        self._used: dict[bytes, list[Record]] = {}
        if packed is not None:
            inputs, self.questions, records = marshal.loads(packed)
            self.inputs = Inputs(*inputs)
            self._records = {key: [Record(*each) for each in row] for key, row in records.items()}

    def pack(self) -> bytes:
        records = {k: [(r.clues, r.packed) for r in row] for k, row in self._records.items()}
        everything: Any = (tuple(self.inputs), self.questions, records)
        return marshal.dumps(everything)

    def bring_up_to(self, inputs: Inputs, recorder: Recorder) -> None:
        """Forget each record that rests on an answer which has changed."""
        if inputs.settings != self.inputs.settings:
            self.questions, self._records = {}, {}
        stale = {
            clue for clue, question in self._doubted(inputs) if recorder.ask_again(question) != clue
        }
        self.questions.update(recorder.questions)
        for row in self._records.values() if stale else ():
            row[:] = (each for each in row if stale.isdisjoint(array("Q", each.clues)))
        for clue in stale:
            del self.questions[clue]
        self.inputs, self._used = inputs, {}

    def _doubted(self, new: Inputs) -> Iterator[tuple[int, Question]]:
        old = self.inputs
        paths = old.files.keys() | new.files.keys()
        edited = {path for path in paths if old.files.get(path) != new.files.get(path)}
        is_reshaped = any(
            path not in old.files
            or path not in new.files
            or old.files[path][1] != new.files[path][1]
            for path in edited
        )
        for clue, question in self.questions.items():
            whom, method, _, _, sources = question
            if whom == LAUNCHES:
                is_doubted = old.launches != new.launches
            elif is_reshaped and whom != FUNCTION:
                is_doubted = True
            else:
                is_doubted = method in _ALWAYS_ASKED or not edited.isdisjoint(sources)
            if is_doubted:
                yield clue, question

    def recall(self, key: bytes) -> list[Record]:
        return self._records.get(key, [])

    def keep(self, key: bytes, record: Record, questions: Mapping[int, Question]) -> None:
        """Take note that this run has made or used a record."""
        self.questions.update(questions)
        for rows in (self._records, self._used):
            if record not in (row := rows.setdefault(key, [])):
                row.append(record)

    def finish(self) -> None:
        """Forget what the run had no use for, so that the memory does not grow."""
        self._records = self._used
        needed: set[int] = set()
        for row in self._records.values():
            for record in row:
                needed.update(array("Q", record.clues))
        self.questions = {clue: self.questions[clue] for clue in needed}
