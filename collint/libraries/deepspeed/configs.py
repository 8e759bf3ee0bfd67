"""The ZeRO-3 config that transformers can see. It holds it by a weak reference."""

from __future__ import annotations

from collections.abc import Iterator

from collint.domain import values as v
from collint.domain.sharding import Sharding, Shardings
from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.interpret.frame import PROCESS, Frame
from collint.interpret.references import objects_in

SYNCS = "syncs-generate"
_CONFIG = (PROCESS, "<?zero3 config>")


def announce(call: Call, holder: Value, plan: Shardings) -> None:
    """transformers sees this plan for as long as the program keeps `holder`."""
    if not call.is_statement:
        call.frame.write(_CONFIG, holder._replace(sharding=plan))


def is_alive(frame: Frame, *, outlives_calls: bool = False) -> bool:
    holders = (frame.read(_CONFIG) or v.PLAIN).objects
    held = _held(frame, with_variables=not outlives_calls) if holders else ()
    return any(obj in holders for value in held for obj in objects_in(value))


def visible_zero3(frame: Frame) -> Sharding | None:
    ways = (frame.read(_CONFIG) or v.PLAIN).sharding if is_alive(frame) else ()
    return next((each for each in ways if each.strategy == "zero3"), None)


def _held(frame: Frame, *, with_variables: bool) -> Iterator[Value]:
    for cells in (frame.visible_cells(), frame.machine.base):
        yield from (value for cell, value in cells.items() if cell != _CONFIG)
    for running in frame.stack() if with_variables else ():
        yield from running.variables.values()
