"""A Booster wraps a model as its plugin says."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.libraries.accelerate.plans import PLAN, plan_in, planned, wrap
from collint.libraries.registry import handler


@handler
def do_booster_plugin(call: Call) -> Value:
    plan = planned(
        call, "fsdp1" if "fsdp1" in call.spec.facets else "ddp", f"{call.name} is chosen here"
    )
    return call.new(call.spec.object, {PLAN: Value(sharding=plan)})


@handler
def do_booster(call: Call) -> Value:
    return call.new(call.spec.object, {PLAN: Value(sharding=plan_in(call, call.operands))})


@handler
def do_boost(call: Call) -> Value:
    plan = plan_in(call, [call.subject]) or planned(call, "ddp", "a plugin reduces its gradients")
    model, *rest = (call.get(name) or v.NONE for name in call.spec.params)
    return v.sequence((wrap(call, model, plan), *rest), v.TUPLE)
