"""The grow-only table of fields, globals and captured variables."""

from __future__ import annotations

from collections.abc import Callable

from collint.analysis.domain import facets as f
from collint.analysis.domain.merging import settle
from collint.analysis.domain.values import Value, Why, gist, trimmed
from collint.analysis.interpreter.context import Context

_MAX_CHANGES = 24


class Cell:
    __slots__ = ("changes", "readers", "value", "was_none")

    def __init__(self) -> None:
        self.value: Value | None = None
        self.readers: dict[Context, None] = {}
        self.changes = 0
        self.was_none = False


class Heap:
    def __init__(self, requeue: Callable[[Context], None]) -> None:
        self._cells: dict[tuple[object, str], Cell] = {}
        self._bits: dict[str, int] = {}
        self._requeue = requeue

    def cell(self, owner: object, name: str) -> Cell:
        found = self._cells.get((owner, name))
        if found is None:
            found = self._cells[owner, name] = Cell()
        return found

    def read(self, owner: object, name: str, reader: Context) -> Value | None:
        cell = self.cell(owner, name)
        cell.readers[reader] = None
        return cell.value

    def write(self, owner: object, name: str, value: Value) -> None:
        """Join a value into a cell. If that changes it, its readers are interpreted again."""
        cell = self.cell(owner, name)
        old = cell.value
        if value.const is None:
            cell.was_none = True
        if old is None:
            new = trimmed(value)
        else:
            if old is value or cell.changes >= _MAX_CHANGES or old.key == value.key:
                return
            new = settle(old, trimmed(value))
            if new.key == old.key:
                return
        cell.value = new
        cell.changes += 1
        if not cell.readers or (old and gist(old)) == gist(new if old else new.without_const()):
            return
        readers, cell.readers = cell.readers, {}
        for reader in readers:
            self._requeue(reader)

    def raise_flag(self, owner: object, name: str, how: Why | None = None) -> None:
        """Fill a cell whose readers only ask whether it is empty."""
        self.write(owner, name, Value(f.AGREED, how=how))

    def bit(self, name: str) -> int:
        """The bit that stands for a name in `Summary.writes`."""
        found = self._bits.get(name)
        if found is None:
            found = self._bits[name] = 1 << len(self._bits)
        return found
