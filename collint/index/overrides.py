"""Finds the overrides that can matter where an object's exact class is not known."""

from __future__ import annotations

from collint.domain.budgets import MAX_CALLS_IN_AN_OVERRIDE, MAX_OVERRIDES
from collint.index.program import Program, Service
from collint.index.symbols import Class, Function


class Overrides(Service):
    """Class hierarchy analysis, cut down to what communicates: a family can have hundreds."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        specs = program.specs
        distinctive = (name for name, spec in specs.distinctive.items() if spec.collective)
        self._collectives = frozenset({*specs.listed["@collective-names"], *distinctive})

    def communicating(self, cls: Class, name: str) -> list[Class]:
        """The subclasses whose own method of this name leads straight to a collective."""
        heirs = (each for each in self._program.subclasses(cls) if name in each.methods)
        found = [each for each in heirs if self._communicates(each, each.methods[name])]
        return found if len(found) <= MAX_OVERRIDES else []

    def all_communicate(self, classes: tuple[Class, ...], name: str) -> bool:
        return all(self._communicates(each, each.methods[name]) for each in classes)

    def _communicates(self, cls: Class, method: Function) -> bool:
        program, level = self._program, {method}
        for _ in range(MAX_CALLS_IN_AN_OVERRIDE + 1):
            if any(not self._collectives.isdisjoint(each.outline.mentions) for each in level):
                return True
            named = (
                program.lookup(each.module, name) or program.method(cls, name)
                for each in level
                for name in each.outline.mentions
            )
            level = {each for each in named if isinstance(each, Function)}
        return False
