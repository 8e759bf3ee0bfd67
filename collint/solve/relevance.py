"""Tells which entry points reach a collective or a wrapper, or use a rank. No others are run.

This is rapid type analysis on names: a method counts once its class and its name have both been
mentioned by something that counts.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from itertools import count
from typing import NamedTuple

from collint.domain.budgets import MAX_CALLS_TO_MATTER, MAX_REGISTRANTS
from collint.frontend.names import mentioned
from collint.frontend.nodes import TOP_LEVEL
from collint.index.layout import is_test_file
from collint.index.program import Program, Service
from collint.index.symbols import Class, External, Function, Module, Symbol, Variable
from collint.interpret.exports import Key
from collint.interpret.frame import SHARDING
from collint.solve.units import Entry, Needs

_COMMUNICATING = frozenset({"backward", "generate", "reveal_type", "SyncBatchNorm"})
_OF_RANKS = re.compile(
    "(?<!lora_)(?<!low_)rank(?!_dropout|ing)|RANK|world_size|[Dd]istributed|is_main|is_master"
)
_STARTS_RANKS = frozenset({"init_process_group", "spawn", "start_processes", "get_rank"})
_TORCH = ("torch.distributed", "torch.nn.parallel", "torch.multiprocessing")
_ONLY_ASKING = ("rank", "size", "is_initialized", "init_group", "destroy_group", "thread")
_IMPLICIT = frozenset({"forward"})


class _Edges(NamedTuple):
    is_seed: bool
    targets: tuple[Function | Class, ...] = ()
    knows_ranks: bool = False


class Relevance(Service):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        specs = program.specs
        self._of_ranks = frozenset({*specs.guesses, *specs.distinctive})
        self._in_torch = frozenset(
            spec.member
            for spec in specs
            if spec.name.startswith(_TORCH)
            and (spec.collective or spec.object or spec.does not in ("", *_ONLY_ASKING))
        )
        telling = (
            spec
            for spec in specs
            if spec.collective or spec.does in ("rank", "ddp", "fsdp", "instantiate") or spec.hook
        )
        self._libraries = {spec.name.partition(".")[0] for spec in telling} - {"torch", "*"}
        self._libraries |= {
            spec.name.partition(".")[0] for spec in specs if "length" in spec.facets
        } | {"collint_runtime"}
        named = specs.listed["@named"].items()
        self._words = _COMMUNICATING.union(
            (name for name, spec in specs.distinctive.items() if not spec.attribute),
            (name for name, section in named if section.partition(".")[0] in self._libraries),
            specs.listed["@encoders"],
            specs.listed["@collective-names"],
            (name.rpartition(".")[2] for name in specs.listed["@switches"]),
        )

    def starts_ranks(self, module: Module) -> bool:
        """A test file that does not is taken to be run by one process."""
        signs = _STARTS_RANKS.union(self._program.specs.distinctive)
        return any(not signs.isdisjoint(f.outline.mentions) for f in module.functions.values())

    def names_a_rank(self, function: Function) -> bool:
        return not self._of_ranks.isdisjoint(function.outline.mentions)

    def edges(self, symbol: Function | Class) -> _Edges:
        program, module = self._program, symbol.module
        if program.spec_of(symbol) or symbol.name == "generate":
            return _Edges(True)
        named: list[Symbol | None]
        if isinstance(symbol, Class):
            words = mentioned(tuple(symbol.code.fields.values()))
            named = list(program.lineage(symbol)[1:])
        else:
            hints = tuple(each.annotation for each in symbol.code.parameters)
            words, named = symbol.outline.mentions | mentioned(hints), []
        if any(not isinstance(program.lookup(module, w), Function) for w in self._words & words):
            return _Edges(True)
        named += self._resolve(module, words)
        libraries = [e.name for e in named if isinstance(e, External) and not _only_loads(e)]
        in_torch = [name for name in libraries if name.startswith(_TORCH)]
        members = words.union(name.rpartition(".")[2] for name in in_torch)
        if any(name.partition(".")[0] in self._libraries for name in libraries) or (
            (in_torch or "distributed" in words) and not self._in_torch.isdisjoint(members)
        ):
            return _Edges(True)
        targets = {each for each in named if isinstance(each, Function | Class)}
        knows_ranks = not self._of_ranks.isdisjoint(words) or any(map(_OF_RANKS.search, words))
        return _Edges(False, tuple(sorted(targets, key=repr)), knows_ranks or bool(in_torch))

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
                homes = program.registrants(symbol.module)
                for home in homes if len(homes) <= MAX_REGISTRANTS else ():
                    stack += home.classes.values()
                    stack += (each for each in home.functions.values() if each.decorators)
                stack.append(symbol.module.functions.get(TOP_LEVEL))
            yield symbol


def _only_loads(symbol: External) -> bool:
    """A pretrained model or its tokenizer matters once something else wraps or generates."""
    return symbol.spec is not None and symbol.spec.object.startswith("transformers.PreTrained")


def needs_of(program: Program, module: Module, entries: Collection[Entry]) -> Needs:
    relevance, is_test = program.service(Relevance), is_test_file(module.path)
    if is_test and not relevance.starts_ranks(module):
        return ((),) * len(entries)
    classes = module.classes
    needs: list[tuple[Key, ...] | None] = []
    for owner, names in entries:
        functions, cls = (
            [program.modules[path].functions[key] for path, key in names],
            classes.get(owner),
        )
        if is_test and not any(map(relevance.names_a_rank, functions)):
            needs.append(())
        elif can_matter(program, [*functions, *filter(None, [cls])]):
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


def can_matter(program: Program, start: Collection[Function | Class]) -> bool:
    """Only a script is run for the sake of something far away. That is an entry point itself."""
    if program.declared:
        return True
    relevance, homes = program.service(Relevance), {each.module for each in start}
    is_script = any(each.key == TOP_LEVEL for each in start)
    level, names = list(start), set(_IMPLICIT)
    seen, waiting = set(level), dict[str, list[Function]]()
    for _ in count() if is_script else range(MAX_CALLS_TO_MATTER + 1):
        called: list[Function | Class] = []
        for symbol in level:
            edges = relevance.edges(symbol)
            # Every logger asks for the rank. That matters only to the code which keeps or uses it.
            if edges.is_seed or (edges.knows_ranks and symbol.module in homes):
                return True
            called += edges.targets
            if isinstance(symbol, Class):
                for name, method in symbol.methods.items():
                    if name not in names and name[:2] != "__":
                        waiting.setdefault(name, []).append(method)
                    elif method not in seen:
                        seen.add(method)
                        level.append(method)
            else:
                fresh = symbol.outline.mentions - names
                names |= fresh
                called += (method for name in sorted(fresh) for method in waiting.pop(name, ()))
        level = [each for each in dict.fromkeys(called) if each not in seen]
        seen.update(level)
        if not level:
            break
    return False
