"""Runs a project's checker in a process of its own, so that no project waits for another."""

from __future__ import annotations

import time
import traceback
from collections.abc import Sequence

from collint.api import Session
from collint.api.children import Channel, Child
from collint.api.progress import Progress
from collint.lsp.checker import Checker, Document, Results

# How often the child reports its progress, and learns whether its check is still wanted.
_REPORT_SECONDS = 0.02


class CheckerFault(Exception):
    """The check failed through no fault of the user's."""


class _Cancelled(Exception):
    pass


class CheckerProcess:
    """Stands in for a `Checker`. The process starts with the first check, and again if it dies."""

    def __init__(self, *, cache: bool) -> None:
        self._cache = cache
        self._child: Child | None = None

    def check(self, documents: Sequence[Document], progress: Progress) -> Results:
        try:
            if self._child is None:
                self._child = Child(answer_checks)
                self._child.send(self._cache)
            return _ask(self._child, documents, progress)
        except EOFError:
            self.close()
            raise CheckerFault("the checker's process died; the next edit restarts it") from None

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()


def _ask(child: Child, documents: Sequence[Document], progress: Progress) -> Results:
    child.send(documents)
    while isinstance(message := child.receive(), tuple):
        is_wanted = False
        try:
            progress(*message)
            is_wanted = True
        finally:
            child.send(is_wanted)
    if isinstance(message, Results):
        return message
    raise message


def answer_checks(parent: Channel) -> None:
    """The child's side. It says nothing more of a check once that is cancelled."""
    checker = Checker(Session(cache=parent.receive()))
    reported = 0.0

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _REPORT_SECONDS:
            parent.send((stage, done, total))
            if not parent.receive():
                raise _Cancelled
            reported = time.monotonic()

    while True:
        documents = parent.receive()
        reported = time.monotonic()
        try:
            parent.send(checker.check(documents, progress))
        except _Cancelled:
            pass
        except Exception as error:
            fault = CheckerFault(f"{type(error).__name__}: {error}")
            fault.add_note(traceback.format_exc())
            parent.send(fault)
