"""The whole project as the interpreter sees it. Every answer depends on its files alone.

A unit's calls of its methods are recorded, so they take and give only symbols and plain data.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TypeVar, cast

from collint.frontend import nodes
from collint.index.declarations import attach
from collint.index.imports import Imports, home_of
from collint.index.launch import Launches
from collint.index.layout import is_test_file
from collint.index.settings import Settings
from collint.index.spec_format import Spec
from collint.index.specs import Specs
from collint.index.symbols import Class, External, Function, Module, Variable

_PLAIN = ("abc", "builtins", "typing")


class Service:
    """More questions about the program. One instance serves all units, and is recorded likewise."""

    def __init__(self, program: Program) -> None:
        self._program = program


S = TypeVar("S", bound=Service)


class Program(Imports):
    def __init__(self, trees: Mapping[str, nodes.Module], settings: Settings) -> None:
        super().__init__(trees, Specs(settings.models, settings.runtime_module))
        self.is_strict = settings.is_strict
        self.launches = Launches(settings.launch_files)
        self.declared, self.unmatched = attach(self, settings)
        self.sources = [each for each in self.modules.values() if not is_test_file(each.path)]
        self._lineages: dict[Class, tuple[Class | External, ...]] = {}
        self._specs: dict[Function | Class, Spec | None] = {}
        self._libraries: dict[Module, frozenset[str]] = {}
        self._neighbours: dict[Module, list[Module]] = {}
        self._services: dict[type, Service] = {}

    def service(self, kind: type[S]) -> S:
        if kind not in self._services:
            self._services[kind] = kind(self)
        return cast("S", self._services[kind])

    def lineage(self, cls: Class) -> tuple[Class | External, ...]:
        """The class and its bases, in the order in which members are looked up."""
        if cls not in self._lineages:
            self._lineages[cls] = (cls,)
            order: list[Class | External] = []
            for node in cls.code.bases:
                named = node.value if isinstance(node, nodes.Subscript) else node
                base = self.static(cls.module, named)
                if isinstance(base, Class):
                    order += self.lineage(base)
                else:
                    order.append(base if isinstance(base, External) else self.external("?"))
            last_mentions = reversed(dict.fromkeys(reversed(order)))
            self._lineages[cls] = (cls, *(base for base in last_mentions if base is not cls))
        return self._lineages[cls]

    def method(self, cls: Class, name: str) -> Function | None:
        bases = (base for base in self.lineage(cls) if isinstance(base, Class))
        return next((base.methods[name] for base in bases if name in base.methods), None)

    def sections(self, cls: Class) -> Iterator[str]:
        """The sections of the specs that describe instances of a class."""
        for base in self.lineage(cls):
            if isinstance(base, External):
                yield base.section
            elif (spec := self.spec_of(base)) and spec.object:
                yield spec.object

    def member_of_heirs(self, cls: Class, name: str) -> Spec | None:
        """What a mixin gets from the library's class that it is mixed with."""
        heirs = self.subclasses(cls) if name in self.specs.member_names else ()
        specs = (self.specs.member(each, name) for heir in heirs for each in self.sections(heir))
        return next(filter(None, specs), None)

    def is_module(self, cls: Class) -> bool:
        """Whether calling an instance runs its `forward`."""
        is_known = any(self.specs.is_a(each, "torch.nn.Module") for each in self.sections(cls))
        return is_known or self.method(cls, "forward") is not None

    def has_unknown_base(self, cls: Class) -> bool:
        """Whether instances may have methods that neither the project nor a spec describes."""
        bases = (base for base in self.lineage(cls) if isinstance(base, External))
        return any(
            base.name.partition(".")[0] not in _PLAIN and base.name != "torch.nn.Module"
            for base in bases
        )

    def overrides_library(self, cls: Class, name: str) -> bool:
        """Whether a method of this name may as well be a library's."""
        return name in self.specs.member_names or any(
            self.specs.member(each, name) for each in self.sections(cls)
        )

    def is_reassigned(self, cls: Class, name: str) -> bool:
        """Whether a field is set by anything other than the constructors of its class."""
        family = [
            *(base for base in self.lineage(cls) if isinstance(base, Class)),
            *self.subclasses(cls),
        ]
        methods = (method for each in family for method in each.methods.values())
        return any(name in m.outline.stores and m.name != "__init__" for m in methods)

    def spec_of(self, symbol: Function | Class) -> Spec | None:
        """A declaration, or the spec of a library whose own source is being checked."""
        if symbol not in self._specs:
            found = self.declared.get(symbol)
            if found is None and "." not in symbol.key:
                name = self.specs.canonical(f"{symbol.module.name}.{symbol.key}")
                found = self.specs.find(name)
                if found is not None and not self._is_published_as(symbol, found):
                    found = None
            self._specs[symbol] = found
        return self._specs[symbol]

    def _is_published_as(self, symbol: Function | Class, spec: Spec) -> bool:
        owner = spec.name.rpartition(".")[0]
        spellings = [owner, *(name for name, to in self.specs.aliases.items() if to == owner)]
        return any(
            self.dotted(f"{each}.{symbol.key}", symbol.module) is symbol for each in spellings
        )

    def libraries(self, module: Module) -> frozenset[str]:
        """The top-level packages that a module imports, and its own."""
        if module not in self._libraries:
            names = [module.name, *(each.module for each in module.tree.imports if not each.level)]
            roots = (self.specs.canonical(name).partition(".")[0] for name in names)
            self._libraries[module] = frozenset(roots)
        return self._libraries[module]

    def may_seed(self, module: Module) -> bool:
        """Whether code that can run together with a module mentions seeds."""
        return any(self.can_meet(each, module) for each in self._seeders)

    @cached_property
    def _seeders(self) -> list[Module]:
        def mentions_seeds(module: Module) -> bool:
            outlines = module.tree.outlines.values()
            return any(
                "seed" in name and name != "manual_seed"
                for each in outlines
                for name in each.mentions
            )

        return list(filter(mentions_seeds, self.sources))

    def subclasses(self, cls: Class) -> list[Class]:
        return self._subclasses.get(cls, [])

    @cached_property
    def _subclasses(self) -> dict[Class, list[Class]]:
        found = defaultdict(list)
        for module in self.sources:
            for cls in module.classes.values():
                for base in self.lineage(cls)[1:]:
                    if isinstance(base, Class):
                        found[base].append(cls)
        return found

    def definers(self, name: str, user: Module) -> list[Class]:
        """The classes that define a method of this name, and whose code can meet `user`'s."""
        return [cls for cls in self._definers.get(name, ()) if self.can_meet(cls.module, user)]

    @cached_property
    def _definers(self) -> dict[str, list[Class]]:
        found = defaultdict(list)
        for module in self.sources:
            for cls in module.classes.values():
                for name in cls.code.members:
                    found[name].append(cls)
        return found

    def registrants(self, module: Module) -> list[Module]:
        """The modules that may add to a registry in `module` when they are imported."""
        return self._registrants.get(module, [])

    @cached_property
    def _registrants(self) -> dict[Module, list[Module]]:
        found = defaultdict(list)
        for module in self.sources:
            symbols = (self.lookup(module, name) for name in module.tree.registers)
            homes = {
                home_of(each) for each in symbols if isinstance(each, Variable | Function | Class)
            }
            for home in homes - {module, None}:
                assert home is not None
                found[home].append(module)
        return found

    def neighbours(self, module: Module) -> list[Module]:
        """The project's modules that a module imports."""
        if module in self._neighbours:
            return self._neighbours[module]
        found = []
        for statement in filter(self.may_be_local, module.tree.imports):
            source = self.source_of(module, statement)
            if isinstance(source, Module):
                inner = statement.member and self.member(source, statement.member)
                found.append(inner if isinstance(inner, Module) else source)
        self._neighbours[module] = [
            each for each in dict.fromkeys(found) if each.path in self.modules
        ]
        return self._neighbours[module]

    def can_meet(self, a: Module, b: Module) -> bool:
        """Whether imports or a package tie two modules together, so that they can be in one run."""
        return a is b or self._components.get(a, a) is self._components.get(b, b)

    @cached_property
    def _components(self) -> dict[Module, Module]:
        leaders = {module: module for module in self.modules.values()}

        def leader(module: Module) -> Module:
            while leaders[module] is not module:
                leaders[module] = leaders[leaders[module]]
                module = leaders[module]
            return module

        packages: dict[str, Module] = {}
        for module in self.sources:
            depth = module.name.count(".") + (module.folder is not None)
            package = module.path.rsplit("/", depth)[0] if depth else module.path
            for other in (*self.neighbours(module), packages.setdefault(package, module)):
                leaders[leader(other)] = leader(module)
        return {module: leader(module) for module in leaders}
