"""Decides when to check: after a pause in the typing, one check at a time, off the message loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from collint.lsp.checker import Checker, Document, Results

T = TypeVar("T")

DEBOUNCE_SECONDS = 0.15


class _Superseded(Exception):
    """What the running check was given is out of date."""


class Scheduler:
    """Call its methods from the message loop."""

    def __init__(
        self,
        checker: Checker,
        documents: Callable[[], Sequence[Document]],
        on_results: Callable[[Results], None],
        on_fault: Callable[[Exception], None],
    ) -> None:
        self._checker, self._documents = checker, documents
        self._on_results, self._on_fault = on_results, on_fault
        # One thread does all the heavy work: neither the session nor the deep stack can be shared.
        self._worker = ThreadPoolExecutor(1, "collint-check")
        self._edits = 0
        self._due: float | None = None
        self._task: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._settled.set()
        self._previewed = asyncio.Event()
        self._previewed.set()
        self.previews = False
        """Whether to deliver an estimate first. The client must be able to take a correction."""

    def documents_changed(self, *, typing: bool = False) -> None:
        """Drop the running check and start another, after a pause if more edits are likely."""
        self._edits += 1
        self._settled.clear()
        self._previewed.clear()
        self._schedule(DEBOUNCE_SECONDS if typing else 0)

    def disk_changed(self) -> None:
        """Check again. The running check may finish, so a stream of writes cannot starve it."""
        self._settled.clear()
        self._previewed.clear()
        if self._due is None:
            self._schedule(DEBOUNCE_SECONDS)

    async def settled(self) -> None:
        """Wait until the results describe the documents as they are now."""
        while not self._settled.is_set():
            await self._settled.wait()

    async def previewed(self) -> None:
        """Like `settled`, but an estimate will do."""
        while not self._previewed.is_set():
            await self._previewed.wait()

    async def off_loop(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work)

    def close(self) -> None:
        self._edits += 1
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
        edits, documents = self._edits, self._documents()

        def checkpoint() -> None:
            if self._edits != edits:
                raise _Superseded

        try:
            if self.previews:
                early = await self.off_loop(lambda: self._checker.preview(documents, checkpoint))
                checkpoint()
                if early is not None:
                    self._on_results(early)
                    self._previewed.set()
            results = await self.off_loop(lambda: self._checker.check(documents, checkpoint))
            checkpoint()
            self._on_results(results)
        except _Superseded:
            return
        except Exception as error:
            self._on_fault(error)
        if self._edits == edits:
            self._settled.set()
            self._previewed.set()
