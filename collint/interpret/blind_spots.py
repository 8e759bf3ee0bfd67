"""Places where a library that has no spec seems to take part in the training."""

from __future__ import annotations

import re
import sys

from collint.index.program import Program
from collint.index.symbols import Class, External
from collint.interpret.calls import Call
from collint.interpret.frame import Machine, Note
from collint.interpret.wrapping import shardings_of

_DECLARATIONS = (
    (r"barrier|rendezvous|all_?(reduce|gather)|reduce_scatter|all_to_all", "collectives"),
    (r"^(get_)?(global_|local_|world_)?(rank|ordinal)$|^is_(main|master)", "rank-sources"),
)
_HOOK = re.compile(r"(train|training|validation|eval)_step$|compute_loss$")


def _is_undescribed(program: Program, symbol: External) -> bool:
    root = symbol.name.partition(".")[0]
    return root not in program.specs.roots and root not in sys.stdlib_module_names


def note_call(call: Call, callee: External) -> None:
    frame = call.frame
    if not _is_undescribed(frame.machine.program, callee):
        return
    last = callee.name.rpartition(".")[2]
    key = next((key for pattern, key in _DECLARATIONS if re.search(pattern, last)), None)
    if key is not None:
        advice = f"if it is what its name suggests, declare it under `{key}`"
        frame.note("blind-spot", call.site, f"{callee.name} is not known; {advice}")
    elif any(way.gathers for each in call.operands for way in shardings_of(frame, each)):
        advice = "if it runs or saves the model, declare it under `collectives`"
        frame.note("blind-spot", call.site, f"{callee.name} gets a sharded model; {advice}")


def note_class(machine: Machine, cls: Class) -> None:
    hook = next(filter(_HOOK.search, cls.methods), None)
    for base in machine.program.lineage(cls) if hook else ():
        if isinstance(base, External) and _is_undescribed(machine.program, base):
            advice = "describe its hooks in a file under `models`"
            description = f"{base.name} is not known, and seems to call {hook}; {advice}"
            machine.notes.add(Note("blind-spot", cls.site, description))
