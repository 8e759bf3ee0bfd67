"""Turn what happens on this rank into records."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Sequence
from types import FrameType
from typing import Any

import torch.distributed as dist

from . import private_torch
from .operations import OPERATIONS, Fields, describer
from .sites import Site, Sites
from .writer import Writer, as_runs

# With dynamic shapes there is no end of distinct calls. Their ids start again after this many.
_MAX_CALLS = 4096
_KEPT_CLOSED = 16


class Recorder:
    """Records until `finish`. A fault in here ends the recording, never the job."""

    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self.issued = 0
        self._writer: Writer | None = None
        self._lock = threading.RLock()
        self._main = threading.main_thread().ident
        self._calls: dict[tuple[int, int, Fields, str | None], int] = {}
        self._site_ids: dict[Site, int] = {}
        self._groups: dict[dist.ProcessGroup, int] = {}
        self._group_count = 0
        self._closed: list[dist.ProcessGroup] = []
        self._generations: Counter[tuple[str, tuple[int, ...]]] = Counter()
        private_torch.intercept(OPERATIONS, self._observer_for)
        private_torch.before_shutdown(self._close)
        private_torch.before_new_group(self._new_group)

    @property
    def active(self) -> bool:
        return self._writer is not None

    def start(self, writer: Writer) -> None:
        self._writer = writer

    def detach(self) -> None:
        """Stop without a word, as a forked child must: the file is its parent's."""
        self._writer = None
        self._lock = threading.RLock()

    def main_frame(self) -> FrameType | None:
        return sys._current_frames().get(self._main or 0)

    def pause(self, issued: int, site: Site, waiting: bool, on_handle: bool) -> None:
        """Say where the main thread is, unless it has moved on since `issued` was read."""
        with self._lock:
            if (writer := self._writer) and issued == self.issued:
                try:
                    fields = {"site": self._site_id(writer, site), "waiting": waiting}
                    writer.record("pause", {**fields, "on_handle": on_handle, "time": time.time()})
                except OSError as error:
                    self._give_up(error)

    def finish(self, status: int, traceback: str | None = None) -> None:
        with self._lock:
            if writer := self._writer:
                self._writer = None
                try:
                    fields = {"status": status, "traceback": traceback, "time": time.time()}
                    writer.record("exit", fields)
                except OSError as error:
                    self._give_up(error)

    def _observer_for(self, operator: str, names: Sequence[str]) -> private_torch.Observer:
        describe = describer(operator, names)
        position = names.index("process_group")

        def observe(arguments: Sequence[Any]) -> None:
            if self._writer is None:
                return
            try:
                main = threading.get_ident() == self._main
                group = private_torch.unbox_group(arguments[position])
                if fields := describe(arguments, group, main):
                    site = self.sites.of(sys._getframe(1))
                    if not main and not site.stack and private_torch.in_backward():
                        # A device's autograd thread has no Python caller of its own.
                        site = self.sites.of(self.main_frame())._replace(via=site.via)
                    self._issue(group, site, fields)
            except Exception as error:
                self._give_up(error)

        return observe

    def _new_group(self, ranks: Sequence[int] | None) -> None:
        """torch numbers groups in the order of creation, so this is a collective of the job."""
        try:
            members = range(dist.get_world_size()) if ranks is None else sorted(map(int, ranks))
            fields = ("op", "new_group"), ("members", tuple(as_runs(members)))
            if world := dist.group.WORLD:
                self._issue(world, self.sites.of(sys._getframe(1)), fields)
        except Exception as error:
            self._give_up(error)

    def _issue(self, group: dist.ProcessGroup, site: Site, fields: Fields) -> None:
        handling = _error_in_flight()
        with self._lock:
            if (writer := self._writer) is None:
                return
            key = self._group_id(writer, group), self._site_id(writer, site), fields, handling
            call = self._calls.get(key)
            if call is None:
                if len(self._calls) == _MAX_CALLS:
                    self._calls.clear()
                call = self._calls[key] = len(self._calls)
                record = {"id": call, "group": key[0], "site": key[1], **dict(fields)}
                writer.record("call", {**record, "handling": handling} if handling else record)
            self.issued += 1
            writer.issue(call)

    def _close(self, group: dist.ProcessGroup) -> None:
        with self._lock:
            if (writer := self._writer) is None:
                return
            try:
                number = self._group_id(writer, group)
                # `finally: destroy_process_group()` on the way to a traceback is not a choice
                # to leave the peers behind. The exit record tells that story.
                if not _error_in_flight():
                    writer.record("close", {"group": number, "time": time.time()})
                # Keep the latest few alive: freeing a gloo group right after a collective can
                # deadlock, joining a worker that needs the interpreter lock to drop a tensor.
                self._closed.append(group)
                if len(self._closed) > _KEPT_CLOSED:
                    self._groups.pop(self._closed.pop(0), None)
            except Exception as error:
                self._give_up(error)

    def _site_id(self, writer: Writer, site: Site) -> int:
        number = self._site_ids.get(site)
        if number is None:
            number = self._site_ids[site] = len(self._site_ids)
            writer.record("site", {"id": number, **self.sites.fields(site)})
        return number

    def _group_id(self, writer: Writer, group: dist.ProcessGroup) -> int:
        number = self._groups.get(group)
        if number is None:
            number = self._groups[group] = self._group_count
            self._group_count += 1
            writer.record("group", {"id": number, **self._group_fields(group)})
        return number

    def _group_fields(self, group: dist.ProcessGroup) -> dict[str, object]:
        try:
            ranks = dist.get_process_group_ranks(group)
        except (KeyError, ValueError):  # Built by hand, so torch does not know its members.
            return {"ranks": None}
        name = private_torch.group_name(group)
        # Names start again when the default group is destroyed and initialised anew.
        generation = self._generations[name, tuple(ranks)]
        self._generations[name, tuple(ranks)] += 1
        return {
            "name": name,
            "generation": generation,
            "ranks": as_runs(ranks),
            "own_rank": dist.get_rank(),
            "backend": str(dist.get_backend(group)),
        }

    def _give_up(self, error: Exception) -> None:
        self._writer = None
        print(f"collint_runtime.trace: recording stopped: {error!r}", file=sys.stderr)


def _error_in_flight() -> str | None:
    """The class of the exception that is being handled, or is passing through a `finally`."""
    error = sys.exception()
    if isinstance(error, SystemExit):
        return "SystemExit" if error.code not in (None, 0) else None
    if error is None or isinstance(error, GeneratorExit | StopIteration):
        return None
    return type(error).__name__
