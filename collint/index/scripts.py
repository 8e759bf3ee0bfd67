"""Tells how many of a project's scripts use a function or class from another file."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from collint.frontend.nodes import TOP_LEVEL
from collint.index.program import Service
from collint.index.symbols import Class, Function, Module, Symbol


class Scripts(Service):
    def is_script(self, module: Module) -> bool:
        """It tests `__name__`, or else lies in no package and is imported by nothing."""
        top = module.functions.get(TOP_LEVEL)
        if top is not None and "__name__" in top.outline.mentions:
            return True
        return "." not in module.name and module.folder is None and module not in self._imported

    def is_job(self, module: Module) -> bool:
        """A script that nothing imports, so that no other script runs any of it."""
        return self.is_script(module) and module not in self._imported

    def count_users(self, symbol: Function | Class) -> int:
        return self._users[symbol]

    @cached_property
    def _imported(self) -> set[Module]:
        program = self._program
        return {each for module in program.sources for each in program.neighbours(module)}

    @cached_property
    def _users(self) -> Counter[Symbol | None]:
        scripts = filter(self.is_script, self._program.sources)
        return Counter(symbol for script in scripts for symbol in self._used_by(script))

    def _used_by(self, script: Module) -> set[Symbol | None]:
        program = self._program
        words = set[str]().union(*(each.mentions for each in script.tree.outlines.values()))
        stack: list[Symbol | None] = [
            program.imported(script, each) for each in script.tree.imports
        ]
        used: set[Symbol | None] = set()
        while stack:
            symbol = stack.pop()
            if isinstance(symbol, Module) and symbol not in used:
                stack += (program.member(symbol, word) for word in words)
            used.add(symbol)
        return used
