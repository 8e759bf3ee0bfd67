"""Ties the user's declarations to the definitions that they name."""

from __future__ import annotations

from collections.abc import Iterator

from collint.index.imports import Imports
from collint.index.settings import Settings
from collint.index.spec_format import Spec
from collint.index.symbols import Class, Function, Module, Symbol, Variable

Declared = dict[Symbol | tuple[Symbol, str], Spec]
"""By definition, or by the owner and name of a field, parameter or variable."""


def _specs(settings: Settings) -> Iterator[Spec]:
    for names, facets, note in (
        (settings.sharded, "module zero3 reshards", "declared to be sharded"),
        (settings.rank_sources, "rank scalar", "declared to be a rank source"),
        (settings.even_loaders, "even", ""),
        (settings.uneven_loaders, "length stream loader", "declared to be an uneven loader"),
    ):
        for name in names:
            yield Spec(name, facets=frozenset(facets.split()), note=note, does="declared")
    for name in settings.collectives:
        yield Spec(name, collective=name.rpartition(".")[2], derives="*")
    for name in settings.synchronisers:
        kind = name.rpartition(".")[2]
        yield Spec(name, params=("value",), collective=kind, agrees="value", gathers="value")


def attach(imports: Imports, settings: Settings) -> tuple[Declared, tuple[str, ...]]:
    """Also returns the declarations that name nothing in the project or its imports."""
    declared: Declared = {}
    unmatched = []
    for spec in _specs(settings):
        owner, _, name = spec.name.rpartition(".")
        root = owner.partition(".")[0]
        if owner and imports.absolute(owner)[0] is not None:
            target = _target(imports, imports.dotted(owner), name)
            if target is not None:
                declared[target] = spec
                continue
        elif owner and _is_imported(imports, root):
            imports.specs.declare(owner, name, spec)
            continue
        unmatched.append(spec.name)
    return declared, tuple(unmatched)


def _is_imported(imports: Imports, root: str) -> bool:
    statements = (each for module in imports.modules.values() for each in module.tree.imports)
    return any(not each.level and each.module.partition(".")[0] == root for each in statements)


def _target(imports: Imports, home: Symbol | None, name: str) -> Symbol | tuple[Symbol, str] | None:
    found = home and imports.member(home, name)
    if isinstance(found, Function | Class):
        return found
    if isinstance(found, Variable):
        return (found.module, found.name)
    if isinstance(home, Function) and name in home.code.local_names:
        return (home, name)
    if isinstance(home, Class) and _has_field(imports, home, name, set()):
        return (home, name)
    return None


def _has_field(imports: Imports, cls: Class, name: str, seen: set[Class | Module]) -> bool:
    if name in cls.code.fields or any(name in f.outline.mentions for f in cls.methods.values()):
        return True
    seen.add(cls)
    bases = (imports.static(cls.module, base) for base in cls.code.bases)
    return any(
        isinstance(base, Class) and base not in seen and _has_field(imports, base, name, seen)
        for base in bases
    )
