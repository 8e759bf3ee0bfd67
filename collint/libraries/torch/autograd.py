"""Gradients, backward passes and the modes that turn them off."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.effects import reductions
from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.domain.variation import UNIFORM
from collint.domain.witness import Step
from collint.interpret import containers, models
from collint.interpret.calls import Call
from collint.interpret.references import Manager
from collint.interpret.unknown_calls import call_unknown
from collint.interpret.wrapping import shardings_of, wrap_in_place, wrappings_nearby
from collint.libraries.registry import handler


@handler
def do_gradient(call: Call) -> Value:
    """Under FSDP1 each rank has the gradients of its own part. DDP makes them equal.

    FSDP2 gathers them for some operations, and for others gives a result of the rank's own part.
    ZeRO-3 keeps its parts elsewhere, and clears this field on all ranks alike.
    """
    parameter = call.subject
    shard = next((each for each in parameter.sharding if each.strategy == "fsdp1"), None)
    if shard is None and (pieces := tuple(s for s in parameter.sharding if s.strategy == "fsdp2")):
        unsure = variation.unknown(call.site, "this may be only the rank's shard of a gradient")
        return Value(unsure, v.TENSOR, (OTHER, None), sharding=pieces)
    if shard is None:
        is_reduced = parameter.sharding or wrappings_nearby(call.frame)
        content = UNIFORM if is_reduced else UNIFORM.plus(variation.GRADIENT)
        content = parameter.content if parameter.content.varies else content
        return Value(content, v.TENSOR, (OTHER, None))
    local = variation.source(
        "data", call.site, "each rank has the gradients of its own shard", shard.assumption
    ).under(shard.premises)
    return Value(
        local, v.TENSOR, (OTHER, None), choice=local.assuming("some shards of it are empty")
    )


@handler
def do_gradient_norm(call: Call) -> Value:
    """Only FSDP1's own method adds up the norms of its shards. This function sees one shard."""
    parameter = containers.any_value(call.get(call.spec.of) or v.PLAIN)
    shard = next((each for each in parameter.sharding if each.strategy == "fsdp1"), None)
    if shard is None:
        is_local = parameter.content.varies and not parameter.sharding
        return Value(parameter.content if is_local else variation.AGREED, v.TENSOR)
    note = "under FSDP this is the norm of each rank's own shard"
    local = variation.source("data", call.site, note, shard.assumption)
    return Value(local.under(shard.premises), v.TENSOR)


@handler
def do_has_graph(call: Call) -> Value:
    """Code asks this of a loss to tell the mode, or to find a batch with nothing to learn."""
    loss = call.subject
    if not loss.graph.wrappers or not loss.content.varies:
        return v.PLAIN
    lost = variation.unknown(call.site, "only some batches may give a loss without a graph")
    return Value(lost, v.NUMBER, (OTHER, None), choice=lost)


@handler
def do_backward(call: Call) -> Value:
    subject = call.subject
    if call.receiver is not None and call.args and (subject.refs or subject.sharding):
        models.backward(
            call, call.args[0], shardings_of(call.frame, subject)
        )  # An engine's method.
    else:
        # What is handed its gradient is an activation, of a stage or of an operator under test.
        seed = call.given("grad_tensors") or call.given("gradient")
        models.backward(call, subject, is_loss=seed is None)
    return v.NONE


@handler
def do_gradient_hook(call: Call) -> Value:
    """A hook that all-reduces the gradients of a model's parameters does the work of DDP."""
    frame, parameter, hook = call.frame, call.subject, call.get("hook")
    if hook is not None and parameter.key is not None and not parameter.sharding:
        before, raised = frame.snapshot(), len(frame.pending)
        effects = frame.capture(lambda: call.invoke(hook, parameter))
        frame.restore(before)
        del frame.pending[raised:]
        if any(each.group.role == "world" for each in reductions(effects)):
            wrap_in_place(frame, parameter.key, _by_hand(call))
    return call_unknown(call, None)


def _by_hand(call: Call) -> Sharding:
    """A class with a `no_sync` of its own turns the hook off in a way that is not followed."""
    owner = call.frame.function and call.frame.function.owner
    has_switch = owner and call.frame.machine.program.method(owner, "no_sync")
    options = frozenset({"find-unused", *(["distant"] if has_switch else [])})
    witness = (Step(call.site, "this hook reduces its gradients across ranks"),)
    return Sharding("ddp", witness, assumption="the hook is on in this pass", options=options)


@handler
def do_after_backward(call: Call) -> Value:
    """What a hook queues runs at the end of the same backward pass."""
    call.invoke(call.at(0))
    return v.NONE


@handler
def do_is_grad_enabled(call: Call) -> Value:
    return v.FALSE if "no-grad" in call.frame.modes else v.FLAG


@handler
def do_set_grad(call: Call) -> Value:
    return v.reference(Manager(frozenset({"no-grad"} if call.flag("mode") is False else ())))
