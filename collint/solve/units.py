"""A unit: some entry points of one file, interpreted in a fresh heap."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from collint.domain.values import Value
from collint.domain.witness import Note, Site
from collint.frontend.names import controls
from collint.frontend.nodes import TOP_LEVEL
from collint.index.program import Program
from collint.index.symbols import Class, Function
from collint.interpret import entries
from collint.interpret.exports import Exports, Key, Table
from collint.interpret.frame import Machine, Producer, Semantics
from collint.judge.partings import Parting
from collint.judge.walk import Judge

Name = tuple[str, str]
"""The path of a function or class, and its key."""
Entry = tuple[str, tuple[Name, ...]]
"""The key of a class with the methods to call on one instance, or else no key and one function."""
Needs = tuple[tuple[Key, ...] | None, ...]
"""For each entry point, None if it matters, or else the facts whose sharding would make it so."""


class Unit(NamedTuple):
    path: str
    entries: tuple[Entry, ...]
    needs: Needs = ()


class Outcome(NamedTuple):
    """What one entry point has shown."""

    function: Name
    partings: tuple[Parting, ...]


class Result(NamedTuple):
    """It holds only plain data, so that it can be cached and sent between processes."""

    outcomes: tuple[Outcome, ...]
    reached: frozenset[Name]
    """The functions that were called from its entry points."""
    started: dict[Name, tuple[Name, ...]]
    """Each entry point that ran, with those of them that it was the first to call."""
    missed: dict[Name, frozenset[int]]
    """The branches and loops in those which no call got to."""
    published: dict[Key, Value]
    read: frozenset[Key]
    awaited: dict[Key, bool]
    """The facts that could change it, and whether its own file asked for each."""
    notes: frozenset[Note]
    producers: frozenset[Producer]
    faults: tuple[tuple[Site, str], ...]
    """The entry points on which collint itself failed, and the errors."""


IDLE = Result((), frozenset(), {}, {}, {}, frozenset(), {}, frozenset(), frozenset(), ())
"""That of a unit with no entry points."""


def name_of(function: Function) -> Name:
    return (function.module.path, function.key)


def _name_in(cls: Class | None, function: Function) -> Name:
    """An inherited method does something else for each subclass, as it calls the overrides."""
    if cls is None or function.owner in (cls, None):
        return name_of(function)
    return (cls.module.path, f"{cls.key}.{function.name}")


def _reached(machine: Machine) -> Iterator[Name]:
    yield from map(name_of, machine.reached)
    for cls, method in machine.inherited:
        bases = machine.program.lineage(cls)
        heirs = bases[: bases.index(method.owner)] if method.owner in bases else ()
        for heir in heirs:
            # One that overrides it has only called `super()`, which says nothing of its own method.
            if isinstance(heir, Class) and machine.program.method(heir, method.name) is method:
                yield _name_in(heir, method)


def _missed(machine: Machine, function: Function) -> frozenset[int]:
    shapes = machine.semantics.shapes
    if function not in shapes:
        shapes[function] = frozenset(controls(function.code.body))
    return frozenset(at for at in shapes[function] if (function, at) not in machine.controls)


def run_unit(program: Program, semantics: Semantics, unit: Unit, table: Table) -> Result:
    module = program.modules[unit.path]
    machine = Machine(program, semantics, Exports(table), module)
    runs: list[tuple[Name, entries.Run]] = []
    started: dict[Name, tuple[Name, ...]] = {}
    faults = []
    for owner, names in unit.entries:
        functions = [program.modules[path].functions[key] for path, key in names]
        machine.context_counts.clear()  # What one entry point spends costs no other anything.
        machine.costs.clear()
        try:
            cls, known = module.classes.get(owner), len(machine.reached)
            for run in _run(machine, cls, functions):
                name = _name_in(cls if run.function in functions else None, run.function)
                calls = islice(machine.reached.items(), known, None)
                started[name] = tuple(name_of(f) for f, entry in calls if entry is run.function)
                runs.append((name, run))
        except MemoryError:
            raise
        except Exception as error:  # A fault on one odd function must not cost the whole check.
            if program.is_strict:
                raise
            faults.append((functions[0].site, repr(error)))
            machine.script, machine.is_importing, machine.is_registering = None, False, False
            machine.is_judged = True
            machine.running.clear()
        machine.exports.finish_entry()
    judge = Judge(machine.excluded)
    outcomes = (
        Outcome(name, tuple(map(_without_trees, judge.partings(run.effects)))) for name, run in runs
    )
    return Result(
        tuple(each for each in outcomes if each.partings),
        frozenset(_reached(machine)),
        started,
        {name_of(each): nodes for each in machine.reached if (nodes := _missed(machine, each))},
        machine.exports.published,
        frozenset(machine.exports.read),
        machine.exports.awaited,
        frozenset(machine.notes),
        frozenset(each for each in machine.producers if each.site not in machine.evened),
        tuple(faults),
    )


def _run(machine: Machine, cls: Class | None, functions: list[Function]) -> list[entries.Run]:
    if cls is not None:
        return entries.run_methods(machine, cls, functions)
    if functions[0].key == TOP_LEVEL:
        return entries.run_top_level(machine, functions[0])
    return [] if functions[0] in machine.reached else entries.run_function(machine, functions[0])


def _without_trees(parting: Parting) -> Parting:
    """The judge is done with the effects inside a loop or choice, and they are large."""
    return parting._replace(
        loop=parting.loop and parting.loop._replace(body=()),
        choice=parting.choice and parting.choice._replace(then=(), orelse=()),
    )
