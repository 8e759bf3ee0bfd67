"""`wrap` shards a module that is built inside `enable_wrap`, and does nothing elsewhere."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.domain.witness import Step
from collint.interpret.calls import Call
from collint.interpret.references import Manager
from collint.interpret.wrapping import wrap_in_place, wrapper
from collint.libraries.registry import handler
from collint.libraries.torch_distributed.wrappers import FSDP, data_group

_ENABLED, _IN_SUBGROUP = "wrapping", "wrapping-in-subgroup"


@handler
def do_enable_wrap(call: Call) -> Value:
    is_world = call.given("process_group") is None and call.more_keywords is None
    return v.reference(Manager(frozenset({_ENABLED} if is_world else {_ENABLED, _IN_SUBGROUP})))


@handler
def do_wrap_if_enabled(call: Call) -> Value:
    frame, module = call.frame, call.get("module") or v.PLAIN
    is_enabled = _ENABLED in frame.modes
    is_world = is_enabled and _IN_SUBGROUP not in frame.modes
    group = data_group(call.given("process_group") or (None if is_world else v.PLAIN))
    witness = (
        Step(call.site, "FSDP shards its parameters, and gathers them for each forward pass"),
    )
    assumption = "" if is_enabled else "the model is built inside enable_wrap"
    sharding = Sharding("fsdp1", witness, group, assumption=assumption)
    if call.spec.member == "auto_wrap":
        return wrap_in_place(frame, module, sharding._replace(reach="parts"))
    return wrapper(frame, module, sharding._replace(api=FSDP))
