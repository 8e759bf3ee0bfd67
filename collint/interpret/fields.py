"""Reads an object's fields. For one made out of sight, its constructor and exports say."""

from __future__ import annotations

from collint.domain import sharding
from collint.domain import values as v
from collint.domain.join import join
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.variation import FITTED, unknown
from collint.domain.witness import Site
from collint.index.flags import Flags
from collint.index.symbols import Class
from collint.interpret.frame import Cell, Frame
from collint.interpret.instances import initialise_outside
from collint.interpret.outside import guessed, is_opaque, revived
from collint.interpret.static import weakened


def read_field(frame: Frame, obj: Object, cls: Class, name: str, site: Site) -> Value | None:
    value = _stored(frame, obj, cls, name, site)
    if value is None or value.constant is not False:
        return value
    raiser = frame.machine.program.service(Flags).raiser(cls, name)
    if raiser is None or raiser in frame.machine.reached:
        return value
    missing = f"{raiser.key} can set `{name}`, and its call is not seen"
    return Value(unknown(raiser.site, missing), v.NUMBER)


def _stored(frame: Frame, obj: Object, cls: Class, name: str, site: Site) -> Value | None:
    machine, cell = frame.machine, (obj, name)
    if obj.is_built:
        value = frame.load(cell)
        if value is None:
            return None if machine.script else _exported(frame, obj, cls, name, None)
        return weakened(value, obj.child(name)) if obj.is_open and value.kind < v.TUPLE else value
    initialise_outside(frame, obj)
    if cell not in machine.prepared and obj not in machine.initialising:
        machine.prepared.add(cell)
        start = _starting_value(frame, obj, cls, name, site)
        if start is not None and start is not machine.base.get(cell):
            machine.base[cell] = start
            _forget(frame, cell)
    return frame.load(cell)


def _starting_value(frame: Frame, obj: Object, cls: Class, name: str, site: Site) -> Value | None:
    """What a field holds when a method is called at some unknown time."""
    machine = frame.machine
    value = machine.base.get((obj, name))
    if value is not None and (
        value.is_none or value.kind > v.TUPLE or machine.program.is_reassigned(cls, name)
    ):
        value = weakened(value, obj.child(name))
    value = _exported(frame, obj, cls, name, value)
    return guessed(frame, value, name, site) if value and is_opaque(value) else value


def _forget(frame: Frame, cell: Cell) -> None:
    for each in frame.stack():
        each.reads.pop(cell, None)


def _exported(
    frame: Frame, obj: Object, cls: Class, name: str, value: Value | None
) -> Value | None:
    """Add what other code has been seen to store in this field of the class's instances."""
    machine = frame.machine
    family = [cls] if obj.is_built else [*machine.program.subclasses(cls), cls]
    family += (base for base in machine.program.lineage(cls)[1:] if isinstance(base, Class))
    is_at_home = machine.home in (frame.module, cls.module)
    facts = (machine.exports.get(each, name, is_at_home=is_at_home) for each in family)
    for fact in filter(None, facts):
        known = revived(frame, fact, obj.child(name))
        if value is None or (is_opaque(value) and not value.sharding):
            value = known
        elif value.kind == v.STREAM and (value.extent.is_endless or _is_evened(value)):
            continue  # What was stored on the way there has been replaced.
        elif value.kind == known.kind or not known.refs:
            value = join(value, known._replace(refs=() if value.refs else known.refs))
        else:
            value = value._replace(sharding=sharding.join(value.sharding, known.sharding))
    return value


def _is_evened(stream: Value) -> bool:
    return bool(stream.extent.length.traits & FITTED) and not stream.extent.length.varies
