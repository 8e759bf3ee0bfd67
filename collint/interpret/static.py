"""Runs what a process does once, ahead of any entry point: imports, class bodies, decorators."""

from __future__ import annotations

from collections.abc import Callable

from collint.domain import values as v
from collint.domain.budgets import MAX_REGISTRANTS
from collint.domain.constants import OTHER
from collint.domain.extent import Extent
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.variation import KEYS, OUTSIDE, UNIFORM
from collint.frontend.nodes import TOP_LEVEL
from collint.index.symbols import Class, Function, Module
from collint.interpret.frame import Frame, Machine
from collint.interpret.refusals import refused


def once(
    machine: Machine, key: object, code: Function | Class, compute: Callable[[Frame], Value]
) -> Value:
    """Its writes are there for every entry point. Its effects are judged where it is written."""
    if key not in machine.constants:
        machine.constants[key] = v.PLAIN  # Something that needs itself ends here.
        frame = Frame(machine, code, context=machine.context(key))
        script, machine.script = machine.script, None
        machine.constants[key] = compute(frame)
        machine.script = script
        machine.base.update(frame.cells)
    return machine.constants[key]


def import_module(machine: Machine, module: Module) -> None:
    top = module.functions.get(TOP_LEVEL)
    if top is None or module in machine.prepared or module is machine.script:
        return
    machine.prepared.add(module)

    def run(frame: Frame) -> Value:
        outer, machine.is_importing = machine.is_importing, True
        frame.run(top.code.body)
        machine.is_importing = outer
        machine.excluded.update(refused(tuple(frame.effects)))
        return v.NONE

    once(machine, module, top, run)


def fill_registry(machine: Machine, module: Module, registry: Value | None) -> None:
    """Import the modules that may add to a table or an object which `module` holds."""
    if registry is None or machine.is_registering or (module, "registry") in machine.prepared:
        return
    if registry.kind in (v.DICT, v.LIST) or any(isinstance(o.cls, Class) for o in registry.objects):
        others = machine.program.registrants(module)
        is_script = machine.entry is not None and machine.entry.key == TOP_LEVEL
        if is_script or len(others) <= MAX_REGISTRANTS:
            machine.prepared.add((module, "registry"))
            for other in others:
                import_module(machine, other)


def weakened(value: Value, stand_in: Object) -> Value:
    """What is left of a starting value that code out of sight may have changed."""
    if value.is_none or value.constant is not OTHER:
        return v.opaque(stand_in)
    if value.kind > v.TUPLE and (value.extent.sample == 0 or _is_unfilled(value)):
        elem = value.elem or v.opaque(stand_in.child("[]"), v.EXTERNAL.content)
        keys = OUTSIDE.plus(KEYS) if "defaulting" in value.notes else UNIFORM
        extent = Extent(keys, order=value.extent.order)
        return value._replace(items=None, entries=None, elem=elem, extent=extent)
    return value


def _is_unfilled(table: Value) -> bool:
    return "defaulting" in table.notes and not table.entries and table.key is None
