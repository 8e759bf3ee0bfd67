"""Parses files, in this process or as a child that answers over its standard streams."""

from __future__ import annotations

import marshal
import signal
import sys
from contextlib import suppress
from typing import IO, Any

from collint.api.cache import parser_stamp
from collint.frontend.limits import UnreadableSource, run_with_deep_stack

Parsed = tuple[bool, tuple[Any, ...]]
"""True and the fields of an `ir.Module`, or False and the fields of an `Unreadable`."""

_LENGTH_BYTES = 8


def parse_source(data: bytes) -> Parsed:
    """Call it inside `run_with_deep_stack`."""
    from collint.frontend.parse import parse

    try:
        return True, tuple(parse(data))
    except UnreadableSource as error:
        return False, (error.message, error.line, error.column)
    except MemoryError:
        raise
    except Exception as error:  # A fault on one odd file must not cost the rest of the check.
        return False, (f"collint's parser failed on this file: {error!r}", 1, 1)


def pack(parsed: Parsed) -> bytes:
    """Empty if the code is nested more deeply than `marshal` goes."""
    try:
        return marshal.dumps(parsed)
    except ValueError:
        return b""


def send(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(_LENGTH_BYTES) + message)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    header = stream.read(_LENGTH_BYTES)
    message = stream.read(length := int.from_bytes(header))
    if len(header) < _LENGTH_BYTES or len(message) < length:
        raise EOFError
    return message


def serve() -> None:
    """Announce which parser this is, then answer each source until the parent hangs up."""
    import collint.frontend.parse  # noqa: F401 (a broken install must fail before the greeting)

    def answer() -> None:
        # Under PYTHONUNBUFFERED, a write to `sys.stdout.buffer` can be partial.
        with suppress(EOFError, BrokenPipeError), open(sys.stdout.fileno(), "wb") as answers:
            answers.write(parser_stamp())
            answers.flush()
            while True:
                send(answers, pack(parse_source(receive(sys.stdin.buffer))))

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    run_with_deep_stack(answer)
