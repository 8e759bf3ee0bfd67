"""Copies of objects, and records that are made from their fields."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.index.symbols import Class
from collint.interpret.assignments import set_attribute
from collint.interpret.calls import Call
from collint.interpret.frame import SHARDING
from collint.interpret.references import Record
from collint.libraries.registry import handler


@handler
def do_copy(call: Call) -> Value:
    """A copy has the fields of the original, and is not wrapped by what happens to that later."""
    original = call.subject
    kinds = {(source.name, source.cls) for source in original.objects}
    # Sources of one name and class would get one twin, with the fields of the last.
    if not kinds or len(kinds) < len(original.objects) or original.kind != v.ANY:
        return original.fresh()
    return original._replace(refs=tuple(_twin(call, source) for source in original.objects))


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
            if (
                call.name == "deepcopy"
                and len(value.objects) == 1
                and name != SHARDING
                and not value.sharding
            ):
                obj = value.objects[0]
                value = (
                    value._replace(refs=(twin.child(name, obj.cls),))
                    if obj.is_built and _is_layer(call, obj)
                    else value
                )
            frame.write((twin, name), value.fresh())
    return twin


def _is_layer(call: Call, obj: Object) -> bool:
    return obj.cls == "torch.nn.Module" or (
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
