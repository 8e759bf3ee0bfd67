"""`wandb.run` is None in each process that has not called `init`, mostly all but the main one."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.interpret.frame import PROCESS
from collint.libraries.registry import handler

_STARTED = (PROCESS, "<?wandb run>")


@handler
def do_start_run(call: Call) -> Value:
    call.frame.write(_STARTED, v.TRUE)
    return v.opaque(call.frame.new_object(call.site, "run"))


@handler
def do_current_run(call: Call) -> Value:
    started = call.frame.read(_STARTED) or v.FLAG
    return Value(literals=(OTHER, None), sample=started.sample, choice=started.content)
