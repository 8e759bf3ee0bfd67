"""Places at which a library that has no spec seems to take part in the training."""

from __future__ import annotations

import re
import sys
from typing import Literal

from collint.domain.values import Value
from collint.index.program import Program
from collint.index.symbols import Class, External
from collint.interpret.calls import Call
from collint.interpret.frame import Frame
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


def note_origin(frame: Frame, value: Value, what: Literal["model", "loader"]) -> bool:
    """Whether a model or a loader, of which little is known, comes from such a library."""
    program, is_noted = frame.machine.program, False
    keys = "`sharded`" if what == "model" else "`even-loaders` or `uneven-loaders`"
    for root in (obj.root for obj in value.objects if not obj.is_built):
        site = root.site
        sources: list[object] = [root.origin]
        if isinstance(root.cls, Class):
            site, sources = root.cls.site, list(program.lineage(root.cls))
        for each in sources:
            if isinstance(each, External) and is_undescribed(program, each):
                description = f"a {what} comes from {each.name}, which is not known"
                frame.note("blind-spot", site, f"{description}; declare it under {keys}")
                is_noted = True
    return is_noted
