"""The calls that fixes insert. Each votes, and gives all voters the same answer."""

from __future__ import annotations

from collint.domain import graph, variation
from collint.domain import values as v
from collint.domain.effects import FORWARD
from collint.domain.extent import Extent
from collint.domain.graph import Graph
from collint.domain.groups import WORLD, Group, synchronised
from collint.domain.join import join
from collint.domain.values import Value
from collint.domain.variation import FITTED, OUTPUT, TOKEN
from collint.interpret import collectives, containers
from collint.interpret.calls import Call
from collint.interpret.model_modes import holds, mode_of
from collint.interpret.model_operations import model_operation
from collint.interpret.references import Manager
from collint.interpret.wrapping import shardings_of
from collint.libraries.python.iterators import stream_of
from collint.libraries.registry import handler


def _vote(call: Call) -> Group:
    """With `model=`, the voters are found at run time, and there are none if it is not wrapped."""
    model, group = call.given("model"), collectives.group_of(call.get("group"))
    if model is None:
        collectives.emit(call, "all_reduce", group)
        return group
    for each in shardings_of(call.frame, model)[:1]:
        collectives.emit(call, "all_reduce", sharding=each)
    return WORLD


@handler
def do_vote(call: Call) -> Value:
    return Value(
        synchronised(v.contents(call.at(0)), _vote(call), call.site).minus(FITTED), v.NUMBER
    )


@handler
def do_synced_iter(call: Call) -> Value:
    source, groups = stream_of(call, call.at(0)), []
    pull = call.frame.capture(lambda: groups.append(_vote(call)))
    length = synchronised(source.extent.length, groups[0], call.site).plus(FITTED)
    item = containers.element(source)
    if call.name == "padded_iter":
        is_real = variation.source(
            "data", call.site, "only the ranks that have run out get fillers"
        )
        item = v.sequence((item, Value(is_real, v.NUMBER)), v.TUPLE)
    extent = Extent(length, order=source.extent.order)
    return v.many(item, extent, v.STREAM)._replace(pull=source.pull + pull)


@handler
def do_synced_next(call: Call) -> Value:
    source = stream_of(call, call.at(0))
    call.frame.effects += source.pull
    _vote(call)
    item = containers.element(source)
    return join(item, call.args[1]) if len(call.args) > 1 else item


def _step(call: Call, model: Value) -> None:
    for each in shardings_of(call.frame, model):
        if each.gathers and not holds(call.frame, "lockstep", each):
            call.frame.effects.append(model_operation(call, FORWARD, each, "no-grad"))
            return


@handler
def do_lockstep(call: Call) -> Value:
    """All ranks must enter it. Inside, each may run the model as often as it likes."""
    model = call.get("model", 0) or v.PLAIN
    before = call.frame.capture(lambda: _step(call, model))
    return v.reference(Manager(mode_of(call.frame, "lockstep", model), before=before))


@handler
def do_synced_model(call: Call) -> Value:
    return call.new("collint_runtime.SyncedModel", {"<model>": call.get("model", 0) or v.PLAIN})


@handler
def do_synced_generate(call: Call) -> Value:
    _step(call, (call.field("<model>") if call.receiver else call.get("model", 0)) or v.PLAIN)
    local = variation.source("data", call.site, "each rank generates its own tokens")
    return Value(local.plus(TOKEN | OUTPUT), v.TENSOR, extent=Extent(inner=local))


@handler
def do_zero_loss(call: Call) -> Value:
    traced = v.derived(call.operands).graph
    return Value(kind=v.TENSOR, graph=graph.join(traced, Graph(graph.UNTRACED)))
