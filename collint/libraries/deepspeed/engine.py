"""The DeepSpeed engine, and the managers that gather or partition parameters."""

from __future__ import annotations

from itertools import chain

from collint.domain import values as v
from collint.domain import variation
from collint.domain.extent import Extent
from collint.domain.groups import mesh_group
from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.domain.witness import Step
from collint.interpret import collectives, models
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.frame import Frame
from collint.interpret.references import Manager
from collint.interpret.truth import truth
from collint.interpret.wrapping import shardings_of, unwrapped
from collint.libraries.accelerate import plans
from collint.libraries.accelerate.prepare import EVEN
from collint.libraries.deepspeed import configs
from collint.libraries.registry import handler


def _batches(call: Call) -> Value:
    local = variation.source("data", call.site, "each rank loads its own batches")
    return v.many(Value(local), Extent(EVEN), v.STREAM).noted("loader")


def _has_accelerator(call: Call) -> bool:
    """An Accelerator, and so a Trainer, lets transformers see the ZeRO-3 config of the job."""
    names = (each.outline.mentions for each in call.frame.module.functions.values())
    return not {"Accelerator", "accelerator", "deepspeed_plugin"}.isdisjoint(chain(*names))


@handler
def do_deepspeed(call: Call) -> Value:
    plan = plans.zero_plan(call, None, call.given("config") or call.given("config_params"))
    if _has_accelerator(call) or configs.is_alive(call.frame, outlives_calls=True):
        plan = tuple(each._replace(options=each.options | {configs.SYNCS}) for each in plan)
    engine = plans.wrap(call, call.get("model") or v.PLAIN, plan)
    optimizer, scheduler = (
        v.opaque(call.frame.new_object(call.site, name)) for name in ("optimizer", "scheduler")
    )
    return v.sequence((engine, optimizer, _batches(call), scheduler), v.TUPLE)


@handler
def do_engine_loader(call: Call) -> Value:
    return _batches(call)


@handler
def do_engine_backward(call: Call) -> Value:
    own = shardings_of(call.frame, call.subject) or plans.planned(
        call, "ddp", "the engine reduces its gradients", engine=True
    )
    models.backward(call, call.get("loss", 0) or v.PLAIN, own)
    return v.PLAIN


@handler
def do_zero_init(call: Call) -> Value:
    """A model that is built inside it has its parameters broadcast, and then partitioned."""
    frame = call.frame
    enabled = truth(frame, call.get("enabled") or v.TRUE, call.site)
    is_optional = frame.arms > 0 or enabled.outcome is None
    tags = frozenset({"weak"} if is_optional and _is_for_other_scripts(frame) else ())
    before = frame.capture(
        lambda: branch(frame, enabled, lambda: collectives.emit(call, "broadcast", tags=tags))
    )
    return v.reference(Manager(before=before))


def _is_for_other_scripts(frame: Frame) -> bool:
    """Whether nothing that leads here has to do with DeepSpeed, as with a copy of transformers."""
    machine = frame.machine
    if machine.script in (None, frame.module) or configs.visible_zero3(frame) is not None:
        return False
    callers = (each.module for each in frame.stack() if each.module is not frame.module)
    return all("deepspeed" not in machine.program.libraries(each) for each in callers)


@handler
def do_inner_module(call: Call) -> Value:
    """`.module` of an unknown object, in code that uses DeepSpeed, is taken to be an engine's."""
    frame, inner = call.frame, unwrapped(call.subject)
    is_known = any(obj.is_built for obj in inner.objects) or any(
        each.gathers for each in shardings_of(frame, inner)
    )
    if (
        is_known
        or inner.sharding
        or "deepspeed" not in frame.machine.program.libraries(frame.module)
    ):
        return inner
    note = "the module inside a DeepSpeed engine keeps its ZeRO-3 hooks"
    guess = Sharding(
        "zero3",
        (Step(call.site, note),),
        reach="all",
        assumption="this engine runs ZeRO-3",
        options=frozenset({"generate-only", *([configs.SYNCS] if _has_accelerator(call) else [])}),
    )
    return inner._replace(sharding=(guess,))


@handler
def do_stage_test(call: Call) -> Value:
    note, axes = "each pipeline stage has its own answer", mesh_group("pp").axes
    call.frame.note("rank-source", call.site, note)
    return Value(variation.source("rank", call.site, note, axes=axes), v.NUMBER)
