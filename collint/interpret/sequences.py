"""A module that is a list of layers, as `nn.Sequential` is, runs them in turn."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from collint.domain import values as v
from collint.domain.values import Value
from collint.index.layers import Layers
from collint.index.symbols import Class
from collint.interpret.calls import Call
from collint.interpret.frame import BASE, Frame
from collint.interpret.wrapping import in_place


def pass_through_layers(call: Call, module: Value) -> Callable[[], Value] | None:
    """Its forward pass, if it is such a module and some layer may do more than compute."""
    layers = _layers(call.frame, module)
    if not any(_matters(call.frame, each) for each in layers):
        return None
    return partial(reduce, lambda value, layer: call.invoke(layer, value), layers, call.at(0))


def _layers(frame: Frame, module: Value) -> list[Value]:
    heirs = [obj for obj in module.objects if isinstance(obj.cls, Class)]
    whole = frame.read((heirs[0], BASE)) if heirs else module
    return list(whole.parts()) if whole and whole.kind == v.LIST else []


def _matters(frame: Frame, layer: Value) -> bool:
    if layer.sharding or in_place(frame, layer):
        return True
    traits = frame.machine.program.service(Layers).traits
    if any(isinstance(obj.cls, Class) and not traits(obj.cls).is_plain for obj in layer.objects):
        return True
    return layer.kind == v.LIST and any(_matters(frame, each) for each in layer.parts())
