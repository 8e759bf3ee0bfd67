"""Guesses that a pass is one of a wrapped model, where that is not seen. They give warnings."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.effects import FORWARD, Operation
from collint.domain.graph import FOREIGN, UNNAMED, UNTRACED, Graph
from collint.domain.groups import SOME_MODEL_GROUP
from collint.domain.objects import ELEMENT
from collint.domain.sharding import Sharding, Shardings
from collint.domain.values import Value
from collint.index.layout import top_folder
from collint.index.scripts import Scripts
from collint.index.symbols import Function
from collint.interpret.blind_spots import note_origin
from collint.interpret.calls import Call
from collint.interpret.errors import IN_STEP
from collint.interpret.frame import ARGUMENTS, Frame
from collint.interpret.model_operations import forward_operations
from collint.interpret.references import objects_in
from collint.interpret.wrapping import FITTING_ALONE, shardings_of, wrappings_nearby


def run_given_model(call: Call) -> None:
    """What is handed a wrapped model together with this rank's data is taken to run it."""
    frame, operands = call.frame, call.operands
    models = (each for each in operands if each.objects and not _is_running(frame, each))
    given = [found for each in models if (found := shardings_of(frame, each))]
    if given and any(v.contents(each).cause == "data" for each in operands):
        assumption = f"{call.name}() runs the model that it is given"
        ways = tuple(each._replace(assumption=each.assumption or assumption) for each in given[0])
        frame.effects += forward_operations(call, ways, "guessed")


def _is_running(frame: Frame, module: Value) -> bool:
    """A layer in its forward pass is not run again by what it hands itself or its settings to."""
    obj = module.objects[0]
    is_setting = obj.is_unknown and not obj.is_touched and not _is_model(frame, {obj.name})
    own = (obj.parent,) if is_setting else module.refs
    passes = (e for e in frame.stack() if e.function and "forward" in e.function.name)
    given = (each.variables.get(ARGUMENTS, v.PLAIN).items for each in passes)
    return any(arguments[0].refs == own for arguments in given if arguments)


def run_unseen_method(call: Call, receiver: Value | None) -> None:
    """A sharded model's method that gets this rank's data may run its layers, or only prepare."""
    if receiver is None or not any(v.contents(each).cause == "data" for each in call.operands):
        return
    assumption = f"{call.name}() runs the model's layers"
    ways = (each for each in shardings_of(call.frame, receiver) if each.gathers)
    guesses = tuple(each._replace(assumption=each.assumption or assumption) for each in ways)
    call.frame.effects += forward_operations(call, guesses, "weak")


def unseen_part(call: Call) -> int:
    """The graph's bit for code that is not seen. It can use only the layers that it is given."""
    given = (obj for each in call.operands for obj in objects_in(each))
    return UNTRACED if any(obj.is_built or obj.is_touched for obj in given) else FOREIGN


def guessed_forward(call: Call, module: Value) -> list[Operation]:
    """A module from out of sight is taken to be sharded like the project's, if its name says so."""
    if "unwrapped" in module.notes or any(obj.is_built for obj in module.objects):
        return []
    frame, listed = call.frame, call.frame.machine.program.specs.listed
    holders = [o.parent if o.name in ("", ELEMENT) and o.parent else o for o in module.objects]
    names = {name.strip("_") for name in (call.name, *(obj.name for obj in holders))}
    is_encoder = not names.isdisjoint(listed["@encoders"])
    tags = [] if is_encoder else ["guessed"]
    if not is_encoder:
        owner = frame.function and frame.function.owner
        is_part = owner and call.name != "model" and frame.machine.program.is_module(owner)
        if is_part or not _is_model(frame, names):
            if not any(o.parent and _is_model(frame, {o.parent.name}) for o in holders):
                return []
            tags.append("weak")
    is_foreign = note_origin(frame, module, "model")
    nearby = wrappings_nearby(frame, gathering=True)
    if not nearby and is_foreign and not frame.machine.is_lone_script:
        return [_perhaps_sharded(call, f"`{call.name}` is sharded where it is made")]
    if not nearby:
        return []
    if is_encoder and (_is_left_over(frame, frame.machine.entry) or _is_far_off(frame, nearby[0])):
        return []
    what = "a sharded unit of" if is_encoder or "weak" in tags else "sharded like"
    assumption = f"`{call.name}` is {what} the project's model"
    results = (o.parent if o.name.isdigit() and o.parent else o for o in module.objects)
    if not frame.machine.wrappings and any(each.origin for each in results):
        tags.append("weak")  # A library has just made it, and nothing here has wrapped anything.
    options = frozenset() if is_encoder else nearby[0].options & {"distant"}
    guess = nearby[0]._replace(assumption=assumption, guard=frozenset(), options=options)
    return forward_operations(call, (guess,), *tags)


def own_forward(call: Call, module: Value) -> list[Operation]:
    """A model that decodes by running itself may have sharded layers, if the project wraps any."""
    frame = call.frame
    if frame.function is None or frame.function.name != "generate":
        return []
    if any(each.gathers for each in shardings_of(frame, module)) or not wrappings_nearby(frame):
        return []
    return [_perhaps_sharded(call, "this model's layers are sharded")]


def _perhaps_sharded(call: Call, assumption: str) -> Operation:
    weak = frozenset({"weak", "guessed"})
    return Operation(FORWARD, SOME_MODEL_GROUP, call.site, call.name, assumption, tags=weak)


def with_sharded_encoder(frame: Frame, forward: Function) -> Shardings:
    """A model that is wrapped out of sight is taken to be sharded like the project's others."""
    program = frame.machine.program
    if forward.outline.mentions.isdisjoint(program.specs.listed["@encoders"]):
        return ()
    if _is_left_over(frame, forward):
        return ()
    return tuple(
        Sharding(each.strategy, each.witness, each.group, "parts")
        for each in wrappings_nearby(frame, gathering=True)[:1]
        if not _is_far_off(frame, each)
    )


def _is_far_off(frame: Frame, wrapping: Sharding) -> bool:
    """Whether another package wraps, and neither imports the other. It is mostly a copied tool."""
    is_apart = top_folder(wrapping.witness[-1].site.path) != top_folder(frame.machine.home.path)
    return is_apart and "distant" in wrapping.options


def _is_left_over(frame: Frame, entry: Function | None) -> bool:
    """A copied file of models holds some that the project never makes, let alone shards."""
    program, owner = frame.machine.program, entry and entry.owner
    return bool(owner and program.is_module(owner) and program.service(Scripts).is_left_over(owner))


def _is_model(frame: Frame, names: set[str]) -> bool:
    return any(frame.machine.program.specs.is_named_like("@model-names", each) for each in names)


def guessed_wrapping(frame: Frame, traced: Graph) -> Shardings:
    """A loss that cannot be traced to its model is taken to come from one that is wrapped.

    A script or a function shows all that happens to a model which it builds. One method does not.
    """
    entry = frame.machine.entry
    sees_all = frame.machine.script is not None or (entry is not None and entry.owner is None)
    is_named = traced.modules and not traced.modules & UNNAMED
    if (sees_all and is_named) or FITTING_ALONE in frame.modes:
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
            options=nearby[0].options & {"find-unused", "distant"},
        ),
    )
