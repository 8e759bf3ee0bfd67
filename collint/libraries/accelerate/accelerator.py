"""The Accelerator: its plugins and settings, and the calls that depend on how it wraps."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.extent import Extent
from collint.domain.samples import table_of
from collint.domain.sharding import Sharding, Shardings, wrapped_with
from collint.domain.values import Value
from collint.domain.variation import UNIFORM
from collint.interpret import collectives, containers, models
from collint.interpret.calls import Call
from collint.interpret.unknown_calls import call_unknown
from collint.interpret.wrapping import shardings_of, unwrapped
from collint.libraries.accelerate import plans
from collint.libraries.accelerate.backends import CONTRADICTIONS, RUNS_ENGINE
from collint.libraries.accelerate.plans import ENGINE, PLAN
from collint.libraries.deepspeed.configs import SYNCS
from collint.libraries.registry import handler

_SETTINGS = (
    "even_batches", "dispatch_batches", "automatic_checkpoint_naming", "broadcast_buffers",
    "find_unused_parameters",
)  # fmt: skip


def setting(call: Call, name: str, owner: Value | None = None) -> Value | None:
    """An option of the Accelerator, whichever of its configuration objects it came in."""
    return call.field(f"<{name}>", owner)


def plan_of(call: Call, owner: Value | None = None) -> Shardings:
    """accelerate always lets transformers see the ZeRO-3 config."""
    plan = plans.plan_in(call, [owner or call.subject]) or plans.launched(call, plans.OBEYED)
    if any(each.witness for each in plan):
        call.frame.machine.excluded |= CONTRADICTIONS
    options: dict[str, set[str]] = {"zero3": {SYNCS}, "ddp": set()}
    if (buffers := setting(call, "broadcast_buffers", owner)) and buffers.constant is not True:
        options["ddp"].add("no-buffers")
    if _may_find_unused(call, owner or call.subject):
        options["ddp"].add("find-unused")
    return tuple(
        each._replace(options=each.options.union(options.get(each.strategy, ()))) for each in plan
    )


def _may_find_unused(call: Call, owner: Value) -> bool:
    given = setting(call, "find_unused_parameters", owner)
    if given is not None:
        return given.constant is not False
    return not all(obj.is_built for obj in owner.objects) or bool(setting(call, "open", owner))


@handler
def do_plan(call: Call) -> Value:
    """A plugin. Its facets name the wrapping that it stands for."""
    note = f"this {call.name} selects FSDP"
    if "zero3" in call.spec.facets:
        stage = call.given("zero_stage") or call.given("stage")
        plan = plans.zero_plan(call, stage, call.given("hf_ds_config") or call.given("config"))
    elif call.constant("fsdp_version") == 2 or "fsdp2" in call.spec.facets:
        plan = plans.planned(call, "fsdp2", note)
    elif _is_unsharded(call.get("sharding_strategy") or call.get("reshard_after_forward")):
        plan = plans.planned(call, "ddp", "FSDP is set not to shard")
    else:
        plan = plans.planned(call, "fsdp1", note)
    return call.new(call.spec.object or None, {PLAN: Value(sharding=plan)})


def _is_unsharded(strategy: Value | None) -> bool:
    names = [*strategy.literals, *strategy.refs] if strategy else []
    return bool(names) and all(str(each).upper().endswith("NO_SHARD") for each in names)


@handler
def do_framework(call: Call) -> Value:
    """An object that takes on the plans and the settings among its arguments."""
    fields = {}
    holders = [part for each in call.operands for part in (each, *each.parts()) if part.objects]
    for name in _SETTINGS:
        found = (call.get(name), *(setting(call, name, each) for each in holders))
        if (value := next(filter(None, found), None)) is not None:
            fields[f"<{name}>"] = value
    handlers = call.given("kwargs_handlers")
    if call.more_keywords or (handlers and handlers.exact_items is None):
        fields["<open>"] = v.TRUE
    if not (call.given("deepspeed_plugin") or call.given("deepspeed_plugins")):
        fields["<unplugged>"] = v.TRUE
    if plan := plans.plan_in(call, call.operands):
        fields[PLAN] = Value(sharding=plan)
    return call.new(call.spec.object or None, fields)


@handler
def do_unwrap(call: Call) -> Value:
    return unwrapped(call.get("model", 0) or v.PLAIN)


@handler
def do_accelerator_backward(call: Call) -> Value:
    loss = call.get("loss", 0) or v.PLAIN
    models.backward(call, loss, plans.placed(call, plan_of(call)))
    return v.NONE


def communicate(call: Call, kind: str, plan: Shardings) -> None:
    """Issue a collective where the plan is one that the spec's `needs` names."""
    needs = call.spec.needs
    ways = [
        each if each.gathers else each.under(RUNS_ENGINE)
        for each in plan
        if each.strategy in needs and (each.gathers or each.api == ENGINE)
    ]
    if ways:
        best = min(ways, key=lambda each: (bool(each.assumption), not each.gathers))
        collectives.emit(call, kind, sharding=_cited(call, best))
    elif not any(each.witness for each in plan):
        assumption = "the job is launched with DeepSpeed or FSDP"
        collectives.emit(call, kind, assumption=assumption, tags=frozenset({"weak"}))


def _cited(call: Call, way: Sharding) -> Sharding:
    return way if way.witness else plans.placed(call, (way,))[0]


@handler
def do_sharded_save(call: Call) -> Value:
    """Local under DDP. With `ddp` among its `needs`, every DeepSpeed engine communicates."""
    given = call.get("model")
    own = shardings_of(call.frame, given) if given else ()
    plan = tuple(each for each in own if each.gathers) or _plan_for_saving(call)
    communicate(call, "all_gather", plan)
    return v.opaque(call.frame.new_object(call.site, call.name))


def _plan_for_saving(call: Call) -> Shardings:
    """An Accelerator reads DeepSpeed's own config only if a plugin or a launch hands that over."""
    plan = plan_of(call)
    if not setting(call, "unplugged") or plans.plan_in(call, [call.subject]):
        return plan
    is_tied = any(each.tied for each in plans.launches(call, plans.OBEYED))
    own = plans.launched(call, ("accelerate",))
    return plan if is_tied or any(each.witness for each in own) else own


@handler
def do_state_hook(call: Call) -> Value:
    """It is kept for `save_state` or `load_state`, which may also be called out of sight."""
    name = f"<{call.spec.member}>"
    hooks = containers.appended(call.field(name) or v.sequence(()), call.get("hook") or v.PLAIN)
    for obj in call.subject.objects:
        call.frame.write((obj, name), hooks)
    return call_unknown(call, None)


def _run_hooks(call: Call, *parameters: str) -> None:
    hooks = call.field(f"<register_{call.spec.member}_pre_hook>")
    for hook in hooks.parts() if hooks else ():
        given = (v.opaque(call.frame.new_object(call.site, name)) for name in parameters)
        call.invoke(hook._replace(choice=UNIFORM).without("absent"), *given)


@handler
def do_load_state(call: Call) -> Value:
    _run_hooks(call, "models", "input_dir")
    return do_sharded_save(call)


@handler
def do_save_state(call: Call) -> Value:
    """From 0.22 on, it waits for the main process to clear out old automatic checkpoints."""
    _run_hooks(call, "models", "weights", "output_dir")
    naming = setting(call, "automatic_checkpoint_naming")
    files, path = call.frame.machine.program.launches, call.frame.module.path
    if naming and naming.constant is True and not files.is_pinned_below(path, "accelerate", "0.22"):
        collectives.emit(call, "barrier")
        return v.STRING
    return do_sharded_save(call)


@handler
def do_clip(call: Call) -> Value:
    if plan := tuple(each for each in plan_of(call) if each.strategy in call.spec.needs):
        communicate(call, "all_reduce", plan)
    return collectives.agreed(call, Value(kind=v.TENSOR))


@handler
def do_runs_with(call: Call) -> Value:
    """A test for the strategy that its facet names."""
    return v.FLAG._replace(condition=wrapped_with(min(call.spec.facets)))


@handler
def do_trackers(call: Call) -> Value:
    local = variation.source("rank", call.site, "only the main process has trackers")
    tracker = v.opaque(call.frame.new_object(call.site, "tracker"))
    return v.many(tracker, Extent(local, table_of(1)))
