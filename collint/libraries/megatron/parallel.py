"""Megatron's data groups, parallel layers and schedules."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.groups import Group, mesh_group
from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.domain.variation import Variation
from collint.domain.witness import Step
from collint.interpret import collectives
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.truth import truth
from collint.interpret.unknown_calls import call_unknown
from collint.interpret.wrapping import wrap_in_place
from collint.libraries.registry import handler


def _data_group(call: Call, *more: str) -> Group:
    return mesh_group(*call.spec.axis.split(), *more)._replace(role="model")


@handler
def do_data_axis_group(call: Call) -> Value:
    """A group whose ranks hold different data."""
    more = ["context"] if call.flag("with_context_parallel") else []
    return v.reference(_data_group(call, *more))


@handler
def do_axis_leader(call: Call) -> Value:
    """A global rank. All that matters of it is along which axes a rank can be that one or not."""
    axes = collectives.group_for(call).axes
    return Value(Variation(axes=axes), v.NUMBER, notes=frozenset({"leader"}))


@handler
def do_parallel_layer(call: Call) -> Value:
    witness = (Step(call.site, f"{call.name} communicates in its tensor-parallel group"),)
    sharding = Sharding("tensor-parallel", witness, collectives.group_for(call))
    return wrap_in_place(call.frame, call.new(call.spec.object), sharding)


@handler
def do_backward_only(call: Call) -> Value:
    """A mapping whose collective follows in the backward pass, if there is one."""
    if "no-grad" not in call.frame.modes:
        group, assumption = collectives.group_for(call), "a backward pass follows"
        collectives.emit(call, "backward", group, assumption=assumption)
    return v.derived([call.subject], v.TENSOR)


@handler
def do_forward_backward(call: Call) -> Value:
    """One step of a schedule. Only a backward pass reaches across the data axis."""
    collectives.emit(call, "forward", mesh_group("tensor", "pipeline"))
    only_forward = truth(call.frame, call.get("forward_only") or v.FALSE, call.site)
    branch(
        call.frame,
        only_forward.negated(),
        lambda: collectives.emit(call, "backward", _data_group(call)),
    )
    return call_unknown(call.with_args(call.args), None)


@handler
def do_load_sharded(call: Call) -> Value:
    validates = truth(call.frame, call.get("validate_access_integrity") or v.TRUE, call.site)
    branch(call.frame, validates, lambda: collectives.emit(call, "all_gather"))
    return v.opaque(call.frame.new_object(call.site, call.name))
