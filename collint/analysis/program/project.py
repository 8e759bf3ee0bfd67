"""Finds what imports and top-level names refer to, without running anything."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from posixpath import dirname, join
from typing import NamedTuple

from collint.analysis.layout import is_test_file
from collint.analysis.program.models import Library
from collint.analysis.program.symbols import Class, External, Function, Module, Object
from collint.frontend import ir

_EMPTY = ir.Module((), (), {}, (), frozenset(), frozenset(), (), ())


class Variable(NamedTuple):
    """A top-level name that is assigned, so that only interpretation can tell its value."""

    module: Module
    name: str


Symbol = Module | Function | Class | External | Variable


def _ancestors(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = dirname(folder)
    yield ""


class Project:
    def __init__(self, trees: Mapping[str, ir.Module], library: Library) -> None:
        self.library = library
        self._packages = {dirname(path) for path in trees if path.endswith("__init__.py")}
        self.modules = {path: self._module(path, trees[path]) for path in sorted(trees)}
        self.sources = [module for module in self.modules.values() if not is_test_file(module.path)]
        self.definers: dict[str, list[Class]] = {}
        """The classes that define each method name."""
        self.has_declared_fields = False
        self._folders = {folder for path in trees for folder in _ancestors(dirname(path))}
        self._namespaces: dict[str, Module] = {}
        self._externals: dict[str, External] = {}
        self._objects: dict[str, Object] = {}
        self._top_level: dict[tuple[str, str], Module | None] = {}
        self._roots = sorted(
            folder
            for folder in self._folders
            if folder not in self._packages and not is_test_file(f"{folder}/")
        )

    def _module(self, path: str, tree: ir.Module) -> Module:
        is_package = path.rpartition("/")[2] == "__init__.py"
        stem = dirname(path) if is_package else path.removesuffix(".py")
        outermost = [folder for folder in _ancestors(dirname(path)) if folder in self._packages]
        root = dirname(outermost[-1] if outermost else path)
        name = stem.removeprefix(root).strip("/").replace("/", ".")
        return Module(path, name, dirname(path) if is_package else None, tree)

    def external(self, name: str) -> External:
        found = self._externals.get(name)
        if found is None:
            canonical = self.library.canonical(name)
            found = self._externals[name] = External(canonical, self.library.find(canonical))
        return found

    def object(self, name: str) -> Object:
        found = self._objects.get(name)
        if found is None:
            found = self._objects[name] = Object(name)
        return found

    def _at(self, stem: str, *, namespace: bool = True) -> Module | None:
        found = self.modules.get(join(stem, "__init__.py")) or self.modules.get(f"{stem}.py")
        if found is None and namespace and stem in self._folders:
            if stem not in self._namespaces:
                self._namespaces[stem] = Module(stem, stem.replace("/", "."), stem, _EMPTY)
            return self._namespaces[stem]
        return found

    def top_level(self, name: str, folder: str = "") -> Module | None:
        """The project module that `import name` finds from a file in `folder`.

        A script imports its siblings, and `sys.path` often holds one of its ancestors. A file
        inside a package does not shadow a library of the same name.
        """
        key = (name, folder)
        if key not in self._top_level:
            self._top_level[key] = next(filter(None, self._candidates(name, folder)), None)
        return self._top_level[key]

    def _candidates(self, name: str, folder: str) -> Iterator[Module | None]:
        if name in sys.stdlib_module_names:
            return
        is_library = name in self.library.roots
        near = list(_ancestors(folder))
        for base in near:
            if base not in self._packages and (base in (folder, "") or not is_library):
                yield self._at(join(base, name), namespace=False)
        sources = [root for root in self._roots if root.rpartition("/")[2] == "src"]
        for base in sources if is_library else self._roots:
            if join(base, name) in self._packages:
                yield self._at(join(base, name))
        if not is_library:
            yield from (self._at(join(base, name)) for base in (*near, *sources))

    def imported(self, importer: Module, level: int, dotted: str, member: str | None) -> Symbol:
        """What one import statement binds."""
        parts = dotted.split(".") if dotted else []
        folder = dirname(importer.path)
        found: Symbol | None
        if level:
            for _ in range(level - 1):
                folder = dirname(folder)
            found = self._at(folder)
        else:
            first = parts.pop(0)
            found = self.top_level(first, folder) or self.external(first)
        for part in parts:
            inner = self._submodule(found, part) if isinstance(found, Module) else None
            found = inner or (found and self.member(found, part))
        if found is not None and member is not None:
            found = self.member(found, member)
        if found is None or (self._is_test(found) and _home(found) is not importer):
            return self.external(".".join(filter(None, ("." * level + dotted, member))))
        return found

    def _is_test(self, symbol: Symbol) -> bool:
        home = _home(symbol)
        return home is not None and is_test_file(home.path)

    def _submodule(self, module: Module, name: str) -> Module | None:
        return None if module.folder is None else self._at(join(module.folder, name))

    def member(self, owner: Symbol, name: str) -> Symbol | None:
        if isinstance(owner, External):
            return self.external(f"{owner.name}.{name}")
        if isinstance(owner, Module):
            return self.lookup(owner, name) or self._submodule(owner, name)
        if isinstance(owner, Class):
            if name in owner.code.methods:
                return owner.module.functions[owner.code.methods[name]]
            qualname = f"{owner.code.qualname}.{name}"
            return next((c for c in owner.module.classes if c.code.qualname == qualname), None)
        return None

    def lookup(self, module: Module, name: str) -> Symbol | None:
        """What a top-level name of a module is, or None if it does not bind it."""
        if name not in module.resolved:
            module.resolved[name] = None  # An import cycle ends here.
            module.resolved[name] = self._lookup(module, name)
        found: Symbol | None = module.resolved[name]
        return found

    def _lookup(self, module: Module, name: str) -> Symbol | None:
        binding = module.tree.bindings.get(name)
        if binding is None:
            return self._starred(module, name)
        if binding[0] == ir.BOUND_BY_IMPORT:
            return self.imported(module, *binding[1:])
        if binding[0] == ir.BOUND_BY_DEF:
            function: Function = module.functions[binding[1]]
            return function
        if binding[0] == ir.BOUND_BY_CLASS:
            cls: Class = module.classes[binding[1]]
            return cls
        return Variable(module, name)

    def _starred(self, module: Module, name: str) -> Symbol | None:
        for level, dotted in reversed(module.tree.star_imports):
            source = self.imported(module, level, dotted, None)
            if isinstance(source, Module) and (found := self.lookup(source, name)):
                return found
            if isinstance(source, External):
                external = self.external(f"{source.name}.{name}")
                if external.model:
                    return external
        return None

    def static(self, module: Module, node: ir.Node) -> Symbol | None:
        """Resolve a dotted name, as in a base class, an annotation or a decorator."""
        if node[0] == ir.NAME:
            return self.lookup(module, node[1]) or self._local(module, node[1])
        if node[0] == ir.ATTR:
            owner = self.static(module, node[1])
            return owner and self.member(owner, node[2])
        return None

    def _local(self, module: Module, name: str) -> Symbol:
        found = next((cls for cls in module.classes if cls.code.name == name), None)
        return found or self.external(f"builtins.{name}")

    def lineage(self, cls: Class) -> tuple[Class | External, ...]:
        """The class and its bases, in the order in which members are looked up."""
        if cls.lineage is None:
            cls.lineage = (cls,)
            order: list[Class | External] = [cls]
            for node in cls.code.bases:
                base = self.static(cls.module, node[1] if node[0] == ir.INDEX else node)
                if isinstance(base, Class) and base is not cls:
                    order += self.lineage(base)
                    if base.module is cls.module or not is_test_file(cls.module.path):
                        base.subclasses.append(cls)
                elif isinstance(base, External):
                    order.append(base)
            last_mentions = reversed(dict.fromkeys(reversed(order[1:])))
            cls.lineage = (cls, *(base for base in last_mentions if base is not cls))
        return cls.lineage


def _home(symbol: Symbol) -> Module | None:
    if isinstance(symbol, External):
        return None
    return symbol if isinstance(symbol, Module) else symbol.module
