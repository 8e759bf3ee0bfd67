"""Find the files, tell their kinds by content, and give each piece of evidence its rank."""

import io
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import CollintError
from ..verify.outcome import name_ranks
from .evidence import Evidence, History, Unreadable
from .flight import DAMAGE, DumpReader, is_dump, load_pickle
from .logs import Logs, Speaker
from .sources import Sources
from .stacks import Thread, py_spy_threads, snapshot

_MAX_DUMP_BYTES = 256 << 20
_CLOCK_SKEW_SECONDS = 300
_JSON = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*"(?:comm_lib_version|entries|nccl_\w+|pg_config|version)"'
    rb'|\[\s*\{\s*"pid")'
)
_NAMED_RANK = re.compile(r"(?<!local[-_])rank[-_ =.]?(\d{1,6})(?!\d)", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(?<!\d)(\d{1,6})\D*$")


class _Seen(NamedTuple):
    path: Path
    speaker: Speaker
    thread: Thread


def collect(paths: Sequence[str], sources: Sources, warn: Callable[[str], None]) -> Evidence:
    collector = _Collector(sources)
    for path in dict.fromkeys(_files(paths)):
        try:
            collector.read(path)
        except Unreadable as error:
            warn(f"skipped {path}: {error}")
        except OSError as error:
            warn(f"skipped {path}: {error.strerror}")
    return collector.finish()


def _files(paths: Sequence[str]) -> Iterator[Path]:
    for path in paths:
        if not os.path.exists(path):
            raise CollintError(f"cannot read {path}: no such file or folder")
        if not os.path.isdir(path):
            yield Path(path)
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = sorted(set(subfolders) - {".git", "__pycache__"})
            files = (Path(folder, name) for name in sorted(names) if not name.endswith(".py"))
            yield from filter(Path.is_file, files)


def _named_rank(path: Path) -> int | None:
    found = _NAMED_RANK.findall(path.name)
    in_folder = _NAMED_RANK.fullmatch(path.parent.name)
    return int(found[-1]) if found else int(in_folder[1]) if in_folder else None


class _Collector:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._dumps = DumpReader(sources)
        self._logs = Logs()
        self._seen: list[_Seen] = []
        self._evidence = Evidence()
        self._repeated: set[int] = set()

    def read(self, path: Path) -> None:
        with path.open("rb") as file:
            head = file.peek()[:4096]
            is_pickle = head.startswith(b"\x80")
            if not (is_pickle or _JSON.match(head)):
                if b"\0" in head:
                    raise Unreadable("it is neither a dump nor UTF-8 text")
                text = io.TextIOWrapper(file, "utf-8-sig", "replace")
                if (threads := self._logs.read(text, _named_rank(path))) is None:
                    raise Unreadable("it holds no dump, rank's stack or watchdog line")
                self._seen += [_Seen(path, *each) for each in threads]
                return
            if path.stat().st_size > _MAX_DUMP_BYTES:
                raise Unreadable(f"it is over the limit of {_MAX_DUMP_BYTES >> 20} MiB for a dump")
            try:
                data = load_pickle(file) if is_pickle else json.load(file)
                if isinstance(data, list) and not is_pickle:
                    self._seen += [_Seen(path, Speaker(), each) for each in py_spy_threads(data)]
                    return
            except DAMAGE:
                raise Unreadable("the JSON is truncated or damaged") from None
        if not is_dump(data):
            raise Unreadable("it is not a flight-recorder dump")
        if (rank := _named_rank(path)) is None:
            if not (number := _LAST_NUMBER.search(path.name)):
                raise Unreadable("only its name can give a dump's rank; end the name with it")
            rank = int(number[1])
        self._add_history(rank, self._dumps.read(data))

    def finish(self) -> Evidence:
        evidence, logs = self._evidence, self._logs
        self._drop_stale_dumps()
        logged = logs.watchdog.histories(self._sources)
        evidence.timed_out = set(logged)
        if len(logged) > sum(
            bool(each.steps or each.counters) for each in evidence.histories.values()
        ):
            evidence.histories, evidence.from_logs = logged, True
        for rank, thread in self._ranked_threads().items():
            seen = snapshot(thread, self._sources)
            if seen.state == "failed" and rank in logged:
                evidence.notes.append(
                    f"Rank {rank} printed an error and lived on: {seen.error[:200]}"
                )
            else:
                evidence.snapshots[rank] = seen
        evidence.exits, evidence.first_failures = logs.exits, logs.first_failures
        evidence.aborted_on_size = logs.aborted_on_size
        known = (*evidence.histories, *evidence.snapshots, *evidence.exits, *logged)
        if not known:
            raise CollintError("found no flight-recorder dump, rank's stack or watchdog line")
        evidence.world_size = max(self._dumps.world_size, logs.world_size, max(known) + 1)
        bereft = sum(each.lost_a_peer for each in evidence.snapshots.values())
        if bereft == evidence.world_size and not evidence.histories:
            evidence.world_size += 1  # The one that hung up first, which printed nothing.
        if self._repeated:
            evidence.notes.append(
                f"There are several dumps for {name_ranks(self._repeated)}; the latest was used."
            )
        if logs.collapsed:
            evidence.notes.append("Ray merged the lines of some ranks; set RAY_DEDUP_LOGS=0.")
        return evidence

    def _add_history(self, rank: int, history: History) -> None:
        def merit(each: History) -> tuple[float, bool]:
            return each.period[1] if each.period else 0, any(s.call.site.stack for s in each.steps)

        known = self._evidence.histories.setdefault(rank, history)
        if known is not history:
            self._evidence.histories[rank] = max(known, history, key=merit)
            if known.period != history.period:
                self._repeated.add(rank)

    def _drop_stale_dumps(self) -> None:
        """A rank that is dead writes no dump, so that its file from an earlier job remains."""
        histories = self._evidence.histories
        starts = sorted(
            each.period[0] for each in histories.values() if each.period and each.is_whole
        )
        cutoff = starts[len(starts) // 2] - _CLOCK_SKEW_SECONDS if starts else 0
        if stale := [r for r, each in histories.items() if each.period and each.period[1] < cutoff]:
            self._evidence.notes.append(
                f"The dump of {name_ranks(stale)} is from an earlier job, and was left out."
            )
            self._dumps.world_size = max(self._dumps.world_size, max(histories) + 1)
            for rank in stale:
                del histories[rank]

    def _ranked_threads(self) -> dict[int, Thread]:
        ranked: dict[int, Thread] = {}
        unranked: dict[object, _Seen] = {}
        for seen in self._seen:
            path, speaker, thread = seen
            clues = speaker.rank, _named_rank(path), self._logs.pids.get(thread.pid or 0)
            rank = next((each for each in (*clues, thread.rank) if each is not None), None)
            if rank is None:
                unranked[thread.pid or (path, speaker, thread.process)] = seen
            elif rank not in ranked or ranked[rank].error or not thread.error:
                ranked[rank] = thread  # A live stack is from the hang itself, an error from after.
        if ranked or not unranked:
            return ranked
        hints = {seen.speaker.hint: seen.thread for seen in unranked.values()}
        if None not in hints and len(hints) == len(unranked):
            self._evidence.notes.append("The launcher's line prefixes were taken for the ranks.")
            return {rank: thread for rank, thread in hints.items() if rank is not None}
        if self._evidence.histories:
            self._evidence.notes.append("Stacks without a rank were left out; name them rankN.txt.")
            return {}
        self._evidence.notes.append(
            "The stacks do not state their ranks, so they were numbered by file name and then by "
            "process id. Name each file rankN.txt to be sure."
        )
        return dict(
            enumerate(seen.thread for seen in sorted(unranked.values(), key=_natural_order))
        )


def _natural_order(seen: _Seen) -> tuple[list[str], str, int]:
    parts = [part.zfill(20) for part in re.split(r"(\d+)", str(seen.path))]
    return parts, seen.speaker.label, seen.thread.pid or 0
