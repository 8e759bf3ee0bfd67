"""Forward and backward passes: what they communicate, and what their results depend on."""

from __future__ import annotations

from collections.abc import Callable

from collint.domain import graph, variation
from collint.domain import values as v
from collint.domain.effects import BACKWARD, FORWARD, Loss, Operation
from collint.domain.extent import SOME, Extent
from collint.domain.graph import UNTRACED, Cut, Graph
from collint.domain.groups import SOME_MODEL_GROUP
from collint.domain.leaves import mapped
from collint.domain.objects import ELEMENT
from collint.domain.sharding import Sharding, Shardings
from collint.domain.values import Value
from collint.domain.variation import GIVEN, OUTPUT, SYNCED, UNKNOWN, Variation
from collint.frontend.names import mentioned
from collint.interpret.blind_spots import note_origin
from collint.interpret.calls import Call
from collint.interpret.errors import DATA, IN_STEP, MEMORY
from collint.interpret.frame import PROCESS, Frame
from collint.interpret.instances import inputs_of
from collint.interpret.wrapping import shardings_of, wrappings_nearby

TRAINING = (PROCESS, "<training mode>")
_REDUCING = ("ddp", "fsdp1", "fsdp2", "zero3")


def model_operation(call: Call, kind: str, sharding: Sharding, *tags: str) -> Operation:
    modes = call.frame.modes
    extra = {"no-grad", "joined"} & modes
    return Operation(
        kind,
        sharding.group,
        call.site,
        call.name,
        sharding.assumption,
        sharding.premises,
        sharding,
        frozenset({*tags, *(extra if sharding.strategy == "ddp" else extra - {"joined"})}),
    )


def _distinct(found: Shardings) -> list[Sharding]:
    """One wrapping for each way of running. The first is the most direct and the most certain."""
    best: dict[object, Sharding] = {}
    for each in sorted(
        found, key=lambda s: (bool(s.assumption), len(s.guard), "keeps" in s.options)
    ):
        best.setdefault((each.gathers, each.group, each.guard), each)
    return list(best.values())


def forward_operations(call: Call, found: Shardings, *more_tags: str) -> list[Operation]:
    """What a forward pass of a model with these wrappings communicates here."""
    modes, operations = call.frame.modes, []
    for each in _distinct(tuple(s for s in found if "generate-only" not in s.options)):
        tags = [*more_tags]
        if each.gathers:
            if "gathered" in modes or ("lockstep" in modes):
                continue
            tags += ["weak"] if "maybe-gathered" in modes else []
            tags += ["once"] if "keeps" in each.options else []
        elif each.strategy == "ddp":
            if "buffers" not in each.options:
                continue
            tags += ["once"] if "no-grad" in modes or "no-sync" in modes else []
            tags += ["buffers"]
            if "no-grad" in modes and not each.assumption:
                each = each._replace(assumption="the pass before it had gradients on")
        elif each.strategy == "sync-batch-norm":
            if call.frame.machine.is_lone_script or not _may_be_training(call.frame):
                continue
            each = each._replace(assumption=each.assumption or "the model is in training mode")
        operations.append(model_operation(call, FORWARD, each, *tags))
    return operations


def _may_be_training(frame: Frame) -> bool:
    """Where its mode is not seen, a model that runs without gradients is in eval mode."""
    mode = frame.read(TRAINING)
    if mode is not None and isinstance(mode.constant, bool):
        return mode.constant
    return "no-grad" not in frame.modes or (mode is None and frame.machine.script is not None)


def forward(call: Call, module: Value, follow: Callable[[], Value] | None = None) -> Value:
    """Call a module. `follow` runs its `forward`, where that is part of the project."""
    frame = call.frame
    found = shardings_of(frame, module, is_called=True)
    own = tuple(s for s in found if s.reach != "part" or follow is None)
    for operation in forward_operations(call, own):
        frame.note("collective", call.site, f"{call.name}(...), a forward pass")
        frame.effects.append(operation)
    if not found and follow is None:
        frame.effects += _guessed(call, module)
        run_given_model(call)
    result = follow() if follow else _output(call, module)
    if IN_STEP in frame.modes or any(s.strategy != "tensor-parallel" for s in found):
        _may_fail(call)
    reducing = tuple(
        s for s in found if s.strategy in _REDUCING and "generate-only" not in s.options
    )
    if "no-grad" in frame.modes:
        return mapped(result, lambda leaf: leaf._replace(graph=graph.DETACHED))
    if not reducing:
        return result
    if "no-sync" in frame.modes or "last-pass-sync" in frame.modes:
        mode = "no-sync" if "no-sync" in frame.modes else "last-pass-sync"
        reducing = tuple(s._replace(options=s.options | {mode}) for s in reducing)
    inputs = v.derived(call.operands).graph.modules
    traced = v.graph_of(result)
    used = traced.modules & ~inputs
    for cut in traced.cuts:
        used |= cut.missing
    marks = Graph(0, reducing, (), used)
    return mapped(result, lambda leaf: leaf._replace(graph=graph.join(leaf.graph, marks)))


def run_given_model(call: Call) -> None:
    """What is handed a wrapped model together with this rank's data is taken to run it."""
    frame, operands = call.frame, call.operands
    given = [found for each in operands if each.objects and (found := shardings_of(frame, each))]
    if given and any(v.contents(each).cause == "data" for each in operands):
        assumption = f"{call.name}() runs the model that it is given"
        ways = tuple(each._replace(assumption=each.assumption or assumption) for each in given[0])
        frame.effects += forward_operations(call, ways, "guessed")


def _guessed(call: Call, module: Value) -> list[Operation]:
    """A module from out of sight is taken to be sharded like the project's, if its name says so."""
    frame, listed = call.frame, call.frame.machine.program.specs.listed
    holders = [o.parent if o.name in ("", ELEMENT) and o.parent else o for o in module.objects]
    names = {name.strip("_") for name in (call.name, *(obj.name for obj in holders))}
    is_encoder = not names.isdisjoint(listed["@encoders"])
    if "unwrapped" in module.notes or any(obj.is_built for obj in module.objects):
        return []
    tags = [] if is_encoder else ["guessed"]
    if not is_encoder:
        owner = frame.function and frame.function.owner
        is_part = owner and call.name != "model" and frame.machine.program.is_module(owner)
        if any(o.parent and _is_model(frame, {o.parent.name}) for o in holders):
            tags += [] if _is_model(frame, names) and not is_part else ["weak"]
        elif is_part or not _is_model(frame, names):
            return []
    is_foreign = note_origin(frame, module, "model")
    nearby = wrappings_nearby(frame, gathering=True)
    if not nearby and is_foreign and not frame.machine.is_lone_script:
        assumption = f"`{call.name}` is sharded where it is made"
        weak = frozenset({"weak", "guessed"})
        return [Operation(FORWARD, SOME_MODEL_GROUP, call.site, call.name, assumption, tags=weak)]
    if not nearby:
        return []
    what = "a sharded unit of" if is_encoder or "weak" in tags else "sharded like"
    assumption = f"`{call.name}` is {what} the project's model"
    guess = nearby[0]._replace(assumption=assumption, guard=frozenset(), options=frozenset())
    return forward_operations(call, (guess,), *tags)


def _is_model(frame: Frame, names: set[str]) -> bool:
    last_words = {name.rpartition("_")[2] for name in names} | names
    return not last_words.isdisjoint(frame.machine.program.specs.listed["@model-names"])


def _may_fail(call: Call) -> None:
    note = f"{call.name}(...) runs on this rank's own batch"
    local = variation.source("data", call.site, note, "the error strikes only some ranks")
    call.frame.may_raise(frozenset({DATA, MEMORY}), local, call.site)


def local_input(call: Call) -> Variation:
    """What goes into a model is this rank's own, unless it is shown to be agreed."""
    inputs = (each for each in inputs_of(call) if each.kind != v.TEXT and "rank" not in each.notes)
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
        if not obj.bit:
            machine.bits <<= 1
            obj.bit = machine.bits
        bits |= obj.bit if obj.cls is not None or obj.is_touched or module.sharding else UNTRACED
    traced = graph.join(v.derived(inputs_of(call)).graph, Graph(bits or UNTRACED))
    first = call.at(0)
    extent = (
        Extent(first.extent.length)
        if first.kind == v.TENSOR
        and first.extent.length.varies
        and not first.extent.length.traits & variation.RAGGED
        else SOME
    )
    return Value(local_input(call).plus(OUTPUT), extent=extent, graph=traced)


def backward(call: Call, loss: Value, model: Shardings = ()) -> None:
    """`model` holds wrappings that are known to be involved, as an engine's own are."""
    frame, traced = call.frame, v.graph_of(loss)
    found = traced.wrappers or model or _assumed(frame, traced)
    switch = frame.read((PROCESS, "<grad sync>"))
    for each in _distinct(tuple(s for s in found if s.strategy in _REDUCING)):
        modes = frame.modes | each.options
        is_off = "no-sync" in modes or (switch is not None and switch.constant is False)
        if is_off and not each.gathers:
            continue
        is_last = "last-pass-sync" in modes or (switch is not None and switch.condition.final)
        tags = ["once"] if is_last and not each.gathers else []
        tags += [] if traced.wrappers or model else ["guessed"]
        operation = model_operation(call, BACKWARD, each, *tags)
        frame.note("collective", call.site, f"{call.name}(), a backward pass")
        frame.effects.append(
            operation._replace(cuts=_cuts(loss, traced, each), loss=_lost(call, loss))
        )
    if found:
        _may_fail(call)


def _lost(call: Call, loss: Value) -> Loss | None:
    content = loss.content
    if content.level != UNKNOWN or content.traits & SYNCED:
        return None
    return Loss(mentioned(call.node), content.witness)


def _assumed(frame: Frame, traced: Graph) -> Shardings:
    """A loss that cannot be traced to its model is taken to come from one that is wrapped.

    A script or a function shows all that happens to a model which it builds. One method does not.
    """
    entry = frame.machine.entry
    sees_all = frame.machine.script is not None or (entry is not None and entry.owner is None)
    if sees_all and traced.modules and not traced.modules & UNTRACED:
        return ()
    nearby = [
        each
        for each in wrappings_nearby(frame)
        if "owned" not in each.options or IN_STEP in frame.modes
    ]
    if not nearby:
        return ()
    assumption = "the loss comes from the wrapped model"
    return (
        nearby[0]._replace(
            strategy="ddp",
            assumption=assumption,
            guard=frozenset(),
            options=nearby[0].options & {"find-unused"},
        ),
    )


def _cuts(loss: Value, traced: Graph, sharding: Sharding) -> tuple[Cut, ...]:
    """The tests that leave some of the wrapped parameters out of the loss on some ranks."""
    found = []
    for cut in traced.cuts:
        is_total = cut.is_total and not traced.modules
        is_partial = cut.missing & traced.wrapped & ~traced.modules & ~UNTRACED
        if is_total or (is_partial and "find-unused" not in sharding.options):
            found.append(cut._replace(is_total=is_total))
    return tuple(found)
