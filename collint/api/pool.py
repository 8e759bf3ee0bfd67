"""Parses many files in child processes.

`multiprocessing` would either fork a process that has threads, as an editor's server does, or
import the caller's main module again. These children start clean, and the death of one costs only
the file that it was reading.
"""

from __future__ import annotations

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator, Mapping
from contextlib import suppress
from queue import SimpleQueue

from collint.api.cache import parser_stamp
from collint.api.worker import receive, send

# -P keeps the working directory, which holds the checked code, off the import path.
_COMMAND = ("-P", "-c", "import os, collint.api.worker as w; w.serve(); os._exit(0)")
_MAX_DEFAULT_CHILDREN = 8

Answer = tuple[bytes, bytes | None]


def default_children() -> int:
    """How many processes are worth keeping busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_DEFAULT_CHILDREN)


def parse_in_children(
    sources: Mapping[bytes, bytes], children: int
) -> Generator[Answer, None, None]:
    """Yield each key with its packed result, or with None if it killed its child.

    Keys are left out if no child can be started, or if the children hold another parser.
    """
    # Largest first, so that no child is left with a long file at the end.
    todo = deque(sorted(sources.items(), key=lambda item: -len(item[1])))
    answers: SimpleQueue[Answer | None] = SimpleQueue()

    def feed() -> None:
        try:
            while todo and _run_child(todo, answers):
                pass
        finally:
            answers.put(None)

    threads = [threading.Thread(target=feed, daemon=True) for _ in range(children)]
    for thread in threads:
        thread.start()
    try:
        for _ in threads:
            yield from iter(answers.get, None)
    finally:
        todo.clear()
        for thread in threads:
            thread.join()


def _run_child(todo: deque[tuple[bytes, bytes]], answers: SimpleQueue[Answer | None]) -> bool:
    """Feed one child until the work is done or it dies. Returns whether it ever was of use."""
    started = False
    pipe = subprocess.PIPE
    with (
        suppress(OSError),
        subprocess.Popen(
            [sys.executable or os.devnull, *_COMMAND],
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
        ) as child,
    ):
        assert child.stdin and child.stdout
        started = child.stdout.read(len(parser_stamp())) == parser_stamp()
        while started:
            try:
                key, data = todo.popleft()
            except IndexError:
                break
            try:
                send(child.stdin, data)
                answers.put((key, receive(child.stdout)))
            except (EOFError, OSError):
                answers.put((key, None))
                break
    return started
