"""Tells what the units have run, and so which of their partings count.

A function that has been seen with its callers is not judged without them. That must not hide what
only a run without callers gets to, such as the code behind an option that nothing here turns on.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from collint.index.layout import is_test_file
from collint.index.program import Program
from collint.judge.partings import Certainty, Parting
from collint.solve.units import Name, Outcome, Result, Unit

Results = Mapping[Unit, Result]
Missed = Mapping[Name, frozenset[int]]
"""For each function that has been called, the branches and loops which no call got to."""


def of_sources(results: Results) -> list[Result]:
    return [each for unit, each in results.items() if not is_test_file(unit.path)]


def called(results: Results) -> frozenset[Name]:
    return frozenset[Name]().union(*(each.reached for each in of_sources(results)))


def is_hook(function: Name) -> bool:
    """A trainer calls `forward` whoever else does, and with more of its inputs."""
    return function[1].endswith(".forward")


def idle_closures(program: Program, results: Results) -> set[Name]:
    """The functions that were defined inside one that ran, and did not run themselves."""
    ran = called(results).union(*(each.started for each in of_sources(results)))
    return {
        (module.path, key)
        for module in program.sources
        for key, each in module.functions.items()
        if each.is_closure and (module.path, each.parent) in ran and (module.path, key) not in ran
    }


def missed(results: Results) -> Missed:
    sources = of_sources(results)
    found = {name: nodes for each in sources for name, nodes in each.missed.items()}
    for result in sources:
        for name in result.reached.intersection(found):
            found[name] = found[name].intersection(result.missed.get(name, ()))
    return {name: nodes for name, nodes in found.items() if nodes}


class Coverage:
    def __init__(self, earlier: Results, last: Results, missed: Missed) -> None:
        """The last round knows the least, so its calls take no earlier entry point's place."""
        started = (each.started for each in of_sources(earlier))
        reached = called(earlier) | called(last).difference(*started)
        self._missed = missed
        self._with_callers = {name for name in reached if not is_hook(name)}
        self._judged = {
            name
            for result in of_sources({**earlier, **last})
            for entry, callees in result.started.items()
            if entry not in self._with_callers
            for name in (entry, *callees)
        }

    def counted(self, outcome: Outcome) -> Iterable[Parting]:
        if outcome.function not in self._with_callers:
            return outcome.partings
        kept = self._not_judged_elsewhere(outcome.partings)
        return map(_unless_guessed, kept) if outcome.function in self._missed else kept

    def _not_judged_elsewhere(self, partings: Iterable[Parting]) -> Iterator[Parting]:
        for each in partings:
            function = (each.site.path, each.site.scope)
            if each.site.node in self._missed.get(function, ()):
                assumed = each.variation.assuming("a caller lets it get this far")
                yield each._replace(variation=assumed)
            elif function not in self._judged:
                yield each


def _unless_guessed(parting: Parting) -> Parting:
    """The callers know what the model is. To guess that as well would put one guess on another."""
    return parting._replace(floor=Certainty.UNPROVEN) if parting.reach.assumption else parting
