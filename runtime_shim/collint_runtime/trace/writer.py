"""One rank's trace file. docs/verify.md describes the format."""

import json
import os
import socket
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from .errors import RecorderError

FORMAT = "collint-trace"
VERSION = 1


class Writer:
    """Appends unbuffered lines, so that a rank that is killed or aborts loses nothing."""

    def __init__(self, directory: Path, rank: int, world_size: int) -> None:
        path = directory / f"rank-{rank}.jsonl"
        try:
            directory.mkdir(parents=True, exist_ok=True)
            if path.exists():
                raise RecorderError(f"{path} holds an earlier trace; give each job its own --dir")
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666)
            self.record(
                "start",
                {
                    "format": FORMAT,
                    "version": VERSION,
                    "rank": rank,
                    "world_size": world_size,
                    "host": socket.gethostname(),
                    "pid": os.getpid(),
                    "torch": str(torch.__version__),
                    "time": time.time(),
                },
            )
        except OSError as error:
            raise RecorderError(f"cannot write {path}: {error.strerror}") from error

    def record(self, kind: str, fields: Mapping[str, object]) -> None:
        line = json.dumps({"type": kind, **fields}, separators=(",", ":"))
        self._write(line.encode() + b"\n")

    def issue(self, call: int) -> None:
        self._write(b'{"type":"issue","call":%d,"time":%.3f}\n' % (call, time.time()))

    def _write(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._file, data) :]


def as_runs(ranks: Sequence[int]) -> list[tuple[int, int, int]]:
    """Write ranks as (start, stop, step) ranges; a group of any size is usually one of them."""
    runs = []
    first = 0
    while first < len(ranks):
        last = first
        step = ranks[first + 1] - ranks[first] if first + 1 < len(ranks) else 1
        while last + 1 < len(ranks) and ranks[last + 1] - ranks[last] == step:
            last += 1
        runs.append((ranks[first], ranks[last] + step, step))
        first = last + 1
    return runs
