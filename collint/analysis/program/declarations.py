"""Attaches models to the project's own definitions.

That covers the user's declarations, and a modelled library whose source is being checked.
"""

from __future__ import annotations

from collections.abc import Iterator

from collint.analysis.domain import facets as f
from collint.analysis.program.models import ANY, Model
from collint.analysis.program.project import Project, Symbol, Variable
from collint.analysis.program.symbols import Class, Function, Module
from collint.analysis.settings import Settings


def _declared(settings: Settings) -> Iterator[Model]:
    for name in settings.sharded:
        yield Model(name, facets=f.MODULE | f.ZERO3 | f.RESHARDS, does="declared")
    for name in settings.rank_sources:
        note = "declared to be a rank source"
        yield Model(name, facets=f.RANK | f.SCALAR, note=note, does="declared")
    for name in settings.even_loaders:
        yield Model(name, facets=f.EVEN, does="declared")
    for name in settings.uneven_loaders:
        note = "declared to be an uneven loader"
        yield Model(name, facets=f.LENGTH | f.STREAM, note=note, does="declared")
    for name in settings.collectives:
        yield Model(name, collective=name.rpartition(".")[2], derives="*")
    for name in settings.synchronisers:
        kind = name.rpartition(".")[2]
        yield Model(name, params=("value",), collective=kind, agrees="value", gathers="value")


def attach(project: Project, settings: Settings) -> tuple[str, ...]:
    """Returns the declarations that name nothing in the project and nothing that it imports."""
    library = project.library
    spellings = {owner: [owner] for owner in library.sections}
    for alias, owner in library.aliases.items():
        spellings[owner].append(alias)
    for owner, section in library.sections.items():
        for spelling in spellings[owner]:
            if owner != ANY and (home := _resolve(project, spelling)) is not None:
                for name, model in section.members.items():
                    _attach_library(project, home, name, model)

    imported = {name.partition(".")[0] for m in project.modules.values() for name in m.tree.imports}
    unmatched = []
    for model in _declared(settings):
        owner, _, name = model.name.rpartition(".")
        root = owner.partition(".")[0]
        if (home := _resolve(project, owner)) is not None:
            if not _attach_declaration(project, home, name, model):
                unmatched.append(model.name)
        elif root in imported and project.top_level(root) is None:
            library.declare(owner, name, model)
        else:
            unmatched.append(model.name)
    return tuple(unmatched)


def _resolve(project: Project, dotted: str) -> Symbol | None:
    first, *rest = dotted.split(".")
    found: Symbol | None = project.top_level(first) if first else None
    if found is None and first not in project.library.roots:
        found = next((module for module in project.modules.values() if module.name == first), None)
    for part in rest:
        found = found and project.member(found, part)
    return found if isinstance(found, Module | Class | Function) else None


def _attach_library(project: Project, home: Symbol, name: str, model: Model) -> None:
    if isinstance(home, Class):
        home.library_name = model.name.rpartition(".")[0]
        return
    found = project.member(home, name)
    if isinstance(found, Function | Class):
        found.model = found.model or model
    if isinstance(found, Class):
        found.library_name = found.library_name or model.object or model.name


def _attach_declaration(project: Project, home: Symbol, name: str, model: Model) -> bool:
    found = project.member(home, name)
    if isinstance(found, Function | Class):
        found.model = model
    elif isinstance(found, Variable):
        found.module.functions[0].declared[found.name] = model
    elif isinstance(home, Function) and name in home.code.local_names:
        home.declared[name] = model
    elif isinstance(home, Class) and _mentions(project, home, name):
        home.declared[name] = model
        project.has_declared_fields = True
    else:
        return False
    return True


def _mentions(project: Project, cls: Class, name: str) -> bool:
    bases = [base for base in project.lineage(cls) if isinstance(base, Class)]
    return any(
        name in base.code.attributes
        or any(name in base.module.functions[i].code.mentions for i in base.code.methods.values())
        for base in bases
    )
