"""Modules and classes that are picked by name, which the configuration may give in part."""

from __future__ import annotations

import re

from collint.domain.budgets import MAX_OVERRIDES
from collint.domain.constants import closed
from collint.domain.join import join_all
from collint.domain.patterns import ANY_WORD, pattern_of
from collint.domain.values import Value
from collint.frontend.nodes import Import
from collint.index.program import Service
from collint.index.symbols import Class, Module, Symbol
from collint.interpret import names
from collint.interpret.calls import Call
from collint.interpret.unknown_calls import call_unknown
from collint.libraries.registry import handler


class Choices(Service):
    """What a configuration can pick from. Of many, none is followed."""

    def classes_of(self, module: Module) -> list[Class]:
        """Its own or, for a package that has none, those that it gathers from its modules."""
        found = list(module.classes.values())
        for statement in module.tree.imports if module.folder and not found else ():
            if statement.name == "*":
                source = self._program.source_of(module, statement)
                found += source.classes.values() if isinstance(source, Module) else ()
            elif isinstance(cls := self._program.lookup(module, statement.name), Class):
                found.append(cls)
        return found if len(found) <= MAX_OVERRIDES else []

    def modules_of(self, package: Module, pattern: str) -> list[Module]:
        """Those under a package whose dotted names fit."""
        path = re.escape(f"{package.folder}/{pattern.replace('.', '/')}")
        fitting = re.compile(path.replace(re.escape(ANY_WORD), r"(?!_)\w+") + r"(/__init__)?\.py")
        found = [each for each in self._program.sources if fitting.fullmatch(each.path)]
        return found if len(found) <= MAX_OVERRIDES else []


@handler
def do_import_module(call: Call) -> Value:
    found = (names.of_symbol(call.frame, each, call.site) for each in _imported(call) if each)
    return join_all(found) or call_unknown(call, None)


def _imported(call: Call) -> list[Symbol | None]:
    name = call.get("name")
    if name is None or name.refs:
        return []
    if spelt := closed(name.literals):
        return [_module_named(call, str(each)) for each in spelt]
    pattern = pattern_of(name)
    known, dot, _ = pattern.partition(ANY_WORD)[0].rpartition(".")
    package = _module_named(call, known if known.strip(".") else known + dot) if dot else None
    if not isinstance(package, Module) or package.folder is None or _gives_the_root(call):
        return []
    choices = call.frame.machine.program.service(Choices)
    return [*choices.modules_of(package, pattern.removeprefix(known + dot))]


def _gives_the_root(call: Call) -> bool:
    return call.name == "__import__" and call.get("fromlist") is None


def _module_named(call: Call, name: str) -> Symbol | None:
    program, home = call.frame.machine.program, call.frame.module
    if _gives_the_root(call):
        name = name.partition(".")[0]
    if name[:1] != ".":
        return program.dotted(name, home)
    rest, package = name.lstrip("."), call.constant("package")
    level = len(name) - len(rest)
    if isinstance(package, str):
        return program.dotted(f"{package.rsplit('.', level - 1)[0]}.{rest}".rstrip("."), home)
    return program.source_of(home, Import("", level, rest, None))
