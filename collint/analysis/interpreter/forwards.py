"""What a model's forward pass communicates, given how the model is wrapped."""

from __future__ import annotations

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.effects import Certainty, Op
from collint.analysis.domain.values import Value, derived, mapped
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.context import Mishap
from collint.analysis.interpreter.frame import Frame
from collint.analysis.program import syntax
from collint.frontend import ir
from collint.frontend.ir import Node


def model_op(call: Call, kind: str, model: Value) -> Op:
    """A collective that a call issues because of how `model` is wrapped."""
    flags = model.flags
    only_replicas_agree = flags & f.TENSOR_PARALLEL and not flags & f.GATHERING
    group = (
        effects.OTHER if only_replicas_agree else effects.MODEL if flags & f.MESH else effects.WORLD
    )
    op = Op(kind, group, (call.site,), how=model.how)
    if model.how is not None:
        op = op._replace(facts=model.how.facts)
    if flags & f.ASSUMED and (kind != effects.BACKWARD or not flags & f.DDP):
        wrapper = "ZeRO-3" if flags & f.ZERO3 else "FSDP"
        op = op._replace(certainty=Certainty.ASSUMED, assumption=f"the model runs under {wrapper}")
    return op


def gathers_every_call(flags: int) -> bool:
    """FSDP keeps a root's parameters after a forward, and each topmost unit is a root."""
    if flags & (f.ZERO3 | f.RESHARDS | f.TENSOR_PARALLEL):
        return True
    return bool(flags & (f.FSDP1 | f.FSDP2) and flags & f.CHILDREN and not flags & f.KEEPS)


def issue_forward(call: Call, model: Value, node: Node | None) -> None:
    frame, flags = call.frame, model.flags
    if flags & f.SHARDED:
        if frame.has(f.LOCKSTEP | f.GATHERED):
            return
    elif not (flags & f.DDP and flags & f.BUFFERS) or frame.has(f.JOINED):
        return
    op = model_op(call, effects.FORWARD, model)._replace(
        once=not gathers_every_call(flags),
        no_grad=bool(frame.has(f.NO_GRAD)),
        decoder=bool(flags & f.DECODER),
        subject=syntax.dotted(node),
    )
    frame.note("collective", call.line, "forward pass of a wrapped model")
    frame.emit(op)


def before_forward(call: Call, model: Value, node: Node | None) -> Value:
    """Issue a forward pass's collective, and return what its output inherits."""
    frame = call.frame
    inputs = derived(*call.values())
    flags = inputs.flags & (f.DATA | f.UNKNOWN | f.GRAD | f.GUESS) | f.OUTPUT
    why, how = inputs.why, inputs.how
    if inputs.flags & f.RANK:
        flags |= f.DATA
    if model.flags & f.WRAPPED & ~f.TENSOR_PARALLEL and flags & f.UNKNOWN and not flags & f.DATA:
        flags, why = flags | f.DATA, call.why("the model's output for this rank's own input")
    if flags & f.DATA:
        frame.may_fail(Mishap.FORWARD, call.line, "a forward pass can fail on this input", why)
    if model.flags & f.WRAPPED:
        issue_forward(call, model, node)
        waived = f.NO_GRAD if model.flags & f.SHARDED else f.NO_GRAD | f.NO_SYNC | f.JOINED
        if not frame.has(waived):
            flags, how = flags | f.GRAD, model.how
    return Value(flags, why if flags & f.DATA else None, how=how)


def output(result: Value | None, inherited: Value) -> Value:
    """The result of a forward pass, whose body may have been interpreted."""
    if result is None:
        return inherited.plus(f.NULLABLE)
    if result.const is None or result.flags & f.AGREED:
        return result
    if result.items:
        return mapped(result, lambda part: output(part, inherited))
    twin = result.plus(inherited.flags & ~f.UNKNOWN, result.why or inherited.why)
    twin.how = inherited.how or result.how
    return twin


def optional_input(frame: Frame, name: str, value: Value) -> Value:
    """An input such as an image, when nothing shows that every batch has one."""
    code = frame.function.code
    if code.name != "forward" or value.flags & (f.UNKNOWN | f.DATA) != f.UNKNOWN:
        return value
    defaults = {parameter[0]: parameter[2] for parameter in code.parameters}
    if "input_ids" not in defaults or defaults[name] != (ir.CONST, None):
        return value
    why = frame.why(code.line, f"{name} is None for a batch that is all text")
    return value.plus(f.NONE | f.GUESS, why)
