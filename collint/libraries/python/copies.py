"""Copies of objects, and records that are made from their fields."""

from __future__ import annotations

from functools import partial

from collint.domain import values as v
from collint.domain.objects import ELEMENT, Object
from collint.domain.values import Value
from collint.index.symbols import Class
from collint.interpret.assignments import set_attribute
from collint.interpret.calls import Call
from collint.interpret.frame import SHARDING
from collint.interpret.references import Record
from collint.interpret.wrapping import MODULE, shardings_of
from collint.libraries.registry import handler


@handler
def do_copy(call: Call) -> Value:
    """A copy has the fields of the original, and is not wrapped by what happens to that later."""
    original = call.subject
    kinds = {(source.name, source.cls) for source in original.objects}
    # Sources of one name and class would get one twin, with the fields of the last.
    is_list_of_layers = call.name == "deepcopy" and {cls for _, cls in kinds} == {MODULE}
    if not kinds or len(kinds) < len(original.objects):
        return original.fresh()
    if original.kind != v.ANY and not is_list_of_layers:
        return original.fresh()
    twins = tuple(_twin(call, source) for source in original.objects)
    return _own_layers(call, original._replace(refs=()), twins[0], "")._replace(refs=twins)


def _own_layers(call: Call, value: Value, twin: Object, name: str) -> Value:
    """The same with new layers, which what is done to the old ones later does not reach."""
    objects = value.objects
    if len(objects) == 1 and objects[0].is_built and _is_layer(call, objects[0]):
        if value.sharding or (not name.isidentifier() and shardings_of(call.frame, value)):
            return value
        twin = twin.child(name, objects[0].cls)
        value = value._replace(refs=(twin,))
    own = partial(_own_layers, call, twin=twin, name=ELEMENT)
    return value._replace(
        items=value.items and tuple(map(own, value.items)), elem=value.elem and own(value.elem)
    )


def _twin(call: Call, source: Object) -> Object:
    frame = call.frame
    twin = frame.new_object(call.site, source.name, source.cls)
    if not source.is_built and not source.is_touched:
        return twin
    twin.is_built, twin.is_open, twin.has_buffers = (
        source.is_built,
        source.is_open,
        source.has_buffers,
    )
    twin.is_touched = True
    for owner, name in list(frame.visible_cells()) + [
        cell for cell in frame.machine.base if cell[0] is source
    ]:
        if owner is source and (value := frame.read((owner, name))) is not None:
            if call.name == "deepcopy" and value.objects and name != SHARDING:
                value = _own_layers(call, value, twin, name)
            frame.write((twin, name), value.fresh())
    return twin


def _is_layer(call: Call, obj: Object) -> bool:
    return obj.cls == MODULE or (
        isinstance(obj.cls, Class) and call.frame.machine.program.is_module(obj.cls)
    )


@handler
def do_replace(call: Call) -> Value:
    original = call.subject
    for ref in original.refs:
        if isinstance(ref, Record) and original.items and len(original.items) == len(ref.names):
            items = (
                call.keywords.get(name, item)
                for name, item in zip(ref.names, original.items, strict=True)
            )
            return original._replace(items=tuple(items))
    twin = do_copy(call)
    for name, value in call.keywords.items():
        set_attribute(call.frame, twin, name, value)
    for obj in twin.objects if call.more_keywords else ():
        obj.is_open = True
    return twin


@handler
def do_field(call: Call) -> Value:
    factory = call.get("default_factory") or call.get("factory")
    return call.invoke(factory) if factory else call.get("default") or v.PLAIN


@handler
def do_namespace(call: Call) -> Value:
    value = call.new(None, call.keywords)
    value.objects[0].is_open = call.more_keywords is not None
    return value
