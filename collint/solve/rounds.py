"""Solves a whole project. No answer depends on the order of its files.

The first round starts from top levels and from functions that nothing names, and the second from
what is left, importers first. Each publishes facts about classes and globals. A unit that asked for
a fact which it did not get is then run once more, against the frozen table of all of them. What
that run no longer reaches becomes an entry point, and so does a closure that nothing has called.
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
from collint.solve.entry_points import first_round, last_round, second_round
from collint.solve.producers import unclaimed, with_candidates
from collint.solve.runner import Runner
from collint.solve.solution import Solution
from collint.solve.units import Name, Outcome, Result, Unit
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
        seen |= {name for each in latest.values() for name in each.reached if not _is_hook(name)}
        second |= latest
    earlier = first | second
    table = _table(earlier)
    stale = [*_stale(first, {}, table), *_stale(second, early, table)]
    tests = [each for each in program.modules.values() if is_test_file(each.path)]
    last = runner.run_all([*stale, *second_round(runner, tests, seen)], table, step)
    results = earlier | last
    dropped = _called(earlier) - _called(results)
    results |= runner.run_all(
        last_round(runner, dropped | _closures(program, results)), table, step
    )
    unread = runner.answer("launches", lambda each: tuple(of_launches(each)))
    runner.finish()
    return _gather(program, results, unread)


def _of_sources(results: Mapping[Unit, Result]) -> list[Result]:
    return [each for unit, each in results.items() if not is_test_file(unit.path)]


def _called(results: Mapping[Unit, Result]) -> frozenset[Name]:
    return frozenset[Name]().union(*(each.reached for each in _of_sources(results)))


def _closures(program: Program, results: Mapping[Unit, Result]) -> set[Name]:
    """The functions that were defined inside one that ran, and did not run themselves."""
    ran = _called(results).union(*(each.started for each in _of_sources(results)))
    return {
        (module.path, key)
        for module in program.sources
        for key, each in module.functions.items()
        if each.is_closure and (module.path, each.parent) in ran and (module.path, key) not in ran
    }


def _is_hook(function: Name) -> bool:
    """A trainer calls `forward` whoever else does, and with more of its inputs."""
    return function[1].endswith(".forward")


def _table(results: Mapping[Unit, Result]) -> dict[Key, Value]:
    table: dict[Key, Value] = {}
    for result in results.values():
        for key, fact in result.published.items():
            table[key] = join(table.get(key, fact), fact)
    return table


def _stale(results: Mapping[Unit, Result], known: Table, table: Table) -> list[Unit]:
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


def _faults_of_test(outcome: Outcome) -> Iterator[Parting]:
    """A test that passes refutes what is only assumed. A script may just be named like one.

    It catches errors in order to report them, and has failed by then.
    """
    is_script = outcome.function[1] == nodes.TOP_LEVEL
    for each in outcome.partings:
        if is_test_file(each.site.path) and each.kind != "handler":
            is_refuted = each.certainty == Certainty.ASSUMED and not is_script
            yield each._replace(floor=Certainty.WEAK) if is_refuted else each


def _gather(program: Program, results: Mapping[Unit, Result], unread: Iterable[Note]) -> Solution:
    """A function that has been seen with its callers is not judged without them.

    What it leads to only without them is judged nowhere else, and so still counts.
    """
    alone = {name for name in _called(results) if not _is_hook(name)}
    started = (pair for each in _of_sources(results) for pair in each.started.items())
    judged = {name for entry, names in started if entry not in alone for name in (entry, *names)}
    partings: list[Parting] = []
    notes = {*unread, *of_classes(program)}
    for unit, result in results.items():
        is_test = is_test_file(unit.path)
        for outcome in result.outcomes:
            if outcome.function not in alone:
                partings += _faults_of_test(outcome) if is_test else outcome.partings
            elif not is_test:
                partings += (each for each in outcome.partings if each.site[:2] not in judged)
        notes.update(each for each in result.notes if not is_test or is_test_file(each.site.path))
    produced = {one for each in _of_sources(results) for one in each.producers}
    producers = unclaimed(produced, partings)
    return Solution(
        tuple(with_candidates(program, each, producers) for each in excusing_leaders(partings)),
        tuple(sorted(notes)),
        program.unmatched,
        tuple(fault for each in results.values() for fault in each.faults),
    )
