"""Sorts the open documents into projects, each of which is checked at its own pace."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from collint.api.roots import Root, group_by_root
from collint.lsp.checker import Document, Results
from collint.lsp.process import CheckerProcess
from collint.lsp.progress import ProgressBar
from collint.lsp.scheduler import Scheduler

# Some editors close one file before they open the next, and its project should still be warm.
_IDLE_PROJECTS_KEPT = 1


class Projects:
    """Call its methods from the message loop. `on_results` gets those of all projects."""

    def __init__(
        self,
        on_results: Callable[[Results], None],
        on_fault: Callable[[Exception], None],
        new_bar: Callable[[str], ProgressBar],
        *,
        cache: bool,
    ) -> None:
        self.on_fault, self.new_bar, self.cache = on_fault, new_bar, cache
        self._on_results = on_results
        self._by_root: dict[Root, _Project] = {}
        """In the order of their latest change."""

    def documents_changed(self, documents: Sequence[Document], *, typing: bool = False) -> None:
        groups = group_by_root(each.path for each in documents)
        for root in dict.fromkeys([*self._by_root, *groups]):
            own = [each for each in documents if each.path in groups.get(root, ())]
            project = self._by_root.get(root) or _Project(self, root)
            if own != project.scheduler.documents:
                project.scheduler.documents_changed(own, typing=typing)
                self._by_root.pop(root, None)
                self._by_root[root] = project
        for root in [root for root in self._by_root if root not in groups][:-_IDLE_PROJECTS_KEPT]:
            self._by_root.pop(root).close()

    def disk_changed(self, documents: Sequence[Document]) -> None:
        self.documents_changed(documents)  # A new configuration file starts a new project.
        for project in self._by_root.values():
            project.scheduler.disk_changed()

    async def settled(self, uri: str) -> None:
        """Wait until the results describe this document as it is now."""
        waited = None
        while (project := self._holding(uri)) not in (None, waited):
            assert project
            await (waited := project).scheduler.settled()

    def deliver(self) -> None:
        merged = Results()
        for project in self._by_root.values():
            merged.errors += project.latest.errors
            merged.warnings += project.latest.warnings
            for each in project.scheduler.documents:
                if each.uri in project.latest.by_uri:
                    merged.by_uri[each.uri] = project.latest.by_uri[each.uri]
        self._on_results(merged)

    def close(self) -> None:
        while self._by_root:
            self._by_root.popitem()[1].close()

    def _holding(self, uri: str) -> _Project | None:
        for project in self._by_root.values():
            if any(each.uri == uri for each in project.scheduler.documents):
                return project
        return None


class _Project:
    """One project's checker, and the listener to its scheduler."""

    def __init__(self, owner: Projects, root: Root) -> None:
        self._owner = owner
        self._title = f"collint: {os.path.basename(root.folder)}"
        self._checker = CheckerProcess(cache=owner.cache)
        self._bar: ProgressBar | None = None
        self.scheduler = Scheduler(self._checker, self)
        self.latest = Results()

    def progress(self, stage: str, done: int, total: int) -> None:
        self._bar = self._bar or self._owner.new_bar(self._title)
        self._bar.update(stage, done, total)

    def stopped(self) -> None:
        if self._bar:
            self._bar.close()
        self._bar = None

    def results(self, results: Results) -> None:
        self.latest = results
        self._owner.deliver()

    def fault(self, error: Exception) -> None:
        self._owner.on_fault(error)

    def close(self) -> None:
        self.scheduler.close()
        self._checker.close()
