"""Read a folder of traces as a stream, while it grows or afterwards."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from .decode import BadRecord, Decoder, Shared
from .errors import VerifyError
from .records import Event, Site

_NAME = re.compile(r"rank-(0|[1-9][0-9]{0,8})\.jsonl")
_MAX_LINE = 16 << 20
_BYTES_PER_ROUND = 1 << 20
_MIN_CHUNK, _MAX_CHUNK = 2 << 10, 32 << 10


def trace_files(directory: Path) -> dict[int, Path]:
    try:
        names = os.listdir(directory)
    except OSError as error:
        raise VerifyError(f"cannot read {directory}: {error.strerror}") from error
    found = {int(match[1]): directory / name for name in names if (match := _NAME.fullmatch(name))}
    return dict(sorted(found.items()))


class TraceReader:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._shared = Shared()
        self._files: dict[int, _File] = {}

    @property
    def sites(self) -> tuple[Site, ...]:
        return tuple(self._shared.sites)

    def read(self, is_ahead: Callable[[int], bool]) -> Iterator[tuple[int, Event]]:
        """Yield (rank, event) for what has been written since the last call.

        The ranks take turns, and one that `is_ahead` sits out, so that the consumer never has to
        hold much more than a round of records.
        """
        for rank, path in trace_files(self._directory).items():
            if rank not in self._files:
                self._files[rank] = _File(path, Decoder(rank, self._shared))
        unread = {rank: file for rank, file in self._files.items() if file.measure()}
        while unread:
            chunk = min(max(_BYTES_PER_ROUND // len(unread), _MIN_CHUNK), _MAX_CHUNK)
            for rank in [rank for rank in unread if not is_ahead(rank)] or list(unread):
                for event in unread[rank].read(chunk):
                    yield rank, event
                if not unread[rank].unread:
                    del unread[rank]


class _File:
    """Opened anew for each chunk: a job may have more ranks than a process may have files open."""

    def __init__(self, path: Path, decoder: Decoder) -> None:
        self.unread = 0
        self._path = path
        self._decoder = decoder
        self._offset = 0
        self._line = 0
        self._partial = b""

    def measure(self) -> int:
        try:
            if self._path.exists() and not self._path.is_file():
                raise VerifyError(f"{self._path} is not a regular file")
            # Opening, unlike stat, makes a network file system look at the server's copy.
            with self._path.open("rb") as file:
                self.unread = file.seek(0, os.SEEK_END) - self._offset
        except OSError as error:
            raise VerifyError(f"cannot read {self._path}: {error.strerror}") from error
        if self.unread < 0:
            raise VerifyError(f"{self._path} shrank while it was being read")
        return self.unread

    def read(self, limit: int) -> Iterator[Event]:
        try:
            with self._path.open("rb", buffering=0) as file:
                file.seek(self._offset)
                data = file.read(min(max(limit, len(self._partial)), self.unread))
        except OSError as error:
            raise VerifyError(f"cannot read {self._path}: {error.strerror}") from error
        self._offset += len(data)
        self.unread = self.unread - len(data) if data else 0
        # What follows the last newline is still being written, or was cut short by a kill.
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self._line += 1
            try:
                event = self._decoder.decode(line)
            except BadRecord as error:
                raise VerifyError(f"{self._path}:{self._line}: {error}") from None
            if event is not None:
                yield event
        if len(self._partial) > _MAX_LINE:
            raise VerifyError(f"{self._path}:{self._line + 1}: the line is longer than 16 MiB")
