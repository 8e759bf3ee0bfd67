"""Analyses a whole project."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from collint.analysis.domain.divergence import Divergence, Item
from collint.analysis.harvest import harvest, origins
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


@dataclass(frozen=True)
class Analysis:
    divergences: tuple[Divergence, ...]
    inventory: tuple[Item, ...]
    unfinished: int
    """How many functions ran out of budget, and so were treated as unknown somewhere."""
    unmatched: tuple[str, ...]
    """The declarations that name nothing in the project."""
    origins: dict[str, tuple[str, ...]]
    """For each file with a divergence, the `starts` from which it was found."""
    faults: tuple[tuple[str, int, str], ...]
    """The path and line of each function on which collint itself failed, and the error."""


class _Cancelled(BaseException):
    """Carries the caller's exception past the interpreter's handling of its own faults."""


class _Meter:
    """Reports progress often, because that is also the caller's chance to cancel."""

    def __init__(self, total: int, progress: Callable[[int, int], None] | None) -> None:
        self._done, self._total, self._progress = 0, total, progress

    def advance(self) -> None:
        self._done += 1

    def report(self) -> None:
        if self._progress is not None:
            try:
                self._progress(self._done, self._total)
            except Exception as error:
                raise _Cancelled(error) from None


def analyze(
    modules: Mapping[str, ir.Module],
    settings: Settings,
    progress: Callable[[int, int], None] | None = None,
    starts: Collection[str] | None = None,
) -> Analysis:
    """Call this inside `run_with_deep_stack`. The keys are paths relative to the project.

    With `starts`, only those files and what they call are interpreted. That is a quick estimate of
    their findings: it lacks whatever other files pass in or store.
    """
    try:
        return _analyze(modules, settings, progress, starts)
    except _Cancelled as cancelled:
        raise cancelled.args[0] from None


def _analyze(
    modules: Mapping[str, ir.Module],
    settings: Settings,
    progress: Callable[[int, int], None] | None,
    starts: Collection[str] | None,
) -> Analysis:
    library = Library(settings.models, settings.runtime_module)
    if settings.models:
        check_handlers(library)
    project = Project(modules, library)
    unmatched = declarations.attach(project, settings)
    members.link(project)
    meter = _Meter(sum(len(tree.functions) - 1 for tree in modules.values()), progress)
    engine = Engine(project, read_launch(settings.launch_files), SEMANTICS, meter.report)
    wanted = modules if starts is None else starts
    explore(engine, [each for each in project.sources if each.path in wanted], meter.advance)
    divergences, inventory = harvest(engine.entries)
    unfinished = len(engine.unfinished)
    # Tests come last, so that nothing they do changes what is found in other files.
    tests = [each for each in project.modules.values() if is_test_file(each.path)]
    if tests := [each for each in tests if each.path in wanted]:
        known = len(engine.entries)
        explore(engine, tests, meter.advance)
        more, items = harvest(engine.entries[known:])
        divergences += [each for each in more if is_test_file(each.path)]
        inventory |= {item for item in items if is_test_file(item.path)}
    faults = [(each.module.path, each.code.line, error) for each, error in engine.faults.items()]
    seen, found_from = _distinct(inventory), origins(engine.entries)
    return Analysis(tuple(divergences), seen, unfinished, unmatched, found_from, tuple(faults))


def _distinct(inventory: set[Item]) -> tuple[Item, ...]:
    places = {item[:3]: item for item in sorted(inventory, reverse=True)}
    return tuple(sorted(places.values()))
