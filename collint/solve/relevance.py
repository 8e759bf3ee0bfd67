"""Tells which entry points can reach a collective, a wrapper or a rank. The others are not run.

This is rapid type analysis on names: a method counts once its class and its name have both been
mentioned by something that counts.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from collint.frontend.names import mentioned
from collint.frontend.nodes import TOP_LEVEL
from collint.index.program import Program
from collint.index.symbols import Class, External, Function, Module, Symbol, Variable

_WORDS = frozenset({"backward", "distributed", "generate", "DistributedSampler", "reveal_type"})
_IMPLICIT = frozenset({"forward"})


class _Edges(NamedTuple):
    is_seed: bool
    targets: tuple[Function | Class, ...]


class Relevance:
    def __init__(self, program: Program) -> None:
        self._program = program
        specs = program.specs
        self._words = _WORDS.union(specs.guesses, specs.distinctive, specs.listed["@named"])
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
        self._edges = cache(self._find_edges)

    def matters(self, start: Iterable[Function | Class]) -> bool:
        if self._program.declared:
            return True
        stack, names = list(start), set(_IMPLICIT)
        seen, waiting = set(stack), dict[str, list[Function]]()
        while stack:
            symbol = stack.pop()
            edges = self._edges(symbol)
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

    def _find_edges(self, symbol: Function | Class) -> _Edges:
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
        named += self._resolve(module, words)
        is_seed = not self._words.isdisjoint(words) or any(map(self._communicates, named))
        return _Edges(is_seed, tuple(each for each in named if isinstance(each, Function | Class)))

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
                    if each.outline.decorators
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


@lru_cache(maxsize=1)
def relevance_of(program: Program) -> Relevance:
    return Relevance(program)
