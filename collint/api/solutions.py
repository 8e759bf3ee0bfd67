"""Solves projects, and keeps what that has worked out for the next check, here and on disk."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING

from collint.api.cache import Cache, checker_stamp, digest
from collint.api.pool import default_children
from collint.api.project import Project
from collint.frontend.codec import Packed

if TYPE_CHECKING:
    from collint.solve.memory import Memory
    from collint.solve.solution import Solution

Steps = Callable[[int, int], None] | None


class Solutions:
    """A project has two entries in the cache, each of which replaces its predecessor."""

    def __init__(self, cache: Cache, jobs: int | None) -> None:
        self._cache, self._jobs = cache, jobs
        self._memories: dict[str, Memory] = {}
        self._latest: dict[str, tuple[bytes, Solution]] = {}

    def solve(self, project: Project, files: Mapping[str, Packed], steps: Steps) -> Solution:
        """Call it inside `run_with_deep_stack`. An edit of comments or layout solves nothing."""
        from collint.solve.packing import pack, unpack

        names = ascii((project.settings, [*files])).encode()
        inputs, key = digest(names, *(f.digest for f in files.values())), _key("solution", project)
        solution: Solution
        if (latest := self._latest.get(project.root)) and latest[0] == inputs:
            return latest[1]
        if (stored := self._cache.get(key)) and stored.startswith(inputs):
            solution = unpack(stored[len(inputs) :])
        else:
            solution = self._solve(project, files, steps)
            if not project.unsaved:
                self._cache.put(key, inputs + pack(solution))
        self._latest[project.root] = (inputs, solution)
        return solution

    def _solve(self, project: Project, files: Mapping[str, Packed], steps: Steps) -> Solution:
        from collint.api.crew import Crew
        from collint.solve.memory import Memory
        from collint.solve.rounds import solve_with
        from collint.solve.runner import Runner

        key = _key("memory", project)
        if project.root not in self._memories:
            self._memories[project.root] = Memory(self._cache.get(key))
        memory = self._memories[project.root]
        size = (self._jobs or default_children()) - 1
        with closing(Crew(files, project.settings, size)) as crew:
            solution = solve_with(Runner(files, project.settings, memory, crew), steps)
        if self._cache.is_kept and not project.unsaved:
            self._cache.put(key, memory.pack())
        return solution


def _key(kind: str, project: Project) -> bytes:
    return digest(kind.encode(), checker_stamp(), os.fsencode(project.root))
