"""Reads attributes, falling back step by step when the receiver's class is not known."""

from __future__ import annotations

import re

from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import part_of
from collint.analysis.domain.merging import settle
from collint.analysis.domain.values import OPAQUE, PLAIN, Value
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.fields import read_field, read_inherited
from collint.analysis.interpreter.frame import Frame
from collint.analysis.interpreter.functions import call_function, guessed
from collint.analysis.interpreter.variables import declared, value_of
from collint.analysis.program import members, syntax
from collint.analysis.program.members import Attribute
from collint.analysis.program.models import Model
from collint.analysis.program.signatures import hint, refined, traits
from collint.analysis.program.symbols import (
    Class,
    External,
    Function,
    Instance,
    Module,
    Object,
    Ref,
)
from collint.frontend import ir
from collint.frontend.ir import Node

# Under FSDP, submodules with these names hold the blocks that are sharded.
HOLDS_BLOCKS = re.compile(
    r"(?!get_|load_|save_|is_|use_|build_|create_|set_|init_|unwrap_|prepare_|wrap_)"
    r"(\w+_)?(model|decoder|encoder|transformer|backbone|module|lm)"
)
_IS_LAYER = re.compile(r"\w*(head|layers|blocks|embed\w*|tower|visual|proj|norm)|h|wte")
_KNOWN_KIND = f.SCALAR | f.CONTAINER


def eval_attribute(frame: Frame, node: Node) -> Value:
    _, subject, name, line = node
    if subject[0] == ir.NAME and frame.stored:
        tracked = frame.env.get(f"{subject[1]}.{name}")
        if tracked is not None:
            return tracked
    owner, library = frame.eval(subject), frame.engine.library
    if not owner.refs and not owner.entries and syntax.label(subject) in library.conventional:
        cls = library.by_convention(syntax.label(subject), frame.module.tree.imports)
        model = cls and library.member(cls, name)
        if model and model.attribute and not model.object:
            start = len(frame.ops)
            value = _apply(frame, owner, name, line, model)
            return guessed(frame, start, value, f"this is {model.name}")
    return attribute(frame, owner, name, line)


def attribute(frame: Frame, owner: Value, name: str, line: int) -> Value:
    if owner.entries and (entry := owner.entries.get(f".{name}")) is not None:
        return submodule(frame, owner, name, entry)
    if name == "module" and owner.flags & f.WRAPPED:
        return _apply(frame, owner, name, line, frame.engine.library.anything[name])
    if name == "forward" and owner.flags & f.SHARDED:
        return owner
    found = None
    for ref in owner.refs:
        value = _of_ref(frame, owner, ref, name, line)
        if value is not None:
            found = value if found is None else settle(found, value)
    if found is None:
        found = _of_unknown(frame, owner, name, line)
    return submodule(frame, owner, name, found) if owner.flags & f.SHARDED else found


def submodule(frame: Frame, owner: Value, name: str, child: Value) -> Value:
    """A part of a sharded model, with the sharding that reaches down to it."""
    if not owner.flags & f.SHARDED or child.flags & (f.SHARDED | f.SCALAR) or child.const is None:
        return child
    if owner.flags & f.ZERO3:
        if not (
            child.flags & f.MODULE or HOLDS_BLOCKS.fullmatch(name) or _IS_LAYER.fullmatch(name)
        ):
            return child
        flags = owner.flags & f.WRAPPING & ~(f.DDP | f.FSDP1 | f.FSDP2)
    elif owner.flags & f.CHILDREN and HOLDS_BLOCKS.fullmatch(name) and not owner.entries:
        flags = owner.flags & (f.CHILDREN | f.RESHARDS | f.KEEPS | f.MESH | f.ASSUMED)
        if owner.flags & (f.FSDP1 | f.FSDP2) and not owner.flags & f.KEEPS:
            flags |= f.RESHARDS
    elif owner.flags & f.CHILDREN and name in frame.engine.library.encoders:
        flags = f.CHILDREN | f.RESHARDS | f.ASSUMED | owner.flags & f.MESH
    else:
        return child
    inner = child.plus(flags | f.MODULE)
    inner.how = owner.how
    return inner


def _apply(frame: Frame, owner: Value, name: str, line: int, model: Model) -> Value:
    call = Call.at(frame, line, name)
    call.receiver = owner
    return frame.engine.semantics.apply(call, model)


def _of_ref(frame: Frame, owner: Value, ref: Ref, name: str, line: int) -> Value | None:
    project = frame.engine.project
    if isinstance(ref, Instance):
        value = _of_instance(frame, owner, ref, name, line)
        if project.has_declared_fields and (model := members.declaration(project, ref.cls, name)):
            return declared(frame, model, value or OPAQUE, line)
        return value
    if isinstance(ref, External | Module):
        symbol = project.member(ref, name)
        return None if symbol is None else value_of(frame, symbol, line)
    if isinstance(ref, Object):
        model = frame.engine.library.member(ref.name, name)
        if model is None:
            return None
        if model.attribute:
            return _apply(frame, owner, name, line, model)
        return project.external(f"{ref.name}.{name}").value
    if isinstance(ref, Class):
        stored = frame.engine.heap.read(ref, name, frame.context)
        found = members.member(project, ref, name)
        if isinstance(found, Function):
            closure = found.closure(found.owner and found.owner.scope)
            return (closure.bind(ref) if traits(project, found).is_classmethod else closure).value
        if isinstance(found, Attribute):
            default = _class_attribute(frame, found, line)
            return default if stored is None else settle(stored, default)
        return found.value if isinstance(found, Class) else stored
    return None


def _of_instance(frame: Frame, owner: Value, ref: Instance, name: str, line: int) -> Value | None:
    project = frame.engine.project
    found = members.member(project, ref.cls, name)
    if isinstance(found, Function):
        closure = found.closure(found.owner and found.owner.scope)
        known = traits(project, found)
        if known.is_property:
            return call_function(Call.at(frame, line, name, (narrowed(owner, ref),)), closure)
        if known.is_static:
            return closure.value
        bound = closure.bind(ref.cls if known.is_classmethod else ref).value
        return bound if not owner.flags & f.WRAPPED else _with_wrapping(bound, owner)
    value = read_field(frame, ref, name)
    if isinstance(found, Model):
        if not found.attribute:
            return value
        modelled = _apply(frame, owner, name, line, found)
        return modelled if value is None else settle(value, modelled)
    if isinstance(found, Attribute):
        if value is None:
            return _class_attribute(frame, found, line)
        annotated = hint(project, found.cls.module, found.annotation, line)
        value = value if ref.depth else value.without_const()
        return refined(value, annotated) if annotated else value
    if value is None:
        return found.value if isinstance(found, Class) else read_inherited(frame, ref, name)
    return value


def _with_wrapping(bound: Value, owner: Value) -> Value:
    twin = bound.plus(owner.flags & (f.WRAPPING | f.MODULE))
    twin.how = owner.how
    return twin


def narrowed(owner: Value, ref: Ref) -> Value:
    """The receiver as a method of one of its possible classes sees it."""
    if len(owner.refs) == 1 and not owner.flags & (f.NULLABLE | f.DDP):
        return owner
    twin = owner.minus(f.NULLABLE | f.NONE | f.CHOSEN | f.UNKNOWN | f.DDP).copy()
    twin.refs = (ref,)
    return twin


def _class_attribute(frame: Frame, found: Attribute, line: int) -> Value:
    """A default, which a configuration file or a subclass may well override."""
    module, node = found.cls.module, found.value
    annotated = hint(frame.engine.project, module, found.annotation, line)
    value = PLAIN
    if any(syntax.label(base).endswith("Enum") for base in found.cls.code.bases):
        return Value(f.SCALAR)
    if node is not None and node[0] != ir.CALL:
        value = frame.elsewhere(module).eval(node).without_const().plus(f.NULLABLE)
    return refined(value, annotated) if annotated else value


def _of_unknown(frame: Frame, owner: Value, name: str, line: int) -> Value:
    library = frame.engine.library
    model = library.anything.get(name)
    if model is not None and model.attribute:
        return _apply(frame, owner, name, line, model)
    if not owner.flags & _KNOWN_KIND:
        start = len(frame.ops)
        model = library.distinctive.get(name)
        if model is not None and model.attribute:
            value = _apply(frame, owner, name, line, model)
            return guessed(frame, start, value, f"this is {model.name}")
        cls = None if owner.refs else members.sole_definer(frame.engine.project, name)
        if cls is not None:
            value = attribute(frame, cls.generic.value, name, line)
            if not value.refs:
                return guessed(frame, start, value, f"this object is a {cls.code.name}")
    if owner.entries and (entry := owner.entries.get(name)) is not None:
        return part_of(owner, entry)
    return part_of(owner.minus(f.ZERO3 | f.SCALAR | f.RANK | f.CLOCK), None)
