"""Frameworks that wrap the model for their user: accelerate, Lightning and the Trainer.

Their objects carry the wrapping that they will apply in a hidden attribute.
"""

from __future__ import annotations

import re

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.effects import Certainty, Op
from collint.analysis.domain.values import NONE, OPAQUE, PLAIN, Value, Why, join_optional
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.calls import invoke
from collint.analysis.library.builtins import callback, first
from collint.analysis.library.loaders import distributed, is_iterable_style, local_batch
from collint.analysis.library.sharding import witness, wrap, zero_flags
from collint.analysis.program import syntax
from collint.analysis.program.models import Model
from collint.frontend.ir import Node

_PLAN = ".<wrapping>"
_PARALLELIZE = ".<parallelize>"
_UNEVEN = ".<uneven batches>"
_LOGGER, _SYNCED = "<lightning>", "<synced metrics>"
_FSDP = f.FSDP1 | f.CHILDREN
_NOT_A_MODEL = re.compile(r"optim|sched|^opt$|^lr_", re.IGNORECASE)
_A_LOADER = re.compile(r"loader|^\w*_?dl$|data", re.IGNORECASE)


def _planned(flags: int, how: Why | None) -> Value:
    return Value(0, entries={_PLAN: Value(flags, how=how)})


def do_plan(call: Call, model: Model) -> Value:
    """A plugin or strategy. `facets` is the wrapping that it stands for."""
    flags, launch = model.facets, None
    if flags & f.ZERO3:
        stage = call.given("zero_stage") or call.given("stage")
        config = call.given("hf_ds_config") or call.given("config")
        is_default = stage is None and config is None and call.more_keywords is None
        flags, launch = (f.DDP, None) if is_default else zero_flags(call, stage, config)
        flags |= f.ENGINE
    elif call.const("fsdp_version") == 2:
        flags = flags & ~f.FSDP1 | f.FSDP2
    plan = _planned(flags, witness(call, f"sharded by this {call.name}")._replace(previous=launch))
    function = call.given("parallelize_fn")
    return plan if function is None else plan.with_entry(_PARALLELIZE, function)


def do_framework(call: Call, model: Model) -> Value:
    """An Accelerator, a Fabric or a Trainer, which takes on the plans among its arguments."""
    entries: dict[str, Value] = {}
    for value in call.values():
        for name in (_PLAN, _PARALLELIZE, _UNEVEN):
            if found := join_optional(entries.get(name), value.entry(name)):
                entries[name] = found
    name = str(call.const("strategy"))
    if "fsdp" in name or "deepspeed" in name:
        flags = _FSDP if "fsdp" in name else f.ENGINE | (f.ZERO3 if "stage_3" in name else f.DDP)
        entries[_PLAN] = Value(flags, how=witness(call, f"the strategy {name!r} is chosen here"))
    if call.const("even_batches") is False:
        entries[_UNEVEN] = Value(f.LENGTH, call.why("even_batches=False leaves the ranks uneven"))
    return Value(0, entries=entries)


def _plan(call: Call, model: Model) -> Value:
    """How the receiver wraps models: as its source says, or else as a launch config may."""
    plan = call.receiver.entry(_PLAN) if call.receiver else None
    auto_sync = 0 if model.name.startswith("lightning") else f.AUTO_SYNC
    if plan is not None:
        return plan.plus(auto_sync if plan.flags & f.ZERO3 else 0)
    launch = call.frame.launch
    if auto_sync and launch.zero3 is not None:
        return Value(f.ZERO3 | f.DDP | f.ENGINE | f.ASSUMED | auto_sync, how=launch.zero3)
    if auto_sync and launch.fsdp is not None:
        return Value(_FSDP | f.DDP | f.ASSUMED, how=launch.fsdp)
    if auto_sync and launch.deepspeed is not None:
        return Value(f.DDP | f.ENGINE | f.ASSUMED, how=launch.deepspeed)
    return Value(f.DDP)


def _prepared_model(call: Call, model: Model, value: Value) -> Value:
    function = call.receiver.entry(_PARALLELIZE) if call.receiver else None
    if function is not None:
        result = callback(call, function, value, PLAIN)
        if result.flags & f.SHARDED:
            return result
    plan = _plan(call, model)
    how = witness(call, f"wrapped here by {call.name}")._replace(previous=plan.how)
    flags = plan.flags & f.WRAPPING if plan.flags & f.SHARDED else f.DDP
    return wrap(call, value, flags, how)


def _prepared_loader(call: Call, value: Value, *, dispatches: bool) -> Value:
    uneven = call.receiver.entry(_UNEVEN) if call.receiver else None
    if is_iterable_style(call, value):
        return distributed(call, value.minus(f.LENGTH) if dispatches else value, evens=dispatches)
    if uneven is not None:
        return distributed(call, value, evens=False).minus(f.EVEN).plus(f.LENGTH, uneven.why)
    return distributed(call, value, evens=True)


def _prepared(call: Call, model: Model, value: Value, node: Node | None) -> Value:
    label = syntax.label(node)
    if value.const is None:
        return value
    if value.flags & f.STREAM or (not value.flags & f.MODULE and _A_LOADER.search(label)):
        return _prepared_loader(call, value, dispatches=model.name.startswith("accelerate"))
    if value.flags & f.MODULE or not (value.refs or _NOT_A_MODEL.search(label)):
        return _prepared_model(call, model, value)
    return value


def do_prepare(call: Call, model: Model) -> Value:
    pairs = zip(call.args, call.nodes, strict=True)
    if "loader" in call.name:
        dispatches = model.name.startswith("accelerate")
        results = [_prepared_loader(call, value, dispatches=dispatches) for value in call.args]
    else:
        results = [_prepared(call, model, value, node) for value, node in pairs]
    if call.more_args is not None or not results:
        return OPAQUE
    is_single = len(results) == 1 or call.name in ("prepare_model", "prepare_data_loader")
    return results[0] if is_single else Value(f.LIST, items=tuple(results))


def do_launched_model(call: Call, model: Model) -> Value:
    """The model that a Trainer holds."""
    plan = _plan(call, model)
    flags = plan.flags & f.WRAPPING if plan.flags & f.SHARDED else f.DDP
    how = call.why("the Trainer wraps its model as the launch says")._replace(previous=plan.how)
    return Value(f.MODULE | flags, how=how)


def do_sharded_save(call: Call, model: Model) -> Value:
    """A call that is local under DDP, and collective under FSDP or DeepSpeed."""
    plan = _plan(call, model)
    certainty, assumption = Certainty.VISIBLE, ""
    if plan.flags & f.ASSUMED or not plan.flags & (f.SHARDED | f.ENGINE):
        certainty = Certainty.ASSUMED if plan.flags & f.ASSUMED else Certainty.WEAK
        assumption = "the job is launched with DeepSpeed or FSDP"
    how = plan.how or call.why("it communicates under DeepSpeed and FSDP")
    call.frame.note("collective", call.line, call.name)
    call.frame.emit(Op(call.name, effects.WORLD, (call.site,), certainty, assumption, how))
    return PLAIN


def do_launch(call: Call, model: Model) -> Value:
    """`fabric.launch(function, *args)` calls `function(fabric, *args)` on every rank."""
    if not call.args or call.receiver is None:
        return NONE
    inner = call.twin()
    inner.name, inner.args[0], inner.nodes[0] = syntax.label(call.nodes[0]), call.receiver, None
    return invoke(inner, first(call))


def do_fit(call: Call, model: Model) -> Value:
    """A Lightning Trainer wraps the module and then calls its hooks."""
    if (module := call.get("model")) is not None:
        _prepared_model(call, model, module)
    return PLAIN


def hook_arguments(call: Call, model: Model) -> Value:
    """What a framework passes to a method that the project overrides."""
    return Value(f.LIST, items=tuple(_hook_argument(call, model, word) for word in model.hook))


def _hook_argument(call: Call, model: Model, word: str) -> Value:
    if word == "batch":
        return local_batch(call.why(f"{call.name} receives this rank's own batch"))
    if word == "samples":
        return Value(f.LIST, elem=_hook_argument(call, model, "batch").plus(f.RAW))
    if word == "model":
        return do_launched_model(call, model)
    return OPAQUE if word == "_" else call.frame.engine.project.object(word).value


def do_log(call: Call, model: Model) -> Value:
    """With `sync_dist`, a value is reduced at once, or when the metrics are next read."""
    if call.const("sync_dist", False) is not False and call.const("rank_zero_only") is not True:
        why = call.why("this metric is logged with sync_dist, and reduced when it is read")
        call.frame.engine.heap.raise_flag(_LOGGER, _SYNCED, why)
        call.frame.note("collective", call.line, call.name)
        call.frame.emit(Op("all_reduce", effects.WORLD, (call.site,)))
    return NONE


def do_logged_metrics(call: Call, model: Model) -> Value:
    synced = call.frame.engine.heap.read(_LOGGER, _SYNCED, call.frame.context)
    # By the time of the later hooks, Lightning has reduced the metrics itself.
    if synced is not None and call.frame.function.code.name.endswith("_epoch_end"):
        assumption = "a metric logged with sync_dist is still to be reduced"
        op = Op(
            "all_reduce", effects.WORLD, (call.site,), Certainty.ASSUMED, assumption, synced.how
        )
        call.frame.emit(op._replace(once=True))
    return OPAQUE


def do_metric(call: Call, model: Model) -> Value:
    is_local = call.const("sync_on_compute") is False or call.given("process_group") is not None
    return PLAIN if is_local else call.frame.engine.project.object("torchmetrics.Metric").value
