"""Decides when to check a project: after a pause in the typing, and off the message loop."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from collint.api.progress import Progress
from collint.lsp.checker import Document, Results

DEBOUNCE_SECONDS = 0.15


class _Superseded(Exception):
    """What the running check was given is out of date."""


class Checks(Protocol):
    def check(self, documents: Sequence[Document], progress: Progress) -> Results: ...


class Listener(Protocol):
    """What a scheduler tells. It does so on the message loop."""

    def progress(self, stage: str, done: int, total: int) -> None: ...
    def stopped(self) -> None: ...
    def results(self, results: Results) -> None: ...
    def fault(self, error: Exception) -> None: ...


class Scheduler:
    """Runs one check at a time. Call its methods from the message loop."""

    def __init__(self, checker: Checks, listener: Listener) -> None:
        self.documents: Sequence[Document] = ()
        self._checker, self._listener = checker, listener
        self._worker = ThreadPoolExecutor(1, "collint-check")
        self._edits = 0
        self._due: float | None = None
        self._task: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._settled.set()

    def documents_changed(self, documents: Sequence[Document], *, typing: bool = False) -> None:
        """Drop the running check and start another, after a pause if more edits are likely."""
        self.documents = documents
        self._edits += 1
        self._settled.clear()
        self._schedule(DEBOUNCE_SECONDS if typing else 0)

    def disk_changed(self) -> None:
        """Check again. The running check may finish, so a stream of writes cannot starve it."""
        self._settled.clear()
        if self._due is None:
            self._schedule(DEBOUNCE_SECONDS)

    async def settled(self) -> None:
        """Wait until the results describe the documents as they are now."""
        while not self._settled.is_set():
            await self._settled.wait()

    def close(self) -> None:
        self._edits += 1
        self._due = None
        self._settled.set()
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _schedule(self, delay: float) -> None:
        loop = asyncio.get_running_loop()
        self._due = loop.time() + delay
        if self._task is None or self._task.done():
            self._task = loop.create_task(self._work())

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while self._due is not None:
            if (wait := self._due - loop.time()) > 0:
                await asyncio.sleep(wait)
            else:
                self._due = None
                await self._check()

    async def _check(self) -> None:
        loop = asyncio.get_running_loop()
        edits, documents, listener = self._edits, self.documents, self._listener

        def progress(stage: str, done: int, total: int) -> None:
            if self._edits != edits:
                raise _Superseded
            loop.call_soon_threadsafe(listener.progress, stage, done, total)

        try:
            results = Results()
            if documents:
                check = self._checker.check
                results = await loop.run_in_executor(self._worker, check, documents, progress)
            if self._edits == edits:
                listener.results(results)
        except Exception as error:
            if self._edits == edits:
                listener.fault(error)
        finally:
            listener.stopped()
        if self._edits == edits:
            self._settled.set()
