"""How trl gets at a model that accelerate has wrapped."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.values import Value
from collint.interpret import collectives
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.model_modes import mode_of
from collint.interpret.references import Manager
from collint.interpret.truth import truth
from collint.interpret.wrapping import shardings_of, unwrapped
from collint.libraries.accelerate import plans
from collint.libraries.accelerate.accelerator import plan_of
from collint.libraries.registry import handler


@handler
def do_unwrap_for_generation(call: Call) -> Value:
    """It gathers the parameters under ZeRO-3, unless it is told not to, and never under FSDP."""
    frame, model = call.frame, call.get("model") or v.PLAIN
    zero3 = next((each for each in shardings_of(frame, model) if each.strategy == "zero3"), None)
    wanted = truth(frame, call.get("gather_deepspeed3_params") or v.TRUE, call.site)
    if zero3 is None or wanted.outcome is False:
        return v.reference(Manager(target=unwrapped(model)))
    before = frame.capture(
        lambda: branch(frame, wanted, lambda: collectives.emit(call, "all_gather", sharding=zero3))
    )
    modes = mode_of(frame, "gathered", model) if wanted.outcome else frozenset({"maybe-gathered"})
    return v.reference(Manager(modes, unwrapped(model), before))


@handler
def do_prepare_reference(call: Call) -> Value:
    """A model that is not trained is wrapped only if the one that is trained is sharded."""
    plan = plan_of(call, call.get("accelerator") or v.PLAIN)
    sharded = tuple(each for each in plan if each.strategy in call.spec.facets)
    return plans.wrap(call, call.get("model") or v.PLAIN, sharded)
