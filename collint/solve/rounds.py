"""Solves a whole project. No answer depends on the order of its files.

The first round starts from top levels and from functions that nothing names, and the second from
what is left. Each publishes facts about classes and globals. A unit that asked for a fact which it
did not get is then run once more, against the frozen table of all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from collint.domain.join import join
from collint.domain.values import Value
from collint.domain.witness import Site
from collint.errors import CollintError
from collint.frontend import nodes
from collint.index.layout import is_test_file
from collint.index.program import Program
from collint.index.settings import Settings
from collint.interpret.exports import WRAPS, Key, Table, is_telling
from collint.interpret.frame import Note
from collint.interpret.interpreter import semantics
from collint.judge.partings import Parting
from collint.libraries.registry import handlers
from collint.solve.blind_spots import of_launches
from collint.solve.entry_points import first_round, second_round
from collint.solve.producers import with_candidates
from collint.solve.units import Name, Result, Unit, run_unit


@dataclass(frozen=True)
class Solution:
    partings: tuple[Parting, ...]
    """A place can be there several times, once for each way to reach it."""
    notes: tuple[Note, ...]
    unmatched: tuple[str, ...]
    """The declarations that name nothing in the project."""
    faults: tuple[tuple[Site, str], ...]


def solve(
    trees: Mapping[str, nodes.Module],
    settings: Settings,
    progress: Callable[[int, int], None] | None = None,
) -> Solution:
    """Call this inside `run_with_deep_stack`. The keys are paths from the project's root."""
    program = Program(trees, settings)
    _check_handlers(program)
    meaning, done = semantics(handlers()), 0

    def run(unit: Unit, table: Table) -> Result:
        nonlocal done
        if progress is not None:
            progress(min(done, 2 * len(trees)), 2 * len(trees))
        done += 1
        return run_unit(program, meaning, unit, table)

    first = {unit: run(unit, {}) for unit in first_round(program)}
    early = _table(first)
    reached = frozenset[Name]().union(*(each.reached for each in first.values()))
    started = {name for unit in first for _, names in unit.entries for name in names}
    second = {unit: run(unit, early) for unit in second_round(program, reached, started)}
    table = _table({**first, **second})
    results = {}
    for known, earlier in (({}, first), (early, second)):
        for unit, result in earlier.items():
            results[unit] = run(unit, table) if _is_stale(unit, result, known, table) else result
    return _gather(program, results)


def _check_handlers(program: Program) -> None:
    for spec in program.specs:
        for name in filter(None, (spec.does, spec.driver)):
            if name not in handlers():
                raise CollintError(f"{spec.name}: unknown `does` {name!r}")


def _table(results: Mapping[Unit, Result]) -> dict[Key, Value]:
    table: dict[Key, Value] = {}
    for unit, result in results.items():
        for key, fact in () if is_test_file(unit.path) else result.published.items():
            table[key] = join(table.get(key, fact), fact)
    return table


def _is_stale(unit: Unit, result: Result, known: Table, table: Table) -> bool:
    has_wraps = [any(key[2] == WRAPS for key in each) for each in (known, table)]
    if ("", "", WRAPS) in result.read and has_wraps == [False, True]:
        return True
    return any(is_telling(table.get(key)) and not is_telling(known.get(key)) for key in result.read)


def _gather(program: Program, results: Mapping[Unit, Result]) -> Solution:
    """A function that has been seen with its callers is not judged without them."""
    sources = {unit: result for unit, result in results.items() if not is_test_file(unit.path)}
    called = frozenset[Name]().union(*(each.reached for each in sources.values()))
    partings: list[Parting] = []
    notes = set(of_launches(program))
    for unit, result in results.items():
        is_test = is_test_file(unit.path)
        for outcome in result.outcomes:
            if outcome.function not in called:
                partings += (
                    p for p in outcome.partings if not is_test or is_test_file(p.site.path)
                )
        notes.update(each for each in result.notes if not is_test or is_test_file(each.site.path))
    producers = {producer for each in sources.values() for producer in each.producers}
    return Solution(
        tuple(with_candidates(program, each, producers) for each in partings),
        tuple(sorted(notes)),
        program.unmatched,
        tuple(fault for each in results.values() for fault in each.faults),
    )
