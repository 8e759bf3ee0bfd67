"""The fields of the project's own objects.

An instance has a cell for each field. The generic instance of its class sees what any instance
stores, and what a method stores on the generic instance is seen by them all.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from collint.analysis.domain import facets as f
from collint.analysis.domain.fading import filed
from collint.analysis.domain.merging import settle
from collint.analysis.domain.values import NONE, Value
from collint.analysis.interpreter.frame import Frame, Stored
from collint.analysis.interpreter.variables import signalled
from collint.analysis.program.symbols import Class, Instance, Module, Ref

_CONSTRUCTORS = ("__init__", "__post_init__")
_ANYWHERE = "<any object>"


def read_field(frame: Frame, instance: Instance, name: str) -> Value | None:
    heap, context = frame.engine.heap, frame.context
    value = heap.read(instance, name, context)
    if not instance.is_generic and (value is None or name in instance.cls.module.tree.mutated):
        shared = heap.read(instance.cls, name, context)
        if shared is not None:
            value = shared if value is None else settle(value, shared)
    if value is not None and value.const is None and heap.read(_ANYWHERE, name, context):
        return value.without_const()
    return value


def read_inherited(frame: Frame, instance: Instance, name: str) -> Value | None:
    """What the methods of its classes store in this field of other objects."""
    for base in frame.engine.project.lineage(instance.cls):
        if isinstance(base, Class):
            value = frame.engine.heap.read(base.generic, name, frame.context)
            if value is not None:
                return value.without_const()
    return None


def holders(owner: Value) -> list[Ref]:
    return [ref for ref in owner.refs if isinstance(ref, Instance | Class | Module)]


def write_field(frame: Frame, owners: Sequence[Ref], name: str, value: Value, key: str) -> None:
    """Store a field. `key` is its spelling, under which this function tracks it exactly."""
    heap = frame.engine.heap
    frame.writes |= heap.bit(name)
    value = signalled(frame, value) if frame.function.code.name not in _CONSTRUCTORS else value
    if key:
        if key not in frame.stored:
            cell = heap.cell(owners[0], name)
            before = NONE if cell.was_none and not value.flags & f.SCALAR else cell.value
            write = partial(_write, frame, owners, name)
            frame.stored[key] = Stored(heap.bit(name), before, write)
        frame.env[key] = value
    _write(frame, owners, name, value)


def _write(frame: Frame, owners: Sequence[Ref], name: str, value: Value) -> None:
    heap, function = frame.engine.heap, frame.function
    if value.const is not None and name in frame.module.tree.mutated:
        value = value.without_const()
    own = filed(value)
    for owner in owners:
        if not (isinstance(owner, Instance) and owner.is_generic):
            heap.write(owner, name, own)
        if not isinstance(owner, Instance):
            continue
        cls, definer = owner.cls, function.owner
        shared = filed(value, among_many=True) if cls.is_common else own
        heap.write(cls.generic, name, shared)
        if owner.is_generic and function.code.name not in _CONSTRUCTORS:
            heap.write(cls, name, shared)
        if definer is not None and definer is not cls and definer in (cls.lineage or ()):
            heap.write(definer.generic, name, shared)


def write_unknown(frame: Frame, name: str) -> None:
    """A field of some unknown object is set, so no field of that name is surely None."""
    frame.engine.heap.raise_flag(_ANYWHERE, name)
