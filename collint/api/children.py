"""Child processes that exchange pickled messages with their parent.

`multiprocessing` would either fork a process that has threads, as an editor's server does, or
import the caller's main module again. These children start clean.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

_LENGTH_BYTES = 8


class Channel:
    """Both methods raise `EOFError` once the other side has gone."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def send(self, message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        try:
            self._outgoing.write(len(data).to_bytes(_LENGTH_BYTES) + data)
            self._outgoing.flush()
        except (OSError, ValueError):
            raise EOFError from None

    def receive(self) -> Any:
        try:
            header = self._incoming.read(_LENGTH_BYTES)
            data = self._incoming.read(length := int.from_bytes(header))
        except (OSError, ValueError):
            raise EOFError from None
        if len(header) < _LENGTH_BYTES or len(data) < length:
            raise EOFError
        return pickle.loads(data)


class Child(Channel):
    """A process that runs `main`, a module-level function. Starting it may raise `OSError`."""

    def __init__(self, main: Callable[[Channel], None]) -> None:
        code = f"import {__name__} as c, {main.__module__} as m; c.serve(m.{main.__name__})"
        # -P keeps the working directory, which holds the checked code, off the import path.
        self._process = subprocess.Popen(
            [sys.executable or os.devnull, "-P", "-c", code],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._process.stdin and self._process.stdout
        super().__init__(self._process.stdout, self._process.stdin)

    def close(self) -> None:
        """End the process. Any thread may call this, also more than once."""
        self._process.kill()
        self._process.wait()
        for stream in (self._outgoing, self._incoming):
            with suppress(OSError):
                stream.close()


def serve(main: Callable[[Channel], None]) -> None:
    """The life of a child. It ends when its parent hangs up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Under PYTHONUNBUFFERED, a write to `sys.stdout.buffer` can be partial.
    with suppress(EOFError), open(sys.stdout.fileno(), "wb") as answers:
        sys.stdout = sys.stderr
        main(Channel(sys.stdin.buffer, answers))
    os._exit(0)
