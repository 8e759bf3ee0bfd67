"""Finds what imports and top-level names refer to, without running anything."""

from __future__ import annotations

import builtins
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from posixpath import basename, dirname, join

from collint.frontend import nodes
from collint.index.layout import is_test_file
from collint.index.specs import Specs
from collint.index.symbols import Class, External, Function, Log, Module, Symbol, Variable

_NO_CODE = nodes.Module({}, {}, {}, {}, frozenset(), (), frozenset(), frozenset(), False)


def ancestors(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = dirname(folder)
    yield ""


class Imports:
    def __init__(self, trees: Mapping[str, nodes.Module], specs: Specs) -> None:
        self.specs, self.log = specs, Log()
        self._packages = {dirname(path) for path in trees if basename(path) == "__init__.py"}
        self.modules = {path: self._module(path, trees[path]) for path in sorted(trees)}
        self._by_stem = {path.removesuffix(".py"): each for path, each in self.modules.items()}
        self._by_stem |= {m.folder: m for m in self.modules.values() if m.folder is not None}
        self._folders = {folder for path in trees for folder in ancestors(dirname(path))}
        self._bases: dict[str, list[str]] = defaultdict(list)
        """The folders that hold a module or package of each name."""
        for stem in sorted({*self._folders, *(path.removesuffix(".py") for path in trees)}):
            if stem and not is_test_file(f"{dirname(stem)}/"):
                self._bases[basename(stem)].append(dirname(stem))
        self._namespaces: dict[str, Module] = {}
        self._externals: dict[str, External] = {}
        self._found: dict[tuple[str, str, bool], list[Module]] = {}
        self._sources: dict[tuple[object, ...], Symbol | None] = {}
        self._submodules: dict[tuple[Module, str], Module | None] = {}
        self._names: dict[tuple[Module, str], Symbol | None] = {}

    def _module(self, path: str, tree: nodes.Module) -> Module:
        is_package = basename(path) == "__init__.py"
        stem = dirname(path) if is_package else path.removesuffix(".py")
        packages = [folder for folder in ancestors(dirname(path)) if folder in self._packages]
        root = dirname(packages[-1] if packages else path)
        name = stem.removeprefix(root).strip("/").replace("/", ".")
        return Module(path, name, dirname(path) if is_package else None, tree, self.log)

    def external(self, name: str) -> External:
        found = self._externals.get(name)
        if found is None:
            canonical = self.specs.canonical(name)
            found = self._externals.get(canonical) or External(
                canonical, self.specs.find(canonical)
            )
            self._externals[name] = self._externals[canonical] = found
        return found

    def _at(self, stem: str, *, namespace: bool = True) -> Module | None:
        found = self._by_stem.get(stem)
        if found is None and namespace and stem in self._folders:
            if stem not in self._namespaces:
                self._namespaces[stem] = Module(
                    stem, stem.replace("/", "."), stem, _NO_CODE, self.log
                )
            return self._namespaces[stem]
        return found

    def module_at(self, path: str) -> Module:
        """The module or namespace package that has this path. Raises `KeyError`."""
        found = self.modules.get(path) or self._at(path)
        if found is None or found.path != path:
            raise KeyError(path)
        return found

    def _submodule(self, module: Module, name: str) -> Module | None:
        if module.folder is None:
            return None
        if (module, name) not in self._submodules:
            folders, own = [module.folder], basename(module.folder)
            if module.tree is _NO_CODE:  # A namespace package goes on in other source folders.
                folders += (join(b, own) for b in self._bases.get(own, ()) if basename(b) == "src")
            found = (self._at(join(each, name)) for each in folders)
            self._submodules[module, name] = next(filter(None, found), None)
        return self._submodules[module, name]

    def _candidates(self, name: str, folder: str, anywhere: bool) -> Iterator[Module | None]:
        """What `import name` can find from a file in `folder`, the likeliest first.

        A script imports its siblings, and `sys.path` often holds one of its ancestors. A file
        inside a package does not shadow a library of the same name.
        """
        is_library = name in self.specs.roots
        near = list(ancestors(folder))
        for base in near:
            if base not in self._packages and (base in (folder, "") or not is_library):
                yield self._at(join(base, name), namespace=False)
        far = sorted(
            (base for base in self._bases[name] if base not in self._packages),
            key=lambda base: near.index(next(a for a in ancestors(base) if a in near)),
        )
        sources = [base for base in far if basename(base) == "src"]
        for base in sources if is_library else far:
            if join(base, name) in self._packages:
                yield self._at(join(base, name))
        if not is_library:
            yield from (self._at(join(base, name)) for base in (*near, *sources))
            yield from (self._at(join(base, name)) for base in far if anywhere)

    def absolute(self, dotted: str, importer: Module | None = None) -> tuple[Module | None, int]:
        """The project's module for as much of a dotted name as can be found, and how many parts."""
        first, *rest = dotted.split(".")
        best: tuple[Module | None, int] = (None, 0)
        if first in sys.stdlib_module_names or first not in self._bases:
            return best
        folder = importer.path.rpartition("/")[0] if importer else ""
        key = (first, folder, importer is None or importer.tree.extends_path)
        if key not in self._found:
            self._found[key] = [*dict.fromkeys(filter(None, self._candidates(*key)))]
        for found in self._found[key]:
            length = 1
            while length <= len(rest) and (inner := self._submodule(found, rest[length - 1])):
                found, length = inner, length + 1
            if length > best[1] and (found.tree is not _NO_CODE or length > len(rest)):
                best = (found, length)
            if length > len(rest):
                break
        return best

    def dotted(self, name: str, importer: Module | None = None) -> Symbol | None:
        """What a full import path names, in the project or else in a library."""
        module, length = self.absolute(name, importer)
        found: Symbol | None = module or self.external(name)
        for part in name.split(".")[length:] if module else ():
            found = found and self.member(found, part)
        return found

    def may_be_local(self, statement: nodes.Import) -> bool:
        """Whether the project has anything that an import statement could name."""
        return bool(statement.level) or statement.module.partition(".")[0] in self._bases

    def source_of(self, importer: Module, statement: nodes.Import) -> Symbol | None:
        """The module that an import statement reads. That of a library is the same for all."""
        key: tuple[object, ...] = statement[1:]
        if self.may_be_local(statement):
            key += (importer.path.rpartition("/")[0], importer.tree.extends_path)
        if key not in self._sources:
            self._sources[key] = self._source_of(importer, statement)
        return self._sources[key]

    def _source_of(self, importer: Module, statement: nodes.Import) -> Symbol | None:
        if not statement.level:
            if statement.member:
                inner, length = self.absolute(f"{statement.module}.{statement.member}", importer)
                if inner is not None and length > statement.module.count(".") + 1:
                    return self._at(dirname(inner.folder or inner.path))
            return self.dotted(statement.module, importer)
        folder = dirname(importer.path)
        for _ in range(statement.level - 1):
            folder = dirname(folder)
        return self._at(join(folder, *statement.module.split(".")).rstrip("/"))

    def imported(self, importer: Module, statement: nodes.Import) -> Symbol:
        """What one import statement binds."""
        found = self.source_of(importer, statement)
        if found is not None and statement.member is not None:
            found = self.member(found, statement.member) or self._nearby(found, statement.member)
        home = home_of(found)
        if found is None or (home and home is not importer and is_test_file(home.path)):
            parts = ("." * statement.level + statement.module, statement.member)
            return self.external(".".join(filter(None, parts)))
        return found

    def _nearby(self, source: Symbol, name: str) -> Symbol | None:
        """A package that loads its members lazily binds none. One class of that name is it."""
        if not isinstance(source, Module):
            return None
        folder = join(source.folder or dirname(source.path), "")
        homes = (each for path, each in self.modules.items() if path.startswith(folder))
        found = [each.classes[name] for each in homes if name in each.tree.classes]
        return found[0] if len(found) == 1 else None

    def member(self, owner: Symbol, name: str) -> Symbol | None:
        if isinstance(owner, External):
            return self.external(f"{owner.name}.{name}")
        if isinstance(owner, Module):
            return self.lookup(owner, name) or self._submodule(owner, name)
        if isinstance(owner, Class) and name in owner.code.members:
            return owner.module.defined(owner.code.members[name])
        return None

    def lookup(self, module: Module, name: str) -> Symbol | None:
        """What a top-level name of a module is, or None if it does not bind it."""
        key = (module, name)
        if key not in self._names:
            self._names[key] = None  # An import cycle ends here.
            self._names[key] = self._lookup(module, name)
        return self._names[key]

    def _lookup(self, module: Module, name: str) -> Symbol | None:
        if name not in module.tree.bindings:
            return self._starred(module, name)
        binding = module.tree.bindings[name]
        if isinstance(binding, nodes.Import):
            first = self.imported(module, binding)
            return self._best_known(module, name, first) if isinstance(first, External) else first
        return Variable(module, name) if binding is None else module.defined(binding)

    def _best_known(self, module: Module, name: str, first: External) -> Symbol:
        """Imports that stand in for each other do the same, so any that is modelled will do."""
        if first.spec is not None:
            return first
        ways = (self.imported(module, each) for each in module.tree.imports if each.name == name)
        return max(
            (each for each in ways if isinstance(each, External)),
            key=lambda each: (bool(each.spec), each.name.partition(".")[0] in self.specs.roots),
            default=first,
        )

    def _starred(self, module: Module, name: str) -> Symbol | None:
        for statement in module.star_imports:
            source = self.source_of(module, statement)
            if isinstance(source, Module) and (found := self.lookup(source, name)):
                return found
            if isinstance(source, External):
                external = self.external(f"{source.name}.{name}")
                if external.spec and "*" not in external.spec.name:
                    return external
        return None

    def static(self, module: Module, node: nodes.Expression) -> Symbol | None:
        """Resolve a dotted name, as in a base class, an annotation or a decorator."""
        if isinstance(node, nodes.Attribute):
            owner = self.static(module, node.value)
            return owner and self.member(owner, node.name)
        if not isinstance(node, nodes.Name):
            return None
        found = self.lookup(module, node.name)
        if found is None or isinstance(found, Variable):
            home, name = found or (module, node.name)
            found = next((cls for cls in home.classes.values() if cls.name == name), found)
        inner = (each for each in module.tree.imports if each.name == node.name)
        if found is None and (statement := next(inner, None)):
            return self.imported(module, statement)
        return found or self.unbound(module, node.name)

    def unbound(self, module: Module, name: str) -> Symbol:
        """A name that no statement binds: a built-in, a package's own module, or an unknown one."""
        built_in = self.external(f"builtins.{name}")
        is_built_in = built_in.spec or hasattr(builtins, name) or name.startswith("__")
        return built_in if is_built_in else self._submodule(module, name) or self.external(name)


def home_of(symbol: Symbol | None) -> Module | None:
    if isinstance(symbol, Function | Class | Variable):
        return symbol.module
    return symbol if isinstance(symbol, Module) else None
