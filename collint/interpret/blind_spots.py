"""Calls by which a library that has no spec seems to take part in the training."""

from __future__ import annotations

import re
import sys

from collint.index.program import Program
from collint.index.symbols import External
from collint.interpret.calls import Call
from collint.interpret.wrapping import shardings_of

_DECLARATIONS = (
    (r"barrier|rendezvous|all_?(reduce|gather)|reduce_scatter|all_to_all", "collectives"),
    (r"^(get_)?(global_|local_|world_)?(rank|ordinal)$|^is_(main|master)", "rank-sources"),
)


def is_undescribed(program: Program, symbol: External) -> bool:
    root = symbol.name.partition(".")[0]
    is_known = root in program.specs.roots or root in sys.stdlib_module_names
    return root.isidentifier() and not is_known


def note_call(call: Call, callee: External) -> None:
    frame = call.frame
    if not is_undescribed(frame.machine.program, callee):
        return
    last = callee.name.rpartition(".")[2]
    key = next((key for pattern, key in _DECLARATIONS if re.search(pattern, last)), None)
    if key is not None:
        advice = f"if it is what its name suggests, declare it under `{key}`"
        frame.note("blind-spot", call.site, f"{callee.name} is not known; {advice}")
    elif any(way.gathers for each in call.operands for way in shardings_of(frame, each)):
        advice = "if it runs or saves the model, declare it under `collectives`"
        frame.note("blind-spot", call.site, f"{callee.name} gets a sharded model; {advice}")
