"""What one pass of a model communicates, given how it is wrapped and the modes that hold."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.effects import FORWARD, Operation
from collint.domain.guards import WORKED_OUT, condition_on
from collint.domain.sharding import Sharding, Shardings
from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.interpret.frame import PROCESS, Frame
from collint.interpret.model_modes import holds

TRAINING = (PROCESS, "<training mode>")
IN_TRAINING = condition_on(f"{WORKED_OUT}training")
_IDLE = "<?no gradients in {}>"
EVALUATING = "<?evaluating>"
TRAINED = "trained"
"""The mode inside the forward pass of a model that is wrapped for training."""


def model_operation(call: Call, kind: str, sharding: Sharding, *tags: str) -> Operation:
    extra = {"no-grad"} & call.frame.modes | ({"weak"} if "distant" in sharding.options else set())
    if sharding.strategy == "ddp" and holds(call.frame, "joined", sharding):
        extra.add("joined")
    return Operation(
        kind,
        sharding.group,
        call.site,
        call.name,
        sharding.assumption,
        sharding.premises,
        sharding,
        frozenset({*tags, *extra}),
    )


def distinct_ways(found: Shardings) -> list[Sharding]:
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
    for each in distinct_ways(tuple(s for s in found if "generate-only" not in s.options)):
        tags = [*more_tags]
        if each.gathers:
            if any(holds(call.frame, mode, *found) for mode in ("gathered", "lockstep")):
                continue
            tags += ["weak"] if "maybe-gathered" in modes else []
            tags += ["once"] if "keeps" in each.options else []
        elif each.strategy == "ddp":
            if "buffers" not in each.options:
                continue
            tags += ["once"] if "no-grad" in modes or "no-sync" in modes else []
            tags += ["buffers", *(["weak"] if _has_broadcast(call.frame, each) else [])]
            if "no-grad" in modes and not each.assumption:
                each = each._replace(assumption="the pass before it had gradients on")
        elif each.strategy == "sync-batch-norm":
            if call.frame.machine.is_lone_script or not _may_be_training(call.frame):
                continue
            assumption = each.assumption or "the model is in training mode"
            each = each._replace(assumption=assumption).under(IN_TRAINING.if_true)
        operations.append(model_operation(call, FORWARD, each, *tags))
    return operations


def _has_broadcast(frame: Frame, wrapping: Sharding) -> bool:
    """DDP leaves its buffers out of an evaluation whose last pass had no gradients either."""
    cell, is_idle = (PROCESS, _IDLE.format(wrapping.witness[-1:])), "no-grad" in frame.modes
    was_idle = is_idle and (frame.read(cell) or v.FALSE).constant is True
    frame.write(cell, v.TRUE if is_idle else v.FALSE)
    return was_idle


def is_evaluating(frame: Frame, module: Value) -> bool:
    """Whether it, or a model that holds it, has been put in evaluation mode."""
    modules = (each for obj in module.objects for each in (obj, *obj.holders()))
    return {frame.read((each, EVALUATING)) for each in modules} - {None} == {v.TRUE}


def _may_be_training(frame: Frame) -> bool:
    """Where its mode is not seen, a model that runs without gradients is in eval mode."""
    mode = frame.read(TRAINING)
    if mode is not None and isinstance(mode.constant, bool):
        return mode.constant
    return "no-grad" not in frame.modes or (mode is None and frame.machine.script is not None)
