"""Tells which files are scripts, and which of them use which others."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from collint.frontend.nodes import TOP_LEVEL
from collint.index.layout import top_folder
from collint.index.program import Program, Service
from collint.index.symbols import Class, Function, Module, Symbol


class Scripts(Service):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._reaches: dict[Module, set[Module]] = {}

    def is_script(self, module: Module) -> bool:
        """It tests `__name__`, or else lies in no package and is imported by nothing."""
        top = module.functions.get(TOP_LEVEL)
        if top is not None and "__name__" in top.outline.mentions:
            return True
        return "." not in module.name and module.folder is None and module not in self._imported

    def is_job(self, module: Module) -> bool:
        """A script that nothing imports, so that no other script runs any of it."""
        return self.is_script(module) and module not in self._imported

    def are_tied(self, a: Module, b: Module) -> bool:
        """Whether one imports the other, directly or not."""
        return b in self._reach(a) or a in self._reach(b)

    def are_close(self, a: Module, b: Module) -> bool:
        """Whether they are tied, or lie in one package or folder of scripts."""
        return top_folder(a.path) == top_folder(b.path) or self.are_tied(a, b)

    def _reach(self, start: Module) -> set[Module]:
        if start not in self._reaches:
            found, stack = {start}, [start]
            while stack:
                fresh = set(self._program.neighbours(stack.pop())) - found
                found |= fresh
                stack += fresh
            self._reaches[start] = found
        return self._reaches[start]

    def count_users(self, symbol: Function | Class) -> int:
        """The files that import it, or its module."""
        return self._users[symbol] + self._users[symbol.module]

    def is_left_over(self, cls: Class) -> bool:
        """Whether the project picks other things out of its file, and never names this class."""
        program, home = self._program, cls.module
        if home not in self._imported or self.count_users(cls) or cls.code.decorators:
            return False
        for module in program.sources:
            if any(program.source_of(module, each) is home for each in module.star_imports):
                return False
        outlines = (each for module in program.sources for each in module.tree.outlines.values())
        return not any(cls.name in each.mentions and each.owner != cls.key for each in outlines)

    @cached_property
    def _imported(self) -> set[Module]:
        program = self._program
        return {each for module in program.sources for each in program.neighbours(module)}

    @cached_property
    def _users(self) -> Counter[Symbol | None]:
        program = self._program
        return Counter(
            symbol
            for module in program.sources
            for symbol in {
                program.imported(module, each)
                for each in filter(program.may_be_local, module.tree.imports)
            }
        )
