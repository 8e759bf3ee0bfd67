"""A tracker's current run is None in each process that has started none, mostly all but one."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.interpret.frame import PROCESS, Cell
from collint.libraries.registry import handler


def _started(call: Call) -> Cell:
    return (PROCESS, f"<?{call.spec.name.partition('.')[0]} run>")


@handler
def do_start_run(call: Call) -> Value:
    call.frame.write(_started(call), v.TRUE)
    return v.opaque(call.frame.new_object(call.site, "run"))


@handler
def do_current_run(call: Call) -> Value:
    started = call.frame.read(_started(call)) or v.FLAG
    return Value(literals=(OTHER, None), sample=started.sample, choice=started.content)
