"""Forward and backward passes: what they communicate, and what their results depend on."""

from __future__ import annotations

from collections.abc import Callable

from collint.domain import graph, variation
from collint.domain import values as v
from collint.domain.budgets import MAX_TOTAL_CUTS
from collint.domain.constants import OTHER
from collint.domain.effects import BACKWARD, Choice, Effect, Operation, Payload
from collint.domain.extent import SOME, Extent
from collint.domain.graph import FOREIGN, LISTED, UNNAMED, UNTRACED, Cut, Graph
from collint.domain.leaves import localised, mapped
from collint.domain.sharding import Sharding, Shardings
from collint.domain.values import Value
from collint.domain.variation import GIVEN, OUTPUT, PASS, SYNCED, UNIFORM, UNKNOWN, Variation
from collint.frontend.names import mentioned
from collint.interpret.calls import Call
from collint.interpret.errors import IN_STEP
from collint.interpret.failures import MEMORY
from collint.interpret.freezing import is_frozen
from collint.interpret.instances import inputs_of
from collint.interpret.model_guesses import (
    guessed_forward,
    guessed_wrapping,
    run_given_model,
    unseen_part,
)
from collint.interpret.model_modes import IN_A_LAYER, are_limited, holds
from collint.interpret.model_operations import (
    TRAINED,
    distinct_ways,
    forward_operations,
    is_evaluating,
    model_operation,
)
from collint.interpret.sequences import pass_through_layers
from collint.interpret.switches import GRADIENT_SYNC
from collint.interpret.wrapping import is_layer, may_be_a_layer, shardings_of

_FAILURES = frozenset({MEMORY, "KeyError", "IndexError"})
"""A `ValueError` from a model is mostly raised on purpose, to end the pass at some layer."""
_REDUCING = ("ddp", "fsdp1", "fsdp2", "zero3")


def forward(call: Call, module: Value, follow: Callable[[], Value] | None = None) -> Value:
    """Call a module. `follow` runs its `forward`, where that is part of the project."""
    frame, follow = call.frame, follow or pass_through_layers(call, module)
    is_weightless = bool(module.objects) and all(obj.bit == FOREIGN for obj in module.objects)
    found = () if is_weightless else shardings_of(frame, module, is_called=True)
    own = tuple(s for s in found if s.reach != "part" or follow is None)
    if any(s.strategy == "sync-batch-norm" for s in own) and is_evaluating(frame, module):
        own = tuple(s for s in own if s.strategy != "sync-batch-norm")
    modes, is_limited = frame.modes, are_limited(frame.modes)
    if is_limited and may_be_a_layer(frame, module):
        frame.modes |= {IN_A_LAYER}
    for operation in forward_operations(call, own):
        frame.note("collective", call.site, f"{call.name}(...), a forward pass")
        frame.effects.append(operation._replace(part=_field_called(call, module)))
    if not found and follow is None:
        frame.effects += guessed_forward(call, module)
        run_given_model(call)
    frame.modes |= {TRAINED} if any(s.strategy in _REDUCING for s in found) else set()
    frame.modes |= {IN_A_LAYER} if found and is_limited else set()
    result = follow() if follow else _output(call, module)
    frame.modes = modes
    is_one_of_two = len(module.objects) > 1 and module.choice.cause == "data"
    if module.choice.varies and ("picked" in module.notes or is_one_of_two):
        result = _through_one_layer(call, module.choice, result)
    if IN_STEP in frame.modes or any(s.strategy != "tensor-parallel" for s in found):
        _may_fail(call)
    reducing = tuple(
        s for s in found if s.strategy in _REDUCING and "generate-only" not in s.options
    )
    if "no-grad" in frame.modes:
        return mapped(result, lambda leaf: leaf._replace(graph=graph.DETACHED))
    if not reducing:
        return result
    result = _on_own_batch(call, result)
    reducing = tuple(_as_synced(call, each) for each in reducing)
    inputs = v.derived(call.operands).graph.modules
    traced = v.graph_of(result)
    used = traced.modules & ~inputs
    for cut in traced.cuts:
        used |= cut.missing
    marks = Graph(0, reducing, (), used)
    return mapped(result, lambda leaf: leaf._replace(graph=graph.join(leaf.graph, marks)))


def _as_synced(call: Call, wrapping: Sharding) -> Sharding:
    """With the mode, if any, that keeps this pass from reducing its gradients."""
    for mode in ("no-sync", "last-pass-sync"):
        if holds(call.frame, mode, wrapping):
            return wrapping._replace(options=wrapping.options | {mode})
    return wrapping


def _through_one_layer(call: Call, choice: Variation, result: Value) -> Value:
    """The layers that a rank does not pick are no part of its graph."""
    own = v.graph_of(result).modules & ~v.derived(call.operands).graph.modules & ~UNNAMED
    cut = Graph(cuts=(Cut(choice.witness[-1].site, choice, own, is_total=False),))

    def without(leaf: Value) -> Value:
        traced = graph.join(leaf.graph, cut)
        return leaf._replace(graph=traced._replace(modules=traced.modules & ~own))

    return mapped(result, without) if own else result


def _field_called(call: Call, module: Value) -> str:
    is_field = call.is_of_a_member and call.name not in ("forward", "__call__", "module")
    return call.name if is_field and is_layer(call.frame, module) else ""


def _on_own_batch(call: Call, result: Value) -> Value:
    """Data-parallel ranks train on different batches, even where the split has not been seen."""
    batch = next(iter(call.operands), v.NONE)
    if batch.kind != v.ANY or batch.constant is not OTHER:
        return result
    content = v.derived((*call.operands, result)).content
    if (content.varies and not content.guard) or content.traits & SYNCED:
        return result
    note = f"{call.name} trains on an input whose source is not seen"
    local = variation.source("data", call.site, note, variation.LOCAL_BY_DEFAULT).plus(OUTPUT)
    return mapped(result, lambda leaf: localised(leaf, local) if leaf.graph.modules else leaf)


def _may_fail(call: Call, *, is_on_a_batch: bool = True) -> None:
    note = f"{call.name}(...) runs on this rank's own batch"
    local = variation.source("data", call.site, note, "the error strikes only some ranks")
    if not is_on_a_batch:
        local = local.doubted(call.site, "the loss is not seen to come from a model")
    call.frame.may_raise(_FAILURES, local, call.site)


def local_input(call: Call) -> Variation:
    """What goes into a model is this rank's own, unless it is shown to be agreed."""
    inputs = (
        each
        for each in inputs_of(call)
        if (each.kind != v.TEXT or each.content.cause == "data") and "rank" not in each.notes
    )
    content = v.derived(inputs).content
    if GIVEN <= content.level <= UNKNOWN and not content.traits & SYNCED:
        note = f"the input of {call.name} comes from outside the visible program"
        return variation.source("data", call.site, note, variation.LOCAL_BY_DEFAULT)
    if content.varies and not content.traits & OUTPUT:
        return content._replace(traits=0).through(
            call.site, f"{call.name} computes from it", "data"
        )
    return content._replace(traits=0)


def _output(call: Call, module: Value) -> Value:
    machine = call.frame.machine
    bits = 0
    for obj in module.objects:
        bit = machine.bit_of(obj)
        if is_frozen(call.frame, obj):
            bit = FOREIGN
        elif obj.cls is None and not obj.is_touched and not module.sharding:
            bit = unseen_part(call)
        bits |= bit
    traced = graph.join(v.derived(inputs_of(call)).graph, Graph(bits or UNTRACED))
    first = call.at(0)
    extent = (
        Extent(first.extent.length)
        if first.kind == v.TENSOR
        and len(call.args) == 1  # What is given two tensors may be a loss.
        and first.extent.length.varies
        and not first.extent.length.traits & variation.RAGGED
        else SOME
    )
    result = Value(local_input(call).plus(OUTPUT), extent=extent, graph=traced)
    return result if extent is SOME else result._replace(kind=v.TENSOR).noted("rows-or-heads")


def backward(call: Call, loss: Value, model: Shardings = (), *, is_loss: bool = True) -> None:
    """`model` holds wrappings that are known to be involved, as an engine's own are."""
    frame, traced = call.frame, v.graph_of(loss)
    found = traced.wrappers or model or (guessed_wrapping(frame, traced) if is_loss else ())
    switch = frame.read(GRADIENT_SYNC)
    reducing = (_as_synced(call, each) for each in found if each.strategy in _REDUCING)
    is_off = switch is not None and switch.constant is False
    synced = tuple(s for s in reducing if s.gathers or not (is_off or "no-sync" in s.options))
    for each in distinct_ways(synced):
        is_last = "last-pass-sync" in each.options or bool(switch and _awaits_the_end(switch))
        tags = ["once"] if is_last and not each.gathers else []
        tags += [] if traced.wrappers or model else ["guessed"]
        operation = model_operation(call, BACKWARD, each, *tags)
        frame.note("collective", call.site, f"{call.name}(), a backward pass")
        operation = operation._replace(cuts=_cuts(loss, traced, each), payload=_lost(call, loss))
        frame.effects.append(_where_switched_on(operation, switch))
    if found:
        is_output = loss.content.level and loss.content.traits & OUTPUT
        _may_fail(call, is_on_a_batch=bool(traced.wrappers or model or is_output))


def _awaits_the_end(switch: Value) -> bool:
    """Whether it is on in the last pass, or once no items are left."""
    local = switch.content
    is_out_of_items = local.varies and local.is_positional and not local.traits & PASS
    return bool(switch.condition.final) or is_out_of_items


def _where_switched_on(reduction: Operation, switch: Value | None) -> Effect:
    """A switch that goes by the data is a test."""
    local = switch.content if switch else UNIFORM
    if not local.varies or local.is_positional:
        return reduction
    return Choice(local.witness[-1].site, (reduction,), (), local)


def _lost(call: Call, loss: Value) -> Payload | None:
    content = loss.content
    if content.level < UNKNOWN or content.traits & SYNCED:
        return None
    return Payload(mentioned(call.node), content)


def _cuts(loss: Value, traced: Graph, sharding: Sharding) -> tuple[Cut, ...]:
    """The tests that leave some of the wrapped parameters out of the loss on some ranks."""
    found = []
    for cut in traced.cuts:
        is_total = cut.is_total and not traced.modules
        is_partial = cut.missing & traced.wrapped & ~traced.modules & ~UNNAMED
        is_excused = "find-unused" in sharding.options or traced.modules & LISTED
        if is_total or (is_partial and not is_excused):
            found.append(cut._replace(is_total=is_total))
    if sum(cut.is_total for cut in found) > MAX_TOTAL_CUTS and any(e.is_of_a_term for e in found):
        missing = "it may only leave out one term of the loss"
        found = [cut._replace(variation=cut.variation.doubted(cut.site, missing)) for cut in found]
    return tuple(found)
