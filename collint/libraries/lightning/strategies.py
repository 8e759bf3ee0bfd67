"""How a Trainer or a Fabric wraps a module: as its arguments say, or else as a config may."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.groups import Group
from collint.domain.sharding import Sharding, Shardings, Strategy
from collint.domain.values import Value
from collint.domain.witness import Site, Step, extended
from collint.index.launch import Wrapping
from collint.index.symbols import External
from collint.interpret import collectives
from collint.interpret.calls import Call
from collint.interpret.wrapping import shardings_of, wrap_in_place, wrapper, wrappings_nearby
from collint.libraries.accelerate.plans import from_launch, launches
from collint.libraries.lightning.hooks import current_hook
from collint.libraries.registry import handler
from collint.libraries.torch_distributed.groups import MESH

ALONE, WRAPPER = "lightning.Alone", "lightning.Wrapper"
"""The sections for a runner with one process, and for what a strategy puts round a module."""
_STRATEGY, _PARALLELIZE = "<strategy>", "<parallelize>"
_PACKAGES = ("lightning", "pytorch-lightning")
_KEPT = ("callbacks", "max_steps", *(f"limit_{s}_batches" for s in ("train", "val", "test")))
_OF_EPOCHS = {"max_epochs": None, "check_val_every_n_epoch": 1, "enable_checkpointing": True}
"""The options that say what the end of an epoch does, with their defaults."""
_DEVICE_MESH = Group(variation.WHOLE_JOB, "world", ("data_parallel", "tensor_parallel"), MESH)


def _plan(strategy: Strategy, site: Site, note: str, *, finds_unused: bool = True) -> Sharding:
    """A wrapping that has yet to be applied."""
    options = frozenset({"find-unused"} if finds_unused and strategy == "ddp" else ())
    plan = Sharding(strategy, (Step(site, note),), api=WRAPPER, options=options)
    return plan._replace(reach="all") if strategy == "zero3" else plan


def _of_config(found: Wrapping, *, is_certain: bool = False) -> Sharding:
    plan = from_launch(found, is_certain=is_certain)._replace(api=WRAPPER)
    if plan.strategy == "ddp":
        return plan._replace(options=frozenset({"find-unused"}))
    return plan if plan.reach == "all" else plan._replace(reach="parts")


def _finds_unused_by_default(call: Call) -> bool:
    files, path = call.frame.machine.program.launches, call.frame.module.path
    return files.is_pinned_below(path, "pytorch-lightning", "2.0") is not None


def _deepspeed(call: Call) -> Shardings:
    note, config = f"{call.name} chooses the strategy", call.given("config")
    stage = call.get("stage") or v.literal(2)
    if config is not None:
        stage = ((config.entry("zero_optimization") or v.PLAIN).entry("stage")) or v.PLAIN
    if config is not None and isinstance(config.constant, str):
        named = call.frame.machine.program.launches.named(call.frame.module.path, config.constant)
        return (_of_config(named, is_certain=True),) if named else ()
    if OTHER in stage.literals or call.more_keywords:
        return ()
    return (_plan("zero3" if 3 in stage.literals else "ddp", call.site, note),)


@handler
def do_lightning_strategy(call: Call) -> Value:
    """The value carries its plan, so that a test which chooses a strategy guards the plan."""
    facets, note = call.spec.facets, f"{call.name} chooses the strategy"
    function = call.given("parallelize_fn")
    made = call.new(call.spec.object, {_PARALLELIZE: function} if function else None)
    sharding = call.get("sharding_strategy") or v.PLAIN
    names = [ref.name.rpartition(".")[2] for ref in sharding.refs if isinstance(ref, External)]
    if "zero3" in facets:
        return made._replace(sharding=_deepspeed(call))
    if "fsdp1" in facets and "NO_SHARD" not in (sharding.constant, *names):
        plan = _plan("fsdp1", call.site, note)
        has_units = call.given("auto_wrap_policy") or call.more_keywords
        return made._replace(sharding=(plan._replace(reach="parts") if has_units else plan,))
    is_lenient = call.flag("find_unused_parameters", default=_finds_unused_by_default(call))
    is_strict = "ddp" in facets and is_lenient is False and not call.more_keywords
    return made._replace(sharding=(_plan("ddp", call.site, note, finds_unused=not is_strict),))


def _named(call: Call, name: str) -> Sharding:
    note = f"the strategy {name!r} is chosen here"
    if "fsdp" in name or "stage_3" in name:
        return _plan("fsdp1" if "fsdp" in name else "zero3", call.site, note)
    is_lenient = "deepspeed" in name or name.endswith("_true")
    if not name.endswith("_false"):
        is_lenient = is_lenient or _finds_unused_by_default(call)
    return _plan("ddp", call.site, note, finds_unused=is_lenient)


def _has_one_process(call: Call) -> bool:
    devices = call.given("devices") or call.given("gpus")
    if is_alone(call.get("strategy") or v.PLAIN):
        return True
    if call.more_keywords or call.constant("num_nodes", 1) != 1:
        return False
    if devices is None:
        return call.constant("accelerator") == "cpu"
    return devices.constant in (1, "1") or len(devices.exact_items or ()) == 1


@handler
def do_lightning_runner(call: Call) -> Value:
    """A Trainer or a Fabric."""
    strategy = call.get("strategy") or (v.PLAIN if call.more_keywords else v.literal("auto"))
    plans = [_named(call, name) for name in strategy.literals if isinstance(name, str)]
    if len(strategy.literals) > 1:
        assumption = "the configuration chooses this strategy"
        plans = [each._replace(assumption=assumption) if each.gathers else each for each in plans]
    fields = {name: value for name in _KEPT if (value := call.given(name)) is not None}
    for name, default in _OF_EPOCHS.items():
        fields[name] = call.get(name) or (v.PLAIN if call.more_keywords else v.literal(default))
    fields[_STRATEGY] = strategy._replace(sharding=(*strategy.sharding, *plans))
    return call.new(ALONE if _has_one_process(call) else call.spec.object, fields)


@handler
def do_lightning_save(call: Call) -> Value:
    """It ends in a barrier from 2.1 on. Before that, only a sharded model made it communicate."""
    files, path = call.frame.machine.program.launches, call.frame.module.path
    is_old = any(files.is_pinned_below(path, each, "2.1") for each in _PACKAGES)
    is_old |= current_hook(call.frame) == "on_keyboard_interrupt"  # No later version calls it.
    is_sharded = any(each.gathers for each in (call.field(_STRATEGY) or v.PLAIN).sharding)
    tags = frozenset({"weak"} if is_old and not is_sharded else ())
    collectives.emit(call, "barrier", tags=tags)
    return v.NONE


def is_alone(runner: Value) -> bool:
    return bool(runner.objects) and all(obj.cls == ALONE for obj in runner.objects)


def _possible_plans(call: Call, *, is_in_sight: bool) -> Shardings:
    """DDP, and the first sharding that a config or other code of the project may choose."""
    frame = call.frame
    plans = [_of_config(each) for each in launches(call, ("lightning",))]
    if not is_in_sight:
        assumption = "it runs with the strategy that is chosen elsewhere in the project"
        nearby = (each for each in wrappings_nearby(frame) if each.api == WRAPPER)
        plans += (each._replace(assumption=assumption) for each in nearby)
    default = _plan("ddp", call.site, "Lightning uses DDP on several devices")
    if not is_in_sight:
        default = default._replace(assumption="Lightning runs it on several devices")
    return (default, *[each for each in plans if each.gathers][:1])


def plans_of(call: Call, runner: Value) -> Shardings:
    strategy = call.field(_STRATEGY, runner)
    if is_alone(runner):
        return ()
    if strategy is not None and strategy.sharding:
        return strategy.sharding
    return _possible_plans(call, is_in_sight=strategy is not None)


def wrap(call: Call, runner: Value, module: Value, options: frozenset[str] = frozenset()) -> Value:
    """Returns the wrapper. The units inside the module are sharded in place."""
    frame, plans = call.frame, plans_of(call, runner)
    strategy = call.field(_STRATEGY, runner)
    if plans and strategy and (function := call.field(_PARALLELIZE, strategy)) is not None:
        result = call.invoke(function, module, v.reference(_DEVICE_MESH))
        module = result if result.objects else module
    if any(each.gathers for each in shardings_of(frame, module)) and not any(
        each.gathers and not each.assumption for each in plans
    ):
        return module
    for plan in plans:
        witness = extended(plan.witness, call.site, "this wraps the module")
        applied = plan._replace(witness=witness, options=plan.options | options)
        if plan.reach != "self":
            module = wrap_in_place(frame, module, applied._replace(api=""))
        if plan.reach == "parts" and (inner := call.field("model", module)) and inner.objects:
            assumption = plan.assumption or "`model` holds the layers that are wrapped"
            wrap_in_place(frame, inner, applied._replace(api="", assumption=assumption))
        module = wrapper(frame, module, applied)
    return module


@handler
def do_lightning_mesh(call: Call) -> Value:
    return v.reference(_DEVICE_MESH)


@handler
def do_lightning_model(call: Call) -> Value:
    """The wrapped module of a Trainer whose `fit` is out of sight."""
    owners = call.receiver.objects if call.receiver else []
    section = "lightning.LightningModule"
    obj = owners[0].child("module", section) if owners else None
    module = v.reference(obj or call.frame.new_object(call.site, "pl_module", section))
    plans = plans_of(call, call.receiver or v.PLAIN)
    return module._replace(sharding=plans)


@handler
def do_lightning_module(call: Call) -> Value:
    """The module inside it. Only the units that are sharded in place communicate."""
    model = do_lightning_model(call)
    inner = (each._replace(api="") for each in model.sharding if each.reach != "self")
    return model._replace(sharding=tuple(inner))
