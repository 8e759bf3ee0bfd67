"""Read the dumps of torch's flight recorder."""

import json
import pickle
import re
from collections.abc import Mapping
from typing import IO, Any, NoReturn

from ..verify.records import Call, Frame, Group, Site
from .evidence import DEFAULT_GROUP, MAX_RANKS, History, Step, Unreadable
from .sources import Sources

_TRANSFER = re.compile(r"(send|recv) \d+(?:->|<-)(\d+)")
_NAMES = {
    "_all_gather_base": "all_gather_into_tensor",
    "_reduce_scatter_base": "reduce_scatter_tensor",
    "all_reduce_barrier": "barrier",
}
# The sizes of the other operations may differ between the ranks of a correct call.
_SHARED_SIZES = {
    "all_gather": "output",
    "all_gather_into_tensor": "input",
    "all_reduce": "input",
    "broadcast": "input",
    "reduce": "input",
    "reduce_scatter_tensor": "input",
}
_DTYPES = {"Float": "float32", "Double": "float64", "Half": "float16", "Long": "int64"}
_DTYPES |= {"Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8"}
DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What reading data of the wrong shape raises."""


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise Unreadable(f"the pickle refers to {module}.{name}, and a dump holds only plain data")


def load_pickle(file: IO[bytes]) -> object:
    try:
        return _PlainUnpickler(file).load()
    except (pickle.UnpicklingError, EOFError, MemoryError, *DAMAGE):
        raise Unreadable("the pickle is truncated or damaged") from None


def is_dump(data: object) -> bool:
    return isinstance(data, dict) and not {"entries", "pg_config"}.isdisjoint(data)


class DumpReader:
    """Holds what the dumps of one job have in common once, however many ranks there are."""

    def __init__(self, sources: Sources) -> None:
        self.world_size = 0
        self._sources = sources
        self._members: dict[str, tuple[int, ...]] = {}
        self._groups: dict[tuple[str, str, str], Group] = {}
        self._steps: dict[tuple[object, ...], Step] = {}

    def read(self, dump: Any) -> History:
        try:
            return self._history(dump)
        except DAMAGE:
            raise Unreadable("it is not laid out as a flight-recorder dump") from None

    def _history(self, dump: Mapping[str, Any]) -> History:
        listed = {str(name): str(each["ranks"]) for name, each in dump.get("pg_config", {}).items()}
        for text in listed.values():
            self._parse_members(text)
        entries = dump.get("entries") or []
        lost = entries[0].get("record_id") if entries else None
        history = History(is_whole=lost == 0, overwritten=int(lost or 0))
        sites: dict[tuple[int, ...], Site] = {}
        latest: dict[Group, int] = {}
        for entry in entries:
            # A pickle holds each distinct frame once.
            frames = entry.get("frames") or ()
            if (site := sites.get(key := tuple(map(id, frames)))) is None:
                site = sites[key] = self._site(frames)
            if (step := self._step(entry, site, listed)) is None:
                continue
            number = int(entry["collective_seq_id" if "collective_seq_id" in entry else "seq_id"])
            if not step.is_transfer:
                if number < latest.get(step.group, 0):  # The job initialised torch anew.
                    history, latest = History(), {}
                elif number == latest.get(step.group):  # A further part of a coalesced call.
                    continue
                latest[step.group] = number
            # gloo never updates the state.
            done = (
                entry["retired"] if step.group.backend == "gloo" else entry["state"] == "completed"
            )
            history.add(step, number, pending=not done)
        if entries:
            first, last = (entries[i].get("time_created_ns", 0) / 1e9 for i in (0, -1))
            history.period = first, last
        history.counters = self._counters(dump.get("pg_status", {}), listed)
        return history

    def _site(self, frames: Any) -> Site:
        stack = (Frame(str(f["filename"]), int(f["line"]), str(f["name"]), "") for f in frames)
        return self._sources.site(tuple(stack))

    def _step(self, entry: Mapping[str, Any], site: Site, listed: Mapping[str, str]) -> Step | None:
        backend, _, op = entry["profiling_name"].partition(":")
        op = _NAMES.get(op, op)
        if op == "coalesced":  # It only marks the end of a batch.
            return None
        name = str(entry["process_group"][0])
        group = self._group(name, backend, listed.get(name, "[]"))
        dtype, sizes = None, []
        if (side := _SHARED_SIZES.get(op)) and entry.get(f"{side}_dtypes"):
            dtype = str(entry[f"{side}_dtypes"][0])
            for shape in entry[f"{side}_sizes"]:
                sizes.append(1)
                for extent in shape:
                    sizes[-1] *= int(extent)
        in_backward = str(entry.get("thread_name")).startswith("pt_autograd")
        key = group, op, dtype, tuple(sizes), id(site), in_backward
        if (step := self._steps.get(key)) is None:
            peer = None
            if transfer := _TRANSFER.fullmatch(op):
                op, peer = transfer[1], int(transfer[2])
                if name != DEFAULT_GROUP:
                    peer = group.ranks[peer] if peer < len(group.ranks) else None
            dtype = dtype and _DTYPES.get(dtype, dtype.lower())
            call = Call(op, group, site, dtype, tuple(sizes), peer=peer)
            step = self._steps[key] = Step(group, call, in_backward)
        return step

    def _group(self, name: str, backend: str, members: str) -> Group:
        key = name, backend, "[]" if name == DEFAULT_GROUP else members
        if (group := self._groups.get(key)) is None:
            group = self._groups[key] = Group(name, self._parse_members(key[2]), backend)
        return group

    def _parse_members(self, text: str) -> tuple[int, ...]:
        if text not in self._members:
            ranks = tuple(map(int, json.loads(text)))
            if not all(0 <= rank < MAX_RANKS for rank in ranks):
                raise ValueError(text)
            self._members[text] = ranks
            self.world_size = max(self.world_size, max(ranks, default=-1) + 1)
        return self._members[text]

    def _counters(self, status: Mapping[str, Any], listed: Mapping[str, str]) -> dict[Group, int]:
        """NCCL's counters are kept by a local id. Ids and names both rise as groups are made."""
        if len(status) != len(listed) or not all(name.isdecimal() for name in listed):
            return {}
        return {
            self._group(name, "nccl", listed[name]): int(status[key]["last_enqueued_collective"])
            for name, key in zip(sorted(listed, key=int), sorted(status, key=int), strict=True)
        }
