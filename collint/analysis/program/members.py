"""Finds the members of the project's classes, inherited and modelled ones included."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from collint.analysis.domain import facets as f
from collint.analysis.domain.values import Value
from collint.analysis.program.models import Model
from collint.analysis.program.project import Project
from collint.analysis.program.symbols import Class, External, Function
from collint.frontend import ir

_CLASS_FACETS = f.MODULE | f.DECODER | f.BUFFERS
# A name must be this long, or have two words, to say anything about an unknown receiver.
_DISTINCTIVE_LENGTH = 9
_MANY_USERS = 10


class Attribute(NamedTuple):
    """A name that a class body assigns or declares."""

    cls: Class
    value: ir.Node | None
    annotation: ir.Node | None


Member = Function | Attribute | Model | Class


def library_class(base: Class | External) -> str | None:
    """The section of the library models that describes a class."""
    if isinstance(base, Class):
        return base.library_name
    return (base.model.object or base.model.name) if base.model else base.name


def link(project: Project) -> None:
    """Work out every class's bases, and which method names only one family of classes has."""
    for module in project.modules.values():
        for cls in module.classes:
            flags = 0
            for base in project.lineage(cls):
                flags |= base.model.facets & _CLASS_FACETS if base.model else 0
            cls.generic.value = Value(flags, refs=(cls.generic,))
    names = {cls.code.name for module in project.sources for cls in module.classes}
    users = Counter(
        name
        for module in project.sources
        for function in module.functions[1:]
        for name in function.code.mentions & names
    )
    for module in project.sources:
        for cls in module.classes:
            cls.is_common = users[cls.code.name] > _MANY_USERS
            for name in filter(_is_distinctive, cls.code.methods):
                project.definers.setdefault(name, []).append(cls)


def _is_distinctive(name: str) -> bool:
    return name[:2] != "__" and ("_" in name.strip("_") or len(name) >= _DISTINCTIVE_LENGTH)


def sole_definer(project: Project, name: str) -> Class | None:
    found = project.definers.get(name)
    if found is None or len(found) > 1 or name in project.library.member_names:
        return None
    return found[0]


def member(project: Project, cls: Class, name: str, after: Class | None = None) -> Member | None:
    """The first definition of a name in a class's lineage, or the first past `after`."""
    key = (name, after) if after else name
    if key not in cls.members:
        lineage = project.lineage(cls)
        if after is not None:
            lineage = lineage[lineage.index(after) + 1 :] if after in lineage else ()
        found = (_own_member(project, base, name) for base in lineage)
        cls.members[key] = next((each for each in found if each is not None), None)
    result: Member | None = cls.members[key]
    return result


def _own_member(project: Project, base: Class | External, name: str) -> Member | None:
    section = library_class(base)
    model = project.library.member(section, name) if section else None
    if isinstance(base, External):
        return None if model is None or model.hook else model
    if model is not None and not model.hook:
        return model
    if name in base.code.attributes and name not in base.code.methods:
        return Attribute(base, *base.code.attributes[name])
    found = project.member(base, name)
    return found if isinstance(found, Function | Class) else None


def hook(project: Project, cls: Class, name: str) -> Model | None:
    """The model that says what a framework passes to a method that `cls` overrides."""
    for base in project.lineage(cls):
        section = library_class(base)
        model = project.library.member(section, name) if section else None
        if model is not None and model.hook:
            return model
    return None


def descendants(cls: Class) -> list[Class]:
    found = dict.fromkeys(cls.subclasses)
    pending = list(found)
    while pending:
        for sub in pending.pop().subclasses:
            if sub not in found and sub is not cls:
                found[sub] = None
                pending.append(sub)
    return list(found)


def is_abstract(function: Function) -> bool:
    body = function.code.body
    return function.owner is not None and (not body or (len(body) == 1 and body[0][0] == ir.RAISE))


def declaration(project: Project, cls: Class, name: str) -> Model | None:
    bases = (base for base in project.lineage(cls) if isinstance(base, Class))
    return next((base.declared[name] for base in bases if name in base.declared), None)
