"""Chooses the entry points of each round."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Mapping
from functools import partial

from collint.domain.budgets import MAX_NAMES_IN_A_SHORT_CALLER, MAX_OVERRIDES
from collint.frontend.nodes import TOP_LEVEL
from collint.index.layout import is_test_file
from collint.index.program import Program
from collint.index.symbols import Class, Function, Module
from collint.solve.relevance import can_matter, needs_of
from collint.solve.runner import Runner
from collint.solve.units import Entry, Name, Unit, name_of

_IMPLICIT = ("forward",)
"""Methods that are called without being named, as those with two underscores are."""


def first_round(runner: Runner) -> list[Unit]:
    """Each top level, and the functions that nothing names."""
    program, mentioned = runner.program, set[str]()
    for module in program.sources:
        for outline in module.tree.outlines.values():
            mentioned |= outline.mentions - {outline.name}

    def is_root(function: Function) -> bool:
        name, owner = function.name, function.owner
        if function.is_closure:
            return False
        if owner is not None and (owner.name in mentioned or name in _IMPLICIT or name[:2] == "__"):
            return False
        return name not in mentioned

    return _units(runner, program.sources, is_root, lambda _: True)


def second_round(runner: Runner, modules: Iterable[Module], done: Container[Name]) -> list[Unit]:
    """What earlier units did not get to. For a test file that includes its top level."""

    def is_left(function: Function) -> bool:
        return name_of(function) not in done and not function.is_closure

    return _units(runner, modules, is_left, is_test_file)


def last_round(runner: Runner, left: Collection[Name]) -> list[Unit]:
    """The functions that nothing has turned out to reach, or not all of."""
    modules = (runner.program.modules[path] for path in sorted({path for path, _ in left}))
    return _units(runner, modules, lambda each: name_of(each) in left, lambda _: False)


def _units(
    runner: Runner,
    modules: Iterable[Module],
    is_wanted: Callable[[Function], bool],
    has_top: Callable[[str], bool],
) -> list[Unit]:
    units = []
    for module in modules:
        path = module.path
        keys = [TOP_LEVEL] if has_top(path) else []
        keys += (k for k, each in module.functions.items() if k != TOP_LEVEL and is_wanted(each))
        if keys:
            units.append(runner.answer((path, *keys), partial(_unit, path, {*keys}), path))
    return [unit for unit in units if unit.entries]


def _unit(path: str, wanted: Container[str], program: Program) -> Unit:
    module = program.modules[path]
    plain = [
        each
        for key, each in module.functions.items()
        if key in wanted and key != TOP_LEVEL and not each.owner and each.name != "<lambda>"
    ]
    entries: list[Entry] = [("", ((path, TOP_LEVEL),))] if TOP_LEVEL in wanted else []
    for cls in module.classes.values():
        if methods := _methods(program, cls, wanted):
            entries.append((cls.key, tuple(map(name_of, _makers_first(program, cls, methods)))))
    entries += (("", (name_of(each),)) for each in _callers_first(plain))
    return Unit(path, tuple(entries), needs_of(program, module, entries))


def _methods(program: Program, cls: Class, wanted: Container[str]) -> list[Function]:
    """Its own, and then the inherited ones that run those, as a base class's `train` does."""
    own = [e for e in cls.methods.values() if e.key in wanted and not e.name.endswith("=")]
    if not own:
        return []
    own += _own_callers(cls, own)
    bases = [base for base in program.lineage(cls)[1:] if isinstance(base, Class)]
    # Running a large family's shared loop for each member would take minutes.
    is_crowded = any(len(program.subclasses(base)) > MAX_OVERRIDES for base in bases)
    overrides = tuple(each for each in own if each.name != "__init__")
    if is_crowded and not can_matter(program, overrides):
        return _callers_first(own)
    inherited = {
        name: each
        for base in reversed(bases)
        for name, each in base.methods.items()
        if name not in cls.methods
    }
    names, callers = {each.name for each in own if each.name != "__init__"}, []
    while more := [
        each for each in inherited.values() if each not in callers and each.outline.mentions & names
    ]:
        callers += more
        names |= {each.name for each in more}
    return _callers_first([*own, *(each for each in callers if each.name[:2] != "__")])


def _own_callers(cls: Class, methods: list[Function]) -> list[Function]:
    """Those that have run without getting to these. They still show what the arguments are."""
    helpers = (each for each in methods if each.name[:2] != "__" and each.name not in _IMPLICIT)
    names = {each.name for each in helpers if len(each.code.parameters) > 1}
    return [
        each
        for each in cls.methods.values()
        if each not in methods and each.name[:2] != "__" and not each.name.endswith("=")
        if len(each.outline.mentions) <= MAX_NAMES_IN_A_SHORT_CALLER
        if each.outline.mentions & names
    ]


def _callers_first(functions: list[Function]) -> list[Function]:
    """So that a helper is seen with its real arguments, and need not be run without them."""
    left, ordered = sorted(functions, key=lambda each: each.key), []
    while left:
        mentioned = {name for each in left for name in each.outline.mentions if name != each.name}
        names = {each.name for each in left}
        # Names make cycles, as when a helper of `step` calls the optimizer's `step`.
        roots = [each for each in left if each.name not in mentioned] or [
            max(left, key=lambda each: len(each.outline.mentions & names))
        ]
        ordered += roots
        left = [each for each in left if each not in roots]
    return ordered


def _makers_first(program: Program, cls: Class, methods: list[Function]) -> list[Function]:
    """So that `fit` finds what `setup` has stored, and need not be run again."""
    called = {name for each in methods for name in each.outline.mentions if name != each.name}
    roots = [each for each in methods if each.name not in called and each.name != "__init__"]
    if len(roots) < 2:
        return methods
    bases = (base for base in reversed(program.lineage(cls)) if isinstance(base, Class))
    members = {name: each for base in bases for name, each in base.methods.items()}
    uses = {each: _fields_used(members, each) for each in roots}
    stored = set[str]().union(*(stores for _, stores in uses.values()))
    roots.sort(key=lambda each: len(uses[each][0] & stored - uses[each][1]))
    return [*roots, *(each for each in methods if each not in uses)]


def _fields_used(members: Mapping[str, Function], method: Function) -> tuple[set[str], set[str]]:
    """The names that a method and its helpers in the class mention, and those that they assign."""
    mentions, stores, stack = {"__init__"}, set[str](), [method]
    while stack:
        outline = stack.pop().outline
        stack += (members[name] for name in members.keys() & (outline.mentions - mentions))
        mentions |= outline.mentions
        stores |= outline.stores
    return mentions, stores
