"""Solves a whole project. No answer depends on the order of its files.

The first round starts from top levels and from functions that nothing names, and the second from
what is left, importers first. Each publishes facts about classes and globals. A unit that asked for
a fact which it did not get is then run once more, against the frozen table of all of them. What
has still not run then becomes an entry point.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count

from collint.domain.join import join
from collint.domain.values import Value
from collint.domain.witness import Note
from collint.frontend import nodes
from collint.frontend.codec import Packed
from collint.index.layout import is_test_file
from collint.index.program import Program
from collint.index.settings import Settings
from collint.interpret.exports import ANY_GATHERING, ANY_WRAPPING, WRAPS, Key, Table, is_telling
from collint.judge.followers import excusing_leaders
from collint.judge.partings import Certainty, Parting
from collint.solve.blind_spots import of_classes, of_launches
from collint.solve.coverage import (
    Coverage,
    Results,
    called,
    idle_closures,
    is_hook,
    missed,
    of_sources,
)
from collint.solve.entry_points import first_round, last_round, second_round
from collint.solve.producers import with_candidates
from collint.solve.runner import Runner
from collint.solve.solution import Solution
from collint.solve.units import Outcome, Result, Unit
from collint.solve.waves import waves


def solve(
    trees: Mapping[str, nodes.Module],
    settings: Settings,
    progress: Callable[[int, int], None] | None = None,
) -> Solution:
    """Call this inside `run_with_deep_stack`. The keys are paths from the project's root."""
    files = {path: Packed.of(tree) for path, tree in trees.items()}
    return solve_with(Runner(files, settings), progress)


def solve_with(runner: Runner, progress: Callable[[int, int], None] | None) -> Solution:
    program, done = runner.program, count()
    total = 2 * len(program.modules)

    def step() -> None:
        if progress is not None:
            progress(min(next(done), total), total)

    first = runner.run_all(first_round(runner), {}, step)
    early = _table(first)
    seen = {name for each in first.values() for name in each.reached}
    seen |= {name for unit in first for _, names in unit.entries for name in names}
    second: dict[Unit, Result] = {}
    for wave in waves(program):
        latest = runner.run_all(second_round(runner, wave, seen), early, step)
        seen |= {name for each in latest.values() for name in each.reached if not is_hook(name)}
        second |= latest
    earlier = first | second
    table = _table(earlier)
    stale = [*_stale(first, {}, table), *_stale(second, early, table)]
    tests = [each for each in program.modules.values() if is_test_file(each.path)]
    last = runner.run_all([*stale, *second_round(runner, tests, seen)], table, step)
    results = earlier | last
    unseen = missed(results)
    left = (called(earlier) - called(results)).union(idle_closures(program, results), unseen)
    rest = runner.run_all(last_round(runner, left), table, step)
    unread = runner.answer("launches", lambda each: tuple(of_launches(each)))
    runner.finish()
    return _gather(program, results | rest, Coverage(results, rest, unseen), unread)


def _table(results: Results) -> dict[Key, Value]:
    table: dict[Key, Value] = {}
    for result in results.values():
        for key, fact in result.published.items():
            table[key] = join(table.get(key, fact), fact)
    return table


def _stale(results: Results, known: Table, table: Table) -> list[Unit]:
    """The units that ran against `known`, and would learn something from `table`."""
    ways = _ways_of_wrapping(table) - _ways_of_wrapping(known)
    return [unit for unit, result in results.items() if _is_stale(result, known, table, ways)]


def _is_stale(result: Result, known: Table, table: Table, ways: set[bool]) -> bool:
    if (ways and ANY_WRAPPING in result.read) or (True in ways and ANY_GATHERING in result.read):
        return True
    news = (k for k in result.awaited if is_telling(table.get(k)) and not is_telling(known.get(k)))
    has_open_loop = any(
        each.kind == "length" and not each.variation.varies
        for outcome in result.outcomes
        for each in outcome.partings
    )
    # A rank or a group matters where it is used, and that file's own unit sees to it.
    return any(
        result.awaited[key]
        or table[key].sharding
        or table[key].elem
        or (has_open_loop and table[key].extent.length.varies)
        for key in news
    )


def _ways_of_wrapping(table: Table) -> set[bool]:
    return {
        each.gathers for key, fact in table.items() if key[2] == WRAPS for each in fact.sharding
    }


def _faults_of_test(outcome: Outcome, partings: Iterable[Parting]) -> Iterator[Parting]:
    """A test that passes refutes what is only assumed. A script may just be named like one.

    It catches errors in order to report them, and has failed by then.
    """
    is_script = outcome.function[1] == nodes.TOP_LEVEL
    for each in partings:
        if is_test_file(each.site.path) and each.kind != "handler":
            is_refuted = each.certainty == Certainty.ASSUMED and not is_script
            yield each._replace(floor=Certainty.WEAK) if is_refuted else each


def _gather(
    program: Program, results: Results, coverage: Coverage, unread: Iterable[Note]
) -> Solution:
    partings: list[Parting] = []
    notes = {*unread, *of_classes(program)}
    for unit, result in results.items():
        is_test = is_test_file(unit.path)
        for outcome in result.outcomes:
            counted = coverage.counted(outcome)
            partings += _faults_of_test(outcome, counted) if is_test else counted
        notes.update(each for each in result.notes if not is_test or is_test_file(each.site.path))
    produced = {one for each in of_sources(results) for one in each.producers}
    return Solution(
        with_candidates(program, excusing_leaders(partings), produced),
        tuple(sorted(notes)),
        program.unmatched,
        tuple(fault for each in results.values() for fault in each.faults),
    )
