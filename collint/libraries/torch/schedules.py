"""A scheduler that follows a metric, and so makes the learning rate as local as that is."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.values import Value
from collint.domain.variation import UNKNOWN
from collint.interpret.assignments import set_attribute
from collint.interpret.calls import Call
from collint.libraries.registry import handler


@handler
def do_plateau(call: Call) -> Value:
    return call.new(call.spec.object, {"optimizer": call.get("optimizer") or v.PLAIN})


@handler
def do_plateau_step(call: Call) -> Value:
    metric = v.contents(call.get("metrics") or v.PLAIN)
    if metric.level < UNKNOWN:
        return v.NONE
    kept = Value(metric.through(call.site, "each rank's scheduler follows its own"), v.NUMBER)
    fields = {"best": kept, "num_bad_epochs": kept, "_last_lr": v.many(kept)}
    for name, value in fields.items():
        set_attribute(call.frame, call.subject, name, value.fresh())
    groups = v.many(v.mapping([("lr", kept)])._replace(elem=v.PLAIN))
    set_attribute(call.frame, call.field("optimizer") or v.PLAIN, "param_groups", groups)
    return v.NONE


@handler
def do_last_rates(call: Call) -> Value:
    return call.field("_last_lr") or v.many(v.FLAG)
