"""Read a text file as a stream, sorting its interleaved lines by the process that wrote them."""

import re
from collections import defaultdict
from typing import NamedTuple, TextIO

from .evidence import MAX_RANKS
from .stacks import StackParser, Thread
from .watchdog import Watchdog

_CHUNK = 1 << 18
_MAX_LINE = 1 << 12
_SIZE_CLASH = "<= op.nbytes"  # gloo aborts when a message is longer than it expects.
# A chunk without any of these is a job's ordinary output, and is passed over unsplit.
_MARKS = (
    "most recent call",
    "Thread ",
    "Process ",
    "Fatal Python",
    "NCCL",
    " from ",
    "local_rank: ",
    _SIZE_CLASH,
)
_MARKED = re.compile("|".join((*_MARKS, "exitcode", "Stack trace", "Root Cause")))
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TASK = re.compile(r" *(\d{1,6}):(?: |$)")  # srun --label
_LAUNCHER = re.compile(r"\[[A-Za-z_]+?(\d{1,6})\]:|\([\w.]+ pid=\d+[^)]*\) ?")  # torchrun, Ray
_RANK = re.compile(r"\[rank(\d{1,6})\]: ?")
_REPEATED = re.compile(r" \[repeated \d+x across cluster\].*")
_SUMMARY_RANK = re.compile(r"\s*rank\s*: (\d{1,6}) \(local_rank: ")
_SUMMARY_EXIT = re.compile(r"\s*exitcode\s*: (-?\d{1,9}) \(pid: (\d{1,18})\)")


class Speaker(NamedTuple):
    """What the prefixes of a line say about its process."""

    label: str = ""
    """What the launchers put before it."""
    rank: int | None = None
    hint: int | None = None
    """A task number or local rank, which is the rank in the simplest launches."""


class Logs:
    """What the text files of one job hold."""

    def __init__(self) -> None:
        self.watchdog = Watchdog()
        self.exits: dict[int, int] = {}
        self.first_failures: set[int] = set()
        """The ranks that torchrun saw end first, before it ended the others."""
        self.pids: dict[int, int] = {}
        self.world_size = 0
        self.aborted_on_size = False
        self.collapsed = False
        """Ray merged the lines of several ranks."""
        self._failed_rank: int | None = None
        self._is_root_cause = False

    def read(self, file: TextIO, file_rank: int | None) -> list[tuple[Speaker, Thread]] | None:
        """The main threads in one file. None if it holds nothing about a hang."""
        parsers: defaultdict[Speaker, StackParser] = defaultdict(StackParser)
        reading: set[Speaker] = set()
        ranks: defaultdict[str, set[int]] = defaultdict(set)
        useful = False
        while chunk := file.read(_CHUNK):
            chunk += file.readline(_MAX_LINE)
            if not (reading or self.watchdog.is_open or any(mark in chunk for mark in _MARKS)):
                continue
            for line in chunk.split("\n"):
                if not (reading or self.watchdog.is_open or _MARKED.search(line)):
                    continue
                speaker, text = self._split(line[-_MAX_LINE:])
                rank = speaker.rank
                if rank is not None:
                    ranks[speaker.label].add(rank)
                    self.world_size = max(self.world_size, min(rank + 1, MAX_RANKS))
                elif (rank := file_rank) is None and len(ranks[speaker.label]) <= 1:
                    rank = next(iter(ranks[speaker.label]), None)
                if (
                    self.watchdog.feed(speaker.rank if not speaker.label else rank, text)
                    is not None
                ):
                    useful = True
                if _SIZE_CLASH in text:
                    self.aborted_on_size = useful = True
                    self.world_size = max(self.world_size, (rank or 0) + 1, 2)
                useful |= self._read_summary(text)
                parsers[speaker].feed(text)
                (reading.add if parsers[speaker].is_open else reading.discard)(speaker)
        threads = []
        for speaker, parser in parsers.items():
            if speaker.rank is None and speaker.label and len(ranks[speaker.label]) == 1:
                speaker = speaker._replace(rank=min(ranks[speaker.label]))
            threads += [(speaker, thread) for thread in parser.finish()]
        return threads if threads or useful else None

    def _split(self, line: str) -> tuple[Speaker, str]:
        line = _COLOUR.sub("", line).rstrip()
        line, merged = _REPEATED.subn("", line)
        self.collapsed |= bool(merged)
        start, hint = 0, None
        if task := _TASK.match(line):
            start, hint = task.end(), int(task[1])
        if not _RANK.match(line, start) and (launcher := _LAUNCHER.match(line, start)):
            start, hint = launcher.end(), int(launcher[1]) if launcher[1] and not task else None
        # A line may begin in the middle of another process's progress bar.
        if rank := _RANK.search(line, start):
            return Speaker(line[:start].strip(), int(rank[1])), line[rank.end() :]
        return Speaker(line[:start].strip(), None, hint), line[start:]

    def _read_summary(self, text: str) -> bool:
        """torchrun ends with the rank, status and process id of each worker that failed."""
        self._is_root_cause |= text.startswith("Root Cause")
        if found := _SUMMARY_RANK.match(text):
            self._failed_rank = int(found[1])
        elif (found := _SUMMARY_EXIT.match(text)) and self._failed_rank is not None:
            self.exits[self._failed_rank] = int(found[1])
            self.pids[int(found[2])] = self._failed_rank
            if self._is_root_cause:
                self.first_failures.add(self._failed_rank)
            self._failed_rank, self._is_root_cause = None, False
        return bool(found)
