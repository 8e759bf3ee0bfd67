"""Stores a value in a name, an attribute, an item or several of those."""

from __future__ import annotations

from collections.abc import Iterator

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.join import join
from collint.domain.leaves import doubted, mapped, overwritten
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.variation import GIVEN, SYNCED, UNIFORM
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.index.symbols import Class, External, Function, Module
from collint.interpret import containers, names, tables
from collint.interpret.aliases import mutate, partly_written, write_in_place
from collint.interpret.arithmetic import as_written
from collint.interpret.calls import Call, call_method
from collint.interpret.frame import BASE, Frame
from collint.interpret.freezing import set_trainable
from collint.interpret.items import told_apart
from collint.interpret.iteration import consume, has_method
from collint.interpret.overrides import override_fields
from collint.interpret.references import Member
from collint.interpret.switches import set_gradient_sync, set_switch
from collint.interpret.wrapping import SOME_PART

_SHARED = {id(each) for each in (v.PLAIN, v.EXTERNAL, v.FLAG, v.STRING, v.NONE, v.TRUE, v.FALSE)}


def assign(frame: Frame, target: n.Expression, value: Value, site: Site) -> None:
    if id(value) in _SHARED:
        value = value.fresh()
    match target:
        case n.Name(name):
            declared = frame.machine.program.declared
            if declared and frame.function and (spec := declared.get((frame.function, name))):
                value = Call(frame, site, name).run(v.reference(Member(spec, value, name)))
            names.store(frame, name, value)
        case n.Attribute(owner, name):
            holder = frame.evaluate(owner)
            set_switch(frame, target, holder, value, site)
            if holder.sharding and name == "require_backward_grad_sync":
                set_gradient_sync(frame, value, site)
            if name == "broadcast_buffers" and value.constant is False:
                plain = (s._replace(options=s.options - {"buffers"}) for s in holder.sharding)
                mutate(frame, holder, holder._replace(sharding=tuple(plain)))
            if holder.objects and all(has_method(frame, o, f"{name}=") for o in holder.objects):
                call_method(frame, holder, f"{name}=", site, value)  # A property's setter.
                return
            set_attribute(frame, holder, name, value)
            if not holder.refs:
                _set_entry(frame, holder, name, value, site)
        case n.Subscript(owner, key):
            set_item(frame, frame.evaluate(owner), frame.evaluate(key), value, site)
        case n.Display(_, elements):
            items = value if value.kind == v.SHAPE else consume(frame, value, site)
            _unpack(frame, elements, items, site)


def _unpack(frame: Frame, targets: tuple[n.Expression, ...], value: Value, site: Site) -> None:
    star = next((i for i, each in enumerate(targets) if isinstance(each, n.Starred)), None)
    items = value.exact_items
    if items is not None and star is not None and len(items) >= len(targets) - 1:
        end = len(items) - (len(targets) - star - 1)
        items = (*items[:star], v.sequence(items[star:end]), *items[end:])
    elif star is not None:
        items = None
    elif items and len(items) != len(targets):  # No run gets past this with these items.
        value = doubted(value, site, "it does not have this many items")
    for index, target in enumerate(targets):
        if items is not None and len(items) == len(targets):
            item = items[index]
        elif index == star:
            item = containers.as_list(value)
            item = item._replace(extent=item.extent.resized())
        else:
            item = _one_of_several(value, index, site)
            item = item if value.elem is None else told_apart(frame, item, index)
        assign(frame, target.value if isinstance(target, n.Starred) else target, item, site)


def _one_of_several(value: Value, index: int, site: Site) -> Value:
    if value.kind == v.SHAPE:
        length = value.extent.length if index == 0 else value.extent.inner
        return Value(
            length.plus(variation.COUNT)
            if length.varies
            else UNIFORM.plus(length.traits & variation.WIDTH),
            v.NUMBER,
        )
    if "file" in value.notes:  # A rank's own checkpoint has the same step and epoch as the others.
        return v.EXTERNAL._replace(extent=value.extent)
    if value.elem is None and not value.items:
        return containers.part_of(value, str(index)).fresh()
    item = containers.element(value)
    if "flattened" in value.notes:
        return doubted(item, site, "its position is not known").fresh()
    if item.content.cause in ("rank", "clock"):
        item = item._replace(
            content=item.content.doubted(site, "its position is not known"), sample=None
        )
    return item.fresh()


def set_attribute(frame: Frame, owner: Value, name: str, value: Value) -> None:
    machine = frame.machine
    machine.assigned_names.add(name)
    if name == "data" and not any(isinstance(obj.cls, Class) for obj in owner.objects):
        mutate(frame, owner, owner._replace(content=value.content))
        return
    if name == "__dict__":
        override_fields(frame, owner)
    if name == "requires_grad":
        set_trainable(frame, owner, value)
    for ref in owner.refs:
        if isinstance(ref, Module):
            names.store_global(frame, ref, name, value)
        elif machine.is_importing and _is_a_default(ref, value):
            continue
        elif isinstance(ref, Object | Class | External | Function):
            stored = value
            if len(owner.refs) > 1 and (old := frame.read((ref, name))) is not None:
                stored = _either(old, value, ref.site if isinstance(ref, Object) else frame.site(0))
            frame.touched[ref, name] = None
            frame.write((ref, name), stored)
        if isinstance(ref, Object):
            _set_in_submodules(frame, ref, name, value)
            hold(ref, value)
            if isinstance(ref.cls, Class):
                machine.exports.publish(ref.cls, name, value)
        elif isinstance(ref, Class):
            machine.exports.publish(ref, name, value)


def _set_in_submodules(frame: Frame, part: Object, name: str, flag: Value) -> None:
    """A flag that is set on what `modules()` yields is set on each layer that has one."""
    if part.name != SOME_PART or not isinstance(flag.constant, bool):
        return
    for layer, field in list(frame.visible_cells()):
        if field == name and type(layer) is Object and part.parent in (layer, *layer.holders()):
            frame.write((layer, name), flag)


def _is_a_default(owner: object, value: Value) -> bool:
    """A literal that a module puts in an unknown library's object, which files or flags replace."""
    return type(owner) is Object and owner.is_unknown and value.constant is not OTHER


def _set_entry(frame: Frame, owner: Value, name: str, value: Value, site: Site) -> None:
    """A batch or a model's output has no identity, and so keeps its fields as a dict does."""
    is_output = owner.kind == v.TENSOR and owner.content.traits & variation.OUTPUT
    record = owner._replace(kind=v.ANY) if is_output else owner
    is_record = record.kind == v.DICT or (record.kind == v.ANY and record.content.varies)
    if is_record and name not in frame.machine.program.specs.anything:
        mutate(frame, owner, with_item(record, v.literal(name), value, site))


def hold(owner: Object, value: Value) -> None:
    """Take note that an object holds the objects in a value, as a model holds its layers."""
    owner.touch()
    for obj in value.objects:
        if obj.holder is None and obj is not owner and obj not in owner.holders():
            obj.holder = owner
        owner.has_buffers |= obj.has_buffers
    for part in value.parts() if value.kind >= v.TUPLE else ():
        hold(owner, part)


def _either(old: Value, new: Value, site: Site) -> Value:
    """One of several places gets the new value. If that is agreed, the old one may be gone."""
    return join(overwritten(old, new, site), new)


def set_item(frame: Frame, owner: Value, key: Value, item: Value, site: Site) -> None:
    if owner.objects and all(has_method(frame, obj, "__setitem__") for obj in owner.objects):
        call_method(frame, owner, "__setitem__", site, key, item)
    elif len(owner.objects) == 1 and (base := frame.load((owner.objects[0], BASE))) is not None:
        frame.write((owner.objects[0], BASE), with_item(base, key, item, site))
    elif not any(isinstance(ref, External) for ref in owner.refs):
        if any(obj.name == "__dict__" for obj in owner.objects):
            override_fields(frame, owner)
        write_in_place(frame, owner, with_item(owner, key, item, site), site)


def with_item(owner: Value, key: Value, item: Value, site: Site) -> Value:
    name, items = key.constant, owner.exact_items
    if items is not None and isinstance(name, int) and -len(items) <= name < len(items):
        changed = list(items)
        changed[name] = item
        return owner._replace(items=tuple(changed))
    if owner.kind == v.LIST and key.kind == v.SLICE and all(e.is_none for e in key.items or ()):
        return containers.as_list(item)._replace(refs=owner.refs)
    if owner.kind in v.SEQUENCES:
        loose = containers.loosened(owner).without("copies")
        new = containers.element(item) if key.kind == v.SLICE else item
        held = containers.any_value(loose)
        if "rank" in key.notes and held.content.traits & SYNCED and not held.content.varies:
            new = held._replace(graph=new.graph)  # What was gathered from this rank is put back.
        return loose._replace(elem=_either(containers.any_value(loose), new, site))
    if owner.kind == v.DICT or (owner.kind == v.ANY and key.kind == v.TEXT and name is not OTHER):
        if owner.kind == v.ANY and owner.elem is None:
            owner = owner._replace(elem=containers.part_of(owner))  # It has other keys already.
        if name is OTHER and (owner.elem or owner.entries):
            owner = mapped(owner, lambda old: overwritten(old, item, site))
        if name is OTHER and owner.entries and item.extent.additions and item.content.varies:
            owner = owner._replace(entries=tuple(_perhaps_added(owner.entries, item, site)))
        changed_owner = tables.with_entry(owner, key, item, site)
        return (
            changed_owner if owner.kind == v.DICT else changed_owner._replace(extent=owner.extent)
        )
    if owner.kind == v.ANY and (owner.refs or key.kind == v.TEXT):
        return owner._replace(elem=_either(containers.any_value(owner), item, site))
    if owner.kind == v.TENSOR and not isinstance(name, int):
        item = as_written(item, site)
    written = variation.join(v.contents(item), v.contents(key))
    if written.level <= GIVEN:
        is_flagged = owner.kind == v.TENSOR and item.constant is not OTHER
        extent = owner.extent._replace(additions=owner.extent.additions + 1)
        changed_owner = owner._replace(extent=extent, sample=None) if is_flagged else owner
        return partly_written(changed_owner, written, site)
    if isinstance(name, int):
        written = written.assuming("the entry that is read is the one that was written")
    content = variation.join(owner.content, written.through(site, "it is written into this"))
    return owner._replace(content=content, sample=None, graph=v.derived((owner, item)).graph)


def _perhaps_added(
    entries: v.Entries, total: Value, site: Site
) -> Iterator[tuple[n.Constant, Value]]:
    """`totals[key] += x` has added to one of the entries that are there."""
    added = total.content.doubted(site, "which key this adds to is not known")
    for name, old in entries:
        is_number = old.kind in (v.NUMBER, v.TENSOR)
        new = old._replace(
            content=variation.join(old.content, added), literals=(OTHER,), sample=None
        )
        yield name, new if is_number else old
