"""Analyses a whole project."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count

from collint.analysis.domain.divergence import Divergence, Item
from collint.analysis.harvest import harvest
from collint.analysis.interpreter.engine import Engine
from collint.analysis.interpreter.entries import explore
from collint.analysis.layout import is_test_file
from collint.analysis.library.apply import check_handlers
from collint.analysis.program import declarations, members
from collint.analysis.program.launch import read_launch
from collint.analysis.program.models import Library
from collint.analysis.program.project import Project
from collint.analysis.semantics import SEMANTICS
from collint.analysis.settings import Settings
from collint.frontend import ir

_PROGRESS_EVERY = 200


@dataclass(frozen=True)
class Analysis:
    divergences: tuple[Divergence, ...]
    inventory: tuple[Item, ...]
    unfinished: int
    """How many functions ran out of budget, and so were treated as unknown somewhere."""
    unmatched: tuple[str, ...]
    """The declarations that name nothing in the project."""


def analyze(
    modules: Mapping[str, ir.Module],
    settings: Settings,
    progress: Callable[[int, int], None] | None = None,
) -> Analysis:
    """Call this inside `run_with_deep_stack`. The keys are paths relative to the project."""
    library = Library(settings.models, settings.runtime_module)
    if settings.models:
        check_handlers(library)
    project = Project(modules, library)
    unmatched = declarations.attach(project, settings)
    members.link(project)
    engine = Engine(project, read_launch(settings.launch_files), SEMANTICS)
    total, steps = sum(len(tree.functions) - 1 for tree in modules.values()), count(1)

    def advance() -> None:
        if progress is not None and (done := next(steps)) % _PROGRESS_EVERY == 0:
            progress(done, total)

    explore(engine, project.sources, advance)
    divergences, inventory = harvest(engine.entries)
    unfinished = len(engine.unfinished)
    # Tests come last, so that nothing they do changes what is found in other files.
    if tests := [module for module in project.modules.values() if is_test_file(module.path)]:
        known = len(engine.entries)
        explore(engine, tests, advance)
        more, items = harvest(engine.entries[known:])
        divergences += [each for each in more if is_test_file(each.path)]
        inventory |= {item for item in items if is_test_file(item.path)}
    return Analysis(tuple(divergences), _distinct(inventory), unfinished, unmatched)


def _distinct(inventory: set[Item]) -> tuple[Item, ...]:
    places = {item[:3]: item for item in sorted(inventory, reverse=True)}
    return tuple(sorted(places.values()))
