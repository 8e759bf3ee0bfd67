"""Writes to the standard streams: results, complaints and progress."""

from __future__ import annotations

import sys
import time
from typing import TextIO

from collint.errors import CollintError
from collint.output.style import Style, is_terminal, printable

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
_ERASE_LINE = "\r\x1b[K"


def write(stream: TextIO, text: str) -> None:
    """Characters that the stream's encoding lacks are spelled out."""
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CollintError(f"cannot write the output: {error.strerror}") from None


def complain(kind: str, message: str, colour: str = "auto") -> None:
    role = "error" if kind.endswith("error") else "warning"
    label = Style.for_stream(sys.stderr, colour).paint(role, f"{kind}:")
    write(sys.stderr, f"collint: {label} {printable(message)}\n")


class ProgressLine:
    """One line on a terminal's standard error, shown once a run has taken a while."""

    def __init__(self) -> None:
        self._wanted = is_terminal(sys.stderr)
        self._due = time.monotonic() + _QUIET_SECONDS
        self._drawn = False

    def __enter__(self) -> ProgressLine | None:
        return self if self._wanted else None

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._wanted and (now := time.monotonic()) >= self._due:
            self._due, self._drawn = now + _REDRAW_SECONDS, True
            write(sys.stderr, f"{_ERASE_LINE}{stage} {done:,}/{total:,}")

    def __exit__(self, *_: object) -> None:
        self._wanted = False  # After Ctrl-C, the thread that does the work may call once more.
        if self._drawn:
            write(sys.stderr, _ERASE_LINE)
