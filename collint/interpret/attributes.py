"""Looks up attributes and methods, in the project's classes and in the specs."""

from __future__ import annotations

from collections.abc import Hashable

from collint.domain import values as v
from collint.domain import variation
from collint.domain.budgets import MAX_OVERRIDES
from collint.domain.constants import OTHER
from collint.domain.groups import Group
from collint.domain.join import join_all
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.witness import Site
from collint.index.overrides import Overrides
from collint.index.scripts import Scripts
from collint.index.spec_format import Spec
from collint.index.symbols import Class, External, Function, Module
from collint.interpret import containers, members, names
from collint.interpret.apply import needed
from collint.interpret.calls import Call, call_method
from collint.interpret.comparisons import foreign_setting
from collint.interpret.facets import MODES
from collint.interpret.fields import read_field
from collint.interpret.frame import BASE, Frame
from collint.interpret.outside import guessed, is_opaque
from collint.interpret.references import Closure, Record, Super, Unbound, Unresolved
from collint.interpret.wrapping import holds_settings, inherited_by, shardings_of, unwrapped


def attribute(frame: Frame, owner: Value, name: str, site: Site, is_called: bool) -> Value:
    specs = frame.machine.program.specs
    for wrapping in owner.sharding:
        if wrapping.api and name == "module":
            return unwrapped(owner)
        if wrapping.api and name == "forward":  # Every wrapper has its own.
            return members.of_spec(frame, specs.anything[name], owner, name, site)
        if wrapping.api and (spec := specs.member(wrapping.api, name)):
            return members.of_spec(frame, spec, owner, name, site)
    if not owner.refs:
        return _of_anything(frame, owner, name, site, is_called)

    if len(owner.refs) == 1:
        found = _of_one(frame, owner, name, site, is_called)
    else:
        singles = (owner._replace(refs=(ref,)) for ref in _informative(owner.refs))
        options = [_of_one(frame, each, name, site, is_called) for each in singles]
        found = _as_chosen(options, owner) if owner.choice.varies else join_all(options) or v.PLAIN
    if owner.sharding and not all(holds_settings(frame, each) for each in found.objects):
        inherited = inherited_by(owner, name, specs.listed["@encoders"])
        found = found._replace(sharding=inherited) if inherited else found
    return found


def _as_chosen(options: list[Value], owner: Value) -> Value:
    """A member of one of several objects, of which each rank has its own."""
    found, constants = join_all(options) or v.PLAIN, {each.constant for each in options}
    if len(found.refs) > 1 or (None in constants and len(constants) > 1):
        return found._replace(choice=variation.join(found.choice, owner.choice))
    if len(constants) > 1 and OTHER not in constants and None not in owner.literals:
        return found._replace(content=variation.join(found.content, owner.choice))
    return found


def _of_one(frame: Frame, owner: Value, name: str, site: Site, is_called: bool) -> Value:
    found = _of_reference(frame, owner, owner.refs[0], name, site, is_called)
    return found or _of_anything(frame, owner, name, site, is_called)


def _informative(refs: tuple[Hashable, ...]) -> list[Hashable]:
    """Of several unknown objects, one says as much as all."""
    blank = [r for r in refs if isinstance(r, Object) and r.cls is None and not r.is_touched]
    return [ref for ref in refs if ref not in blank[1:]]


def _of_reference(
    frame: Frame, owner: Value, ref: Hashable, name: str, site: Site, is_called: bool
) -> Value | None:
    program = frame.machine.program
    if isinstance(ref, Object):
        return _of_object(frame, owner, ref, name, site, is_called)
    if isinstance(ref, External | Module):
        if name in frame.machine.assigned_names and (patched := frame.read((ref, name))):
            return patched
        if isinstance(ref, External) and (method := _unbound(frame, ref, name)):
            return method
        symbol = program.member(ref, name)
        if symbol is None and isinstance(ref, Module):
            return v.opaque(names.stand_in_for(frame, ref, name))
        found = names.of_symbol(frame, symbol, site) if symbol else None
        is_setting = found and not is_called and foreign_setting(found)
        return guessed(frame, found, name, site) if found and is_setting else found
    if isinstance(ref, Class):
        return members.of_class(frame, ref, name, site, owner, None)
    if isinstance(ref, Super):
        return members.of_super(frame, ref, name, site)
    if isinstance(ref, Group) and (spec := program.specs.member(ref.api, name)):
        return members.of_spec(frame, spec, owner, name, site)
    if isinstance(ref, Record) and owner.items is not None:
        if name in ref.names and len(owner.items) == len(ref.names):
            return owner.items[ref.names.index(name)]
        if ref.cls is not None:
            return members.of_class(frame, ref.cls, name, site, v.reference(ref.cls), owner)
    if name == "__name__" and isinstance(ref, Function | Closure):
        return v.literal(ref.name if isinstance(ref, Function) else ref.function.name)
    if isinstance(ref, Function) and name in frame.machine.assigned_names:
        kept = frame.load((ref, name))  # A constant may have been changed by an earlier call.
        return kept if kept and v.contents(kept).varies else None
    return None


def _unbound(frame: Frame, base: External, name: str) -> Value | None:
    """`Base.method` in a subclass's override is handed the object itself, as `super()` is."""
    owner, program = frame.function and frame.function.owner, frame.machine.program
    if not owner or base not in program.lineage(owner) or name == "__init__":
        return None
    spec = program.specs.member(base.section, name)
    return v.reference(Unbound(spec, name)) if spec and spec.hook else None


def _of_object(
    frame: Frame, owner: Value, obj: Object, name: str, site: Site, is_called: bool
) -> Value | None:
    machine, cls = frame.machine, obj.cls
    if not isinstance(cls, Class):
        stored = frame.load((obj, name)) if obj.is_touched or obj.is_built else None
        spec = machine.program.specs.member(cls, name) if isinstance(cls, str) else None
        if stored is not None or spec is None:
            return stored
        assumption = (
            f"this is a {obj.cls}, as its name suggests" if "guessed" in owner.notes else ""
        )
        return members.of_spec(frame, spec, owner, name, site, assumption)
    if name == "__class__":
        return v.reference(cls)
    is_method = name not in machine.assigned_names and machine.program.method(cls, name)
    found = None if is_method else read_field(frame, obj, cls, name, site)
    found = found or members.of_class(frame, cls, name, site, v.reference(cls), owner)
    if machine.program.declared:
        found = members.declared(frame, cls, name, site, found)
    if found is None and (spec := machine.program.member_of_heirs(cls, name)) is not None:
        return members.of_spec(frame, spec, owner, name, site)
    if found is None and name[:2] != "__" and machine.program.method(cls, "__getattr__"):
        found = _by_getattr(frame, owner, obj, name, site)
    if found is None and is_called and (base := frame.load((obj, BASE))) is not None:
        return _of_anything(frame, base, name, site, is_called)
    return found


def _by_getattr(frame: Frame, owner: Value, obj: Object, name: str, site: Site) -> Value | None:
    """It mostly looks in several places, and those where nothing is known add nothing."""
    result = call_method(frame, owner, "__getattr__", site, v.literal(name))
    if result.sharding or (result.content.varies and frame.read((obj, BASE)) is not None):
        return result
    known = tuple(ref for ref in result.refs if not is_opaque(result._replace(refs=(ref,))))
    return result._replace(refs=known) if known else None


def _of_anything(frame: Frame, owner: Value, name: str, site: Site, is_called: bool) -> Value:
    """A member of a receiver whose class says nothing about it."""
    program = frame.machine.program
    spec = program.specs.anything.get(name)
    if spec is not None and _applies(frame, spec, owner, site, is_called):
        return members.of_spec(frame, spec, owner, name, site)
    if owner.entries and (entry := owner.entry(name)) is not None:
        return entry
    spec = program.specs.distinctive.get(name)
    if spec is not None and (is_called or spec.attribute):
        is_common = name in program.specs.guesses
        meaning = (
            "what its name suggests" if is_common else f"that of {spec.name.rpartition('.')[0]}"
        )
        assumption = f"`{name}` is {meaning}"
        return members.of_spec(frame, spec, owner, name, site, assumption)
    part = containers.part_of(owner, name)
    if owner.objects and not part.refs:
        part = v.opaque(owner.objects[0].child(name), owner.content)
    if is_called and not _is_submodule(frame, owner, part, name):
        return _by_name_alone(frame, owner, name)
    if part.content.cause == "rank":
        missing = "it belongs to something that was only made with the rank"
        part = part._replace(content=part.content.doubted(site, missing))
    if name == "module":
        return _perhaps_wrapped(frame, owner, site)
    return guessed(
        frame,
        part._replace(sharding=()) if owner.kind == v.ANY and owner.objects else part,
        name,
        site,
    )


def _applies(frame: Frame, spec: Spec, owner: Value, site: Site, is_called: bool) -> bool:
    if spec.attribute:
        is_data = owner.kind in v.TENSORS or owner.content.varies or owner.graph.modules
        return bool(not spec.typed or is_data or owner.sharding)
    if spec.needs and not spec.also:
        return bool(needed(Call(frame, site, ""), spec, owner))
    if is_called or spec.facets & MODES:  # A context manager is often picked before it is entered.
        return True
    return spec.member in _BOUND and bool(shardings_of(frame, owner))


def _is_submodule(frame: Frame, owner: Value, part: Value, name: str) -> bool:
    """Whether `owner.name(...)` calls something that the owner holds, and not a method."""
    program = frame.machine.program
    for cls in (obj.cls for obj in owner.objects if isinstance(obj.cls, Class)):
        is_proxy = program.method(cls, "__getattr__") and not program.is_module(cls)
        if not is_proxy and not program.has_unknown_base(cls):
            return True
    listed = program.specs.listed
    is_listed = any(name in listed[each] for each in ("@encoders", "@model-names", "@layer-names"))
    return is_listed or any(obj.is_touched for obj in part.objects)


_BOUND = ("generate", "forward")
"""Methods of a wrapped model that are passed round as functions."""


def _by_name_alone(frame: Frame, owner: Value, name: str) -> Value:
    """A method of an unknown object is the project's own, if only one family of classes has it."""
    program = frame.machine.program
    is_distinctive = "_" in name.strip("_") and owner.kind == v.ANY
    definers = program.definers(name, frame.module) if is_distinctive and is_opaque(owner) else []
    definers = [c for c in definers if program.service(Scripts).are_close(c.module, frame.module)]
    roots = [c for c in definers if not any(b in definers for b in program.lineage(c)[1:])]
    if len(roots) > 1 and program.service(Overrides).all_communicate(tuple(roots), name):
        roots = roots[:1]  # Whichever it is, the ranks must call it together.
    if len(roots) != 1 or program.overrides_library(roots[0], name):
        return v.reference(Unresolved(owner, name))
    is_crowded = len(definers) > MAX_OVERRIDES
    if is_crowded and not program.service(Overrides).communicating(roots[0], name):
        return v.reference(Unresolved(owner, name))
    obj, assumption = owner.objects[0], f"this is the `{name}` of {roots[0].name}"
    receiver = owner._replace(
        refs=(obj.child("", roots[0]),), literals=(), content=variation.UNIFORM
    )
    found = members.of_class(frame, roots[0], name, obj.site, v.reference(roots[0]), receiver)
    if found is None or not all(isinstance(ref, Closure) for ref in found.refs):
        return v.reference(Unresolved(owner, name))
    closures = (ref for ref in found.refs if isinstance(ref, Closure))
    refs = (ref._replace(assumption=ref.assumption or assumption) for ref in closures)
    return found._replace(refs=tuple(refs))


def _perhaps_wrapped(frame: Frame, owner: Value, site: Site) -> Value:
    """`.module` of something that is not known to be a wrapper. A library may know better."""
    inner = (
        unwrapped(owner) if owner.refs else containers.part_of(owner, "module").noted("unwrapped")
    )
    spec = frame.machine.program.specs.anything.get("<module>")
    return members.of_spec(frame, spec, inner, "module", site) if spec and owner.refs else inner
