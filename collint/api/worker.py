"""Parses files, in this process or as a child that answers over its standard streams."""

from __future__ import annotations

import marshal
import signal
import sys
from contextlib import suppress
from typing import IO

from collint.api.cache import parser_stamp
from collint.frontend.codec import Packed
from collint.frontend.limits import TOO_DEEP, UnreadableSource, run_with_deep_stack

_LENGTH_BYTES = 8
READABLE, UNREADABLE = b"+", b"-"


def parse_source(data: bytes) -> bytes:
    """The packed IR, or the packed reason why there is none, after a byte that says which.

    Call it inside `run_with_deep_stack`.
    """
    from collint.frontend.parse import parse

    try:
        return READABLE + Packed.of(parse(data)).data
    except UnreadableSource as error:
        reason = (error.message, error.line, error.column)
    except RecursionError:
        reason = (TOO_DEEP, 1, 1)
    except MemoryError:
        raise
    except Exception as error:  # A fault on one odd file must not cost the rest of the check.
        reason = (f"collint's parser failed on this file: {error!r}", 1, 1)
    return UNREADABLE + marshal.dumps(reason)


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
                send(answers, parse_source(receive(sys.stdin.buffer)))

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    run_with_deep_stack(answer)
