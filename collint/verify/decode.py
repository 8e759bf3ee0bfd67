"""Turn the lines of a trace into events, checking each field."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from .records import Call, Close, Event, Exit, Frame, Group, Issue, Pause, Site, Start

FORMAT = "collint-trace"
VERSION = 1
_MAX_WORLD_SIZE = 1 << 20
_END_OF_TIME = 1e12

T = TypeVar("T")
Record = Mapping[str, Any]


class BadRecord(Exception):
    """A line breaks the format. The reader adds the file and line."""


class Shared:
    """What the traces of one job have in common, held once however many ranks there are."""

    def __init__(self) -> None:
        self.world_size: int | None = None
        self.groups: dict[tuple[str, int, tuple[range, ...]], Group] = {}
        self.sites: dict[Site, Site] = {}


class Decoder:
    """Decodes the lines of one rank, in order."""

    def __init__(self, rank: int, shared: Shared) -> None:
        self._rank = rank
        self._shared = shared
        self._world_size = 0
        self._issued = 0
        self._groups: dict[int, Group | None] = {}
        self._sites: dict[int, Site] = {}
        self._calls: dict[int, Call] = {}

    def decode(self, line: bytes) -> Event | None:
        """The event on this line; None for a definition, or a kind of record added later."""
        try:
            record = json.loads(line.decode())
        except (ValueError, RecursionError):
            raise BadRecord("the line is not JSON") from None
        if not isinstance(record, dict):
            raise BadRecord("the line is not a JSON object")
        if not self._world_size:
            return self._start(record)
        match record.get("type"):
            case "issue":
                self._issued += 1
                return Issue(_defined(record, "call", self._calls), _time(record), self._issued - 1)
            case "call":
                self._calls[_field(record, "id", int)] = self._call(record)
            case "site":
                self._sites[_field(record, "id", int)] = self._site(record)
            case "group":
                self._groups[_field(record, "id", int)] = self._group(record)
            case "pause":
                site = _defined(record, "site", self._sites)
                on_handle = _optional(record, "on_handle", bool) is not False
                return Pause(site, _field(record, "waiting", bool), on_handle, _time(record))
            case "close":
                return Close(_defined(record, "group", self._groups), _time(record))
            case "exit":
                traceback = _optional(record, "traceback", str)
                return Exit(_field(record, "status", int), traceback, _time(record))
            case "start":
                raise BadRecord("a second trace starts here")
        return None

    def _start(self, record: Record) -> Start:
        if record.get("format") != FORMAT:
            raise BadRecord("this is not a collint trace")
        if (version := _field(record, "version", int)) != VERSION:
            raise BadRecord(
                f"the trace has format version {version} and this collint reads version "
                f"{VERSION}; read it with the release that recorded it"
            )
        if (rank := _field(record, "rank", int)) != self._rank:
            raise BadRecord(f"the file is named for rank {self._rank} but holds rank {rank}")
        size = _field(record, "world_size", int)
        if not rank < size <= _MAX_WORLD_SIZE:
            raise BadRecord(f"rank {rank} cannot be in a job of {size} ranks")
        if self._shared.world_size not in (None, size):
            raise BadRecord(
                f"this job has {size} ranks and another trace here has "
                f"{self._shared.world_size}; give each job its own folder"
            )
        self._shared.world_size = self._world_size = size
        return Start(size, _field(record, "pid", int))

    def _group(self, record: Record) -> Group | None:
        if record.get("ranks") is None:
            return None
        runs = tuple(self._run(run) for run in _field(record, "ranks", list))
        name, backend = _field(record, "name", str), _field(record, "backend", str)
        members = sum(map(len, runs))
        if members == 1:  # Nobody to disagree with, whatever torch calls this rank.
            return Group(name, (self._rank,), backend)
        if (own := _field(record, "own_rank", int)) != self._rank:
            raise BadRecord(
                f"the launcher calls this process rank {self._rank} but torch calls it rank "
                f"{own}; set RANK to the rank that the script passes to init_process_group"
            )
        key = name, _field(record, "generation", int), runs
        if (group := self._shared.groups.get(key)) is None:
            if members > self._world_size:
                raise BadRecord(f"the group is larger than the job of {self._world_size} ranks")
            group = Group(name, tuple(rank for run in runs for rank in run), backend)
            if len(group.positions) != members:
                raise BadRecord("the group lists a rank twice")
            self._shared.groups[key] = group
        if self._rank not in group.positions:
            raise BadRecord(f"rank {self._rank} is not in its own group")
        return group

    def _run(self, run: object) -> range:
        ranks = _range(run)
        if not (ranks and 0 <= ranks[0] < self._world_size and 0 <= ranks[-1] < self._world_size):
            raise BadRecord(f"the group has ranks outside the job of {self._world_size} ranks")
        return ranks

    def _site(self, record: Record) -> Site:
        stack = _frames(_field(record, "stack", list))
        framework = _frames(_optional(record, "framework", list) or [])
        stand_in = _optional(record, "stand_in", bool) or False
        site = Site(stack, _optional(record, "via", str), framework, stand_in)
        return self._shared.sites.setdefault(site, site)

    def _call(self, record: Record) -> Call:
        group = _defined(record, "group", self._groups)
        return Call(
            op=_field(record, "op", str),
            group=group,
            site=_defined(record, "site", self._sites),
            dtype=_optional(record, "dtype", str),
            sizes=_integers(record, "sizes"),
            reduction=_optional(record, "reduction", str),
            root=_member(record, "root", group),
            peer=_member(record, "peer", group),
            tag=_optional(record, "tag", int) or 0,
            sends=_integers(record, "sends"),
            receives=_integers(record, "receives"),
            members=tuple(map(_range, _optional(record, "members", list) or [])),
            # Under NCCL a call only enqueues.
            blocking=bool(
                _optional(record, "blocking", bool) and group and "gloo" in group.backend
            ),
            handling=_optional(record, "handling", str),
        )


def _range(run: object) -> range:
    if not (isinstance(run, list) and len(run) == 3 and _all_integers(run) and run[2]):
        raise BadRecord('"ranks" must be a list of [start, stop, step]')
    return range(*run)


def _frames(records: list[Any]) -> tuple[Frame, ...]:
    if not all(isinstance(frame, dict) for frame in records):
        raise BadRecord('"stack" must be a list of objects')
    return tuple(
        Frame(
            _field(frame, "path", str),
            _field(frame, "line", int),
            _field(frame, "function", str),
            _field(frame, "source", str),
        )
        for frame in records
    )


def _field(record: Record, name: str, kind: type[T]) -> T:
    value = record.get(name)
    if type(value) is not kind:
        raise BadRecord(f'"{name}" is missing or is not of type {kind.__name__}')
    return value


def _optional(record: Record, name: str, kind: type[T]) -> T | None:
    return None if record.get(name) is None else _field(record, name, kind)


def _time(record: Record) -> float:
    value = record.get("time")
    if not isinstance(value, int | float) or not 0 <= value < _END_OF_TIME:
        raise BadRecord('"time" is missing or is not a time')
    return value


def _defined(record: Record, name: str, table: Mapping[int, T]) -> T:
    number = _field(record, name, int)
    if number not in table:
        raise BadRecord(f"{name} {number} is used before it is defined")
    return table[number]


def _all_integers(values: list[Any]) -> bool:
    return all(type(value) is int for value in values)


def _integers(record: Record, name: str) -> tuple[int, ...]:
    values = _optional(record, name, list) or []
    if not _all_integers(values):
        raise BadRecord(f'"{name}" must be a list of integers')
    return tuple(values)


def _member(record: Record, name: str, group: Group | None) -> int | None:
    """The global rank for a rank within the group. One out of range is the script's own error."""
    position = _optional(record, name, int)
    if position is None or group is None or not 0 <= position < len(group.ranks):
        return None
    return group.ranks[position]
