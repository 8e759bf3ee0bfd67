"""Keeps pathological input from crashing the process.

LibCST's native parser recurses without a check, and a deeply nested expression overflows the
stack. So work runs on a large stack, and a file that could exceed even that is refused.
"""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

MAX_FILE_BYTES = 2_000_000
MAX_STRING_LENGTH = 100
"""A longer literal is prose, not a name or an option, so the IR leaves it out."""
USABLE_STACK_BYTES = 230 << 20
TOO_DEEP = "the code is nested too deeply, over the nesting limit"
_STACK_BYTES = 255 << 20
_LEAST_STACK_BYTES = 32 << 20
_RECURSION_LIMIT = 20_000
_FIRST_FRAME_SLOTS = 1 << 17


class UnreadableSource(Exception):
    """A file that cannot be analysed. The message names the cause."""

    def __init__(self, message: str, line: int = 1, column: int = 1) -> None:
        super().__init__(message, line, column)
        self.message, self.line, self.column = message, line, column


def refuse_if_too_large(data: bytes) -> None:
    if len(data) > MAX_FILE_BYTES:
        raise UnreadableSource(
            f"the file has {len(data):,} bytes, over the limit of {MAX_FILE_BYTES:,}"
        )


def _stack_bytes() -> int:
    """An unused stack costs no memory, but it does count against `ulimit -v`."""
    if sys.platform == "win32":
        return _STACK_BYTES
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return _STACK_BYTES
    return min(max(limit >> 23 << 20, _LEAST_STACK_BYTES), _STACK_BYTES)


def usable_stack_bytes() -> int:
    """`USABLE_STACK_BYTES`, or less under a limit on the address space."""
    return USABLE_STACK_BYTES * _stack_bytes() // _STACK_BYTES


def run_with_deep_stack(work: Callable[[], T]) -> T:
    """Call `work` on a thread with a large stack, without the cyclic garbage collector.

    Parsing and analysis allocate millions of objects that hold no garbage, and scanning them
    would take a third of the time.
    """
    results: list[T] = []
    failures: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            failures.append(error)

    # CPython maps a 16 kB chunk of frames whenever recursion crosses into it, and unmaps it on the
    # way back. An oversized first frame gets one chunk with room to spare for all that follow.
    run.__code__ = run.__code__.replace(co_stacksize=_FIRST_FRAME_SLOTS)
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    collecting = gc.isenabled()
    gc.disable()
    previous = threading.stack_size(_stack_bytes())
    try:
        thread = threading.Thread(target=run, name="collint", daemon=True)
        thread.start()
    finally:
        threading.stack_size(previous)
    try:
        thread.join()
    finally:
        if collecting:
            gc.enable()
    if failures:
        raise failures[0]
    return results[0]
