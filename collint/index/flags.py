"""Finds the flags that code raises on an object from outside its class, as a callback does."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from collint.frontend import nodes as n
from collint.frontend.names import access_path, walk
from collint.index.program import Service
from collint.index.symbols import Class, Function, Module


class Flags(Service):
    def raiser(self, cls: Class, name: str) -> Function | None:
        """A method of another class that sets `name` to True on something that it was given."""
        program = self._program
        family = {*program.lineage(cls), *program.subclasses(cls)}
        storers = (module.functions[key] for module, key in self._storers.get(name, ()))
        raisers = (each for each in storers if each.owner not in family and _raises(each, name))
        return next((each for each in raisers if program.can_meet(each.module, cls.module)), None)

    @cached_property
    def _storers(self) -> dict[str, list[tuple[Module, str]]]:
        found = defaultdict(list)
        for module in self._program.sources:
            for key, outline in module.tree.outlines.items():
                for name in outline.stores if outline.owner else ():
                    found[name].append((module, key))
        return found


def _raises(function: Function, name: str) -> bool:
    return any(
        isinstance(target, n.Attribute) and target.name == name and _is_given(target.value)
        for each in walk(function.code.body)
        if isinstance(each, n.Assign) and each.value == n.Const(True)
        for target in each.targets
    )


def _is_given(owner: n.Expression) -> bool:
    return access_path(owner) not in ("self", "")
