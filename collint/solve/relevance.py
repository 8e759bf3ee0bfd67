"""Tells which entry points can reach a collective, a wrapper or a rank. The others are not run.

This is rapid type analysis on names: a method counts once its class and its name have both been
mentioned by something that counts.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from collint.frontend.names import mentioned
from collint.frontend.nodes import TOP_LEVEL
from collint.index.layout import is_test_file
from collint.index.program import Program, Service
from collint.index.symbols import Class, External, Function, Module, Symbol, Variable
from collint.interpret.exports import Key
from collint.interpret.frame import SHARDING
from collint.solve.units import Unit

Needs = tuple[tuple[Key, ...] | None, ...]
"""For each entry point, None if it matters, or else the facts whose sharding would make it so."""

_WORDS = frozenset({"backward", "distributed", "generate", "DistributedSampler", "reveal_type"})
_OF_RANKS = re.compile("rank|distributed|multiprocessing|parallel|deepspeed|accelerate|reveal_type")
_IMPLICIT = frozenset({"forward"})


class _Edges(NamedTuple):
    is_seed: bool
    targets: tuple[Function | Class, ...]


class Relevance(Service):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        specs = program.specs
        self._words = _WORDS.union(
            specs.guesses, specs.distinctive, specs.listed["@named"], specs.listed["@encoders"]
        )
        self._words |= {name.rpartition(".")[2] for name in specs.listed["@switches"]}
        telling = (
            spec
            for spec in specs
            if spec.collective or spec.does in ("rank", "ddp", "fsdp", "instantiate") or spec.hook
        )
        self._libraries = {spec.name.partition(".")[0] for spec in telling} - {"torch", "*"}
        self._libraries |= {
            spec.name.partition(".")[0] for spec in specs if "length" in spec.facets
        } | {"collint_runtime"}

    def speaks_of_ranks(self, module: Module) -> bool:
        """A test file that does not is taken to be run by one process."""
        specs = self._program.specs
        words = {word for each in module.functions.values() for word in each.outline.mentions}
        imports = (f"{each.module}.{each.member}" for each in module.tree.imports)
        return any(
            word in specs.guesses or word in specs.listed["@named"] or _OF_RANKS.search(word)
            for word in (*words, *imports)
        )

    def edges(self, symbol: Function | Class) -> _Edges:
        program, module = self._program, symbol.module
        if program.spec_of(symbol):
            return _Edges(True, ())
        named: list[Symbol | None]
        if isinstance(symbol, Class):
            words = mentioned(tuple(symbol.code.fields.values()))
            named = list(program.lineage(symbol)[1:])
        else:
            hints = tuple(each.annotation for each in symbol.code.parameters)
            words, named = symbol.outline.mentions | mentioned(hints), []
        if not self._words.isdisjoint(words):
            return _Edges(True, ())
        named += self._resolve(module, words)
        is_seed = any(map(self._communicates, named))
        targets = () if is_seed else {each for each in named if isinstance(each, Function | Class)}
        return _Edges(is_seed, tuple(sorted(targets, key=repr)))

    def _resolve(self, module: Module, words: frozenset[str]) -> Iterator[Symbol | None]:
        program = self._program
        local = [
            each
            for each in module.tree.imports
            if each.name in words and each.name not in module.tree.bindings
        ]
        stack = [
            *(program.lookup(module, word) for word in words),
            *(program.imported(module, each) for each in local),
        ]
        seen = set()
        while stack:
            symbol = stack.pop()
            if symbol is None or symbol in seen:
                continue
            seen.add(symbol)
            if isinstance(symbol, Module):
                stack += (program.member(symbol, word) for word in words)
            elif isinstance(symbol, Variable):
                homes = (symbol.module, *program.registrants(symbol.module))
                stack += (each for home in homes[1:] for each in home.classes.values())
                stack += (
                    each
                    for home in homes[1:]
                    for each in home.functions.values()
                    if each.decorators
                )
                stack.append(symbol.module.functions.get(TOP_LEVEL))
            yield symbol

    def _communicates(self, symbol: Symbol | None) -> bool:
        if not isinstance(symbol, External):
            return False
        is_torch = symbol.name.startswith(
            ("torch.distributed", "torch.nn.parallel", "torch.multiprocessing")
        )
        return is_torch or symbol.name.partition(".")[0] in self._libraries


def needs_of(program: Program, unit: Unit) -> Needs:
    module = program.modules[unit.path]
    if is_test_file(unit.path) and not program.service(Relevance).speaks_of_ranks(module):
        return ((),) * len(unit.entries)
    classes = module.classes
    needs: list[tuple[Key, ...] | None] = []
    for owner, names in unit.entries:
        functions, cls = (
            [program.modules[path].functions[key] for path, key in names],
            classes.get(owner),
        )
        if can_matter(program, [*functions, *filter(None, [cls])]):
            needs.append(None)
        else:
            needs.append(_fields(program, cls, functions) if cls else ())
    return tuple(needs)


def _fields(program: Program, cls: Class, functions: list[Function]) -> tuple[Key, ...]:
    """A class also matters if other code wraps it, or gives it a wrapped model."""
    family = [each for each in program.lineage(cls) if isinstance(each, Class)]
    names = {SHARDING}.union(*(each.outline.mentions for each in functions))
    stored = {SHARDING}.union(*(m.outline.stores for c in family for m in c.methods.values()))
    return tuple((each.module.path, each.key, name) for each in family for name in names & stored)


def can_matter(program: Program, start: Iterable[Function | Class]) -> bool:
    if program.declared:
        return True
    relevance = program.service(Relevance)
    stack, names = list(start), set(_IMPLICIT)
    seen, waiting = set(stack), dict[str, list[Function]]()
    while stack:
        symbol = stack.pop()
        edges = relevance.edges(symbol)
        if edges.is_seed:
            return True
        found = list(edges.targets)
        if isinstance(symbol, Class):
            for name, method in symbol.methods.items():
                is_called = name in names or name[:2] == "__"
                (found if is_called else waiting.setdefault(name, [])).append(method)
        else:
            fresh = symbol.outline.mentions - names
            names |= fresh
            found += (method for name in fresh for method in waiting.pop(name, ()))
        stack += (each for each in dict.fromkeys(found) if each not in seen)
        seen.update(found)
    return False
