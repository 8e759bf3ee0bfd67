"""What units tell each other: facts about classes and globals that hold wherever they are made."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.extent import Extent
from collint.domain.groups import Group
from collint.domain.join import join
from collint.domain.objects import Object
from collint.domain.sharding import Shardings
from collint.domain.values import Value
from collint.domain.variation import PROVEN, UNIFORM
from collint.index.symbols import Class, Module

Key = tuple[str, str, str]
"""A path, the key of a class in it (or nothing, for the module), and a field or variable."""
Table = Mapping[Key, Value]
WRAPS = "<wraps>"
"""Under this name a module says how it wraps models."""

ANY_WRAPPING, ANY_GATHERING = ("", "", WRAPS), ("", "gathering", WRAPS)
"""What a unit has read if it has asked every module, for all wrappings or for those that shard."""


class InstanceOf(NamedTuple):
    """Stands for an object in another unit. With no path, `name` is a section of the specs."""

    path: str
    name: str


class Exports:
    """Reads the table that the first round left, and gathers what this unit adds to it."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.read: set[Key] = set()
        self.awaited: dict[Key, bool] = {}
        """Those that an entry point could not answer itself, and whether its own file asked."""
        self.published: dict[Key, Value] = {}
        self._asked: dict[Key, bool] = {}
        self._told: set[Key] = set()

    def get(self, owner: Class | Module, name: str, *, is_at_home: bool = True) -> Value | None:
        key = _key(owner, name)
        self.read.add(key)
        self._asked[key] = is_at_home or self._asked.get(key, False)
        return self.table.get(key)

    def finish_entry(self) -> None:
        """An entry point that has set a field itself learns nothing from how others set it."""
        fields = {name for _, _, name in self._told if name[:1] != "<"}
        for key, is_at_home in self._asked.items():
            if key not in self._told and key[2] not in fields:
                self.awaited[key] = is_at_home or self.awaited.get(key, False)
        self._asked, self._told = {}, set()

    def wrappings(self, *, gathering: bool) -> list[tuple[str, Shardings]]:
        """How each module that wraps a model does it."""
        self.read.add(ANY_GATHERING if gathering else ANY_WRAPPING)
        return [(key[0], value.sharding) for key, value in self.table.items() if key[2] == WRAPS]

    def publish(self, owner: Class | Module, name: str, value: Value) -> None:
        fact = portable(value)
        if fact != v.PLAIN:
            key = _key(owner, name)
            self.published[key] = join(self.published.get(key, fact), fact)
            if is_telling(fact):
                self._told.add(key)


def _key(owner: Class | Module, name: str) -> Key:
    if isinstance(owner, Class):
        return (owner.module.path, owner.key, name)
    return (owner.path, "", name)


def portable(value: Value, *, is_part: bool = False) -> Value:
    """What holds whenever the value is read: class, wrapping, rank, group size or split."""
    refs = tuple(dict.fromkeys(filter(None, map(_portable_reference, value.refs))))
    is_rank = (
        value.content.cause == "rank"
        and value.content.level == PROVEN
        and isinstance(value.sample, tuple)
    )
    if "size" in value.notes and OTHER in value.literals:
        return Value(value.content, v.NUMBER, sample=value.sample, notes=frozenset({"size"}))
    is_split = value.kind == v.STREAM and value.extent.length.varies
    parts = [] if is_part else [portable(part, is_part=True) for part in value.parts()]
    elem = next((part for part in parts if part.sharding), None)
    if not (refs or is_rank or is_split or value.sharding or elem):
        return v.PLAIN
    assumption = "it is set up as it is elsewhere in the project"
    return Value(
        value.content.assuming(assumption) if is_rank else UNIFORM,
        value.kind if is_rank or is_split or elem else v.ANY,
        refs=refs,
        sample=value.sample if is_rank else None,
        extent=Extent(value.extent.length.assuming(assumption) if is_split else UNIFORM),
        elem=elem,
        sharding=tuple(
            each._replace(assumption=each.assumption or assumption) for each in value.sharding
        ),
        notes=value.notes & {"rank", "loader"},
    )


def _portable_reference(ref: Hashable) -> Hashable | None:
    if isinstance(ref, Group):
        return ref
    if not isinstance(ref, Object) or ref.cls is None:
        return None
    if isinstance(ref.cls, Class):
        return InstanceOf(ref.cls.module.path, ref.cls.key)
    return InstanceOf("", ref.cls) if isinstance(ref.cls, str) else None


def is_telling(fact: Value | None) -> bool:
    """Whether a fact is worth running a unit again for. The class of a field alone is not."""
    if fact is None:
        return False
    is_local = fact.content.varies or fact.extent.length.varies
    return bool(
        is_local or fact.sharding or fact.elem or any(isinstance(r, Group) for r in fact.refs)
    )
