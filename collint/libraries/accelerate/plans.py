"""A plan is how a framework will wrap models: as the source says, or else as a launch does."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import PurePosixPath

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.sharding import Sharding, Shardings, Strategy
from collint.domain.values import Value
from collint.domain.witness import Site, Step
from collint.index.launch import Wrapping
from collint.interpret.calls import Call
from collint.interpret.wrapping import strategy_name, wrap_in_place, wrapper
from collint.libraries.torch_distributed.wrappers import DDP, FSDP

ENGINE = "deepspeed.DeepSpeedEngine"
PLAN = "<plan>"
"""The field in which a plugin, or a framework's object, keeps its plan."""
OBEYED = ("accelerate", "deepspeed", "transformers")
"""The frameworks whose settings reach an Accelerator."""
_APIS = {"ddp": DDP, "fsdp1": FSDP}
_SHARDED: dict[str, Strategy] = {"zero3": "zero3", "fsdp1": "fsdp1", "fsdp2": "fsdp2"}


def _way(step: Step, strategy: Strategy, *, engine: bool, assumption: str = "") -> Sharding:
    api = ENGINE if engine or strategy == "zero3" else _APIS.get(strategy, "")
    way = Sharding(strategy, (step,), assumption=assumption, api=api)
    return way._replace(reach="all") if strategy == "zero3" else way


def planned(call: Call, strategy: Strategy, note: str, *, engine: bool = False) -> Shardings:
    return (_way(Step(call.site, note), strategy, engine=engine),)


def from_launch(launch: Wrapping, *, is_certain: bool = False) -> Sharding:
    site, strategy = Site(launch.path, "", launch.line), _SHARDED.get(launch.strategy, "ddp")
    assumption = "" if is_certain else f"it is launched with {PurePosixPath(launch.path).name}"
    way = _way(Step(site, ""), strategy, engine=launch.engine, assumption=assumption)
    name = "DeepSpeed" if launch.engine and strategy == "ddp" else strategy_name(way)
    return way._replace(witness=(Step(site, f"this selects {name}"),))


def launches(call: Call, frameworks: Iterable[str]) -> list[Wrapping]:
    """Those that govern the code which is running. Launches that name it overrule the others."""
    machine, script = call.frame.machine, call.frame.launched
    found = machine.program.launches.wrappings(
        script.path, script.tree.file_names, imported=machine.script is None
    )
    obeyed = [each for each in found if each.framework in frameworks]
    tied = [each for each in obeyed if each.tied]
    # Where untied configs disagree on sharding, nothing says which one this script is run with.
    is_open = len({each.strategy in _SHARDED for each in obeyed}) > 1
    return tied or [each for each in obeyed if not (is_open and each.strategy in _SHARDED)]


def launched(call: Call, frameworks: Iterable[str], *, engine: bool = False) -> Shardings:
    """Each way that a launch may select. Gradients are reduced whichever it is."""
    found = launches(call, frameworks)
    ways: dict[object, Sharding] = {}
    for each in map(from_launch, found):
        if each.gathers or (each.api == ENGINE and not engine):
            ways.setdefault((each.strategy, each.api), each)
    plain = planned(call, "ddp", "", engine=engine)[0]._replace(witness=())
    if ways and all(each.engine or each.strategy in _SHARDED for each in found):
        plain = plain._replace(options=frozenset({"no-buffers"}))
    return (plain, *ways.values())


def zero_plan(call: Call, stage: Value | None, config: Value | None) -> Shardings:
    """What a ZeRO stage selects, or a DeepSpeed config that is a dict or a path."""
    replicated = planned(call, "ddp", "DeepSpeed reduces its gradients", engine=True)
    if stage is None and config is not None and config.kind == v.DICT:
        section = config.entry("zero_optimization")
        if section is None and config.elem is None:
            return replicated
        stage = section and section.entry("stage")
    if stage is not None and OTHER not in stage.literals:
        sharded = planned(call, "zero3", "ZeRO-3 is selected here")
        is_sharded = {each in (3, "3") for each in stage.literals}
        if len(is_sharded) == 1:
            return sharded if is_sharded.pop() else replicated
    elif stage is None:
        ways = _named(call, config) or launched(call, OBEYED, engine=True)
        return tuple(each for each in ways if each.api == ENGINE)
    option = planned(call, "zero3", "the ZeRO stage is an option")[0]
    return (*replicated, option._replace(assumption="the ZeRO stage is 3"))


def _named(call: Call, config: Value | None) -> Shardings:
    path = config.constant if config else None
    files = call.frame.machine.program.launches
    found = files.named(call.frame.module.path, path) if isinstance(path, str) else None
    return (from_launch(found, is_certain=True),) if found else ()


def plan_in(call: Call, values: Iterable[Value]) -> Shardings:
    """The plans that these objects keep. One that only some runs have is assumed."""
    found: list[Sharding] = []
    for value in values:
        for holder in (value, *value.parts()):
            for obj in holder.objects:
                kept = call.frame.load((obj, PLAN)) if obj.is_built or obj.is_touched else None
                is_optional = len(holder.refs) > 1 or bool(holder.literals)
                found += (_optional(each, is_optional) for each in (kept or v.PLAIN).sharding)
    if found and all(each.assumption for each in found):
        found.insert(0, launched(call, ())[0])
    return tuple(dict.fromkeys(found))


def _optional(way: Sharding, is_optional: bool) -> Sharding:
    if not is_optional or way.assumption or not way.witness:
        return way
    return way._replace(assumption=f"the options select {strategy_name(way)}")


def placed(call: Call, plan: Shardings) -> Shardings:
    """A plan as it is carried out by this call."""
    return tuple(
        each._replace(
            witness=(*each.witness, Step(call.site, f"{call.name} wraps it in {_name(each)}"))
        )
        for each in plan
    )


def _name(way: Sharding) -> str:
    return "a DeepSpeed engine" if way.api == ENGINE and not way.gathers else strategy_name(way)


def wrap(call: Call, model: Value, plan: Shardings) -> Value:
    """Wrap a model in each way of the plan. Sharding also changes the model itself."""
    frame = call.frame
    if not model.refs:
        model = model._replace(refs=v.opaque(frame.new_object(call.site, "model")).refs)
    for way in placed(call, plan):
        inner = way._replace(api="")
        if way.strategy in ("fsdp1", "fsdp2"):
            wrap_in_place(frame, model, inner._replace(reach="parts"))
        if way.strategy in ("zero3", "fsdp2"):
            wrap_in_place(frame, model, inner)
        model = wrapper(frame, model, way)
    return model._replace(sharding=tuple(map(_without_buffers, model.sharding)))


def _without_buffers(way: Sharding) -> Sharding:
    """Only DDP itself broadcasts them."""
    if way.api == ENGINE or "no-buffers" in way.options:
        return way._replace(options=way.options - {"buffers", "no-buffers"})
    return way
