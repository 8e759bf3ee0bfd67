"""Finds the flags that code raises on an object from outside its class, as a callback does."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from collint.index.program import Service
from collint.index.symbols import Class, Function


class Flags(Service):
    def raiser(self, cls: Class, name: str) -> Function | None:
        """A method of another class that sets `name` to True on something that it was given."""
        program = self._program
        for each in self._raisers.get(name, ()):
            is_own = each.owner in (*program.lineage(cls), *program.subclasses(cls))
            if not is_own and program.can_meet(each.module, cls.module):
                return each
        return None

    @cached_property
    def _raisers(self) -> dict[str, list[Function]]:
        found = defaultdict(list)
        for module in self._program.sources:
            for key, outline in module.tree.outlines.items():
                for name in outline.flags if outline.owner else ():
                    found[name].append(module.functions[key])
        return found
