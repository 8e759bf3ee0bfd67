"""transformers' `generate` on a sharded model."""

from __future__ import annotations

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.divergence import Divergence, Kind
from collint.analysis.domain.effects import Certainty, Op
from collint.analysis.domain.values import NO_CONST, OPAQUE, Value, Why, derived
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.forwards import gathers_every_call, model_op
from collint.analysis.library.randomness import local_draw
from collint.analysis.program import syntax
from collint.analysis.program.facts import compatible, facts_of
from collint.analysis.program.models import Model

_INPUTS = ("inputs", "input_ids", "inputs_embeds", "input_features", "pixel_values")
_OTHER_STOPS = ("stop_strings", "max_time")


def do_generate(call: Call, model: Model) -> Value:
    frame, receiver = call.frame, call.receiver or OPAQUE
    inputs = _inputs(call)
    if receiver.flags & (f.SHARDED | f.ENGINE) and _communicates(call, receiver):
        op = _step(call, receiver)
        frame.note("collective", call.line, "generate() on a sharded model")
        frame.emit(op)
        if not frame.has(f.ALONE) and compatible(op, facts_of(frame.premises)):
            _check_steps(call, model, receiver, inputs, op)
    return _tokens(call, inputs)


def _communicates(call: Call, receiver: Value) -> bool:
    """With whole parameters, the only collective left is the vote that keeps ranks in step."""
    if call.frame.has(f.LOCKSTEP):
        return False
    if not call.frame.has(f.GATHERED):
        return True
    return call.const("synced_gpus") is not NO_CONST and _is_synchronised(call, receiver)


def do_synced_generate(call: Call, model: Model) -> Value:
    if not call.args:
        return OPAQUE
    inner = call.shift()
    inner.params = ("inputs",)
    do_lockstep(call, model)
    return _tokens(inner, _inputs(inner))


def do_lockstep(call: Call, model: Model) -> Value:
    subject = call.args[0] if call.args else call.keywords.get("model", OPAQUE)
    if subject.flags & (f.SHARDED | f.ENGINE) and not call.frame.has(f.LOCKSTEP):
        call.frame.note("collective", call.line, call.name)
        call.frame.emit(_step(call, subject))
    return Value(f.LOCKSTEP)


def _step(call: Call, receiver: Value) -> Op:
    op = model_op(call, effects.FORWARD, receiver)._replace(no_grad=True)
    if not receiver.flags & f.SHARDED:
        return op._replace(certainty=Certainty.ASSUMED, assumption="this engine runs ZeRO-3")
    return op._replace(
        once=not receiver.flags & (f.FSDP1 | f.FSDP2) and not gathers_every_call(receiver.flags)
    )


def _inputs(call: Call) -> Value:
    given = [value for name in _INPUTS if (value := call.get(name)) is not None]
    more = [value for value in (call.more_args, call.more_keywords) if value is not None]
    return derived(*given, *more)


def _tokens(call: Call, inputs: Value) -> Value:
    if not inputs.flags & (f.VARYING | f.UNKNOWN) and not call.frame.has(f.TORCH_LOCAL):
        return Value(f.OUTPUT)
    why = call.why("each rank generates its own tokens", inputs.why)
    return Value(f.DATA | f.TOKEN | f.OUTPUT, why)


def _check_steps(call: Call, model: Model, receiver: Value, inputs: Value, op: Op) -> None:
    if _is_synchronised(call, receiver) or op.once or op.group == effects.OTHER:
        return
    why = _why_lengths_differ(call, model, inputs)
    if why is None:
        return
    certainty = op.certainty
    more = call.more_keywords
    may_hide_a_fix = more is not None and not more.flags & (f.INPUTS | f.DATA)
    if may_hide_a_fix or (
        call.const("eos_token_id", 0) is None and call.given("stopping_criteria")
    ):
        certainty = Certainty.WEAK
    launch = call.frame.engine.launch
    if launch.pin is not None and op.how is not None and _detects_sharding(call, receiver):
        op = op._replace(how=op.how._replace(previous=launch.pin))
    frame = call.frame
    frame.divergences.append(
        Divergence(
            Kind.GENERATE,
            frame.path,
            call.span,
            frame.function.code.qualname,
            f.DATA | f.TOKEN,
            why,
            op,
            certainty,
            mentions=frozenset(
                name for name, value in call.keywords.items() if value.const not in (None, False, 1)
            )
            | ({"do_sample"} if call.const("do_sample", False) is not False else set())
            | ({"**"} if more is not None else set()),
            reached_by_all=not frame.is_guarded,
            is_inherited_call=syntax.label(call.callee_node and call.callee_node[1]) == "super",
        )
    )


def _is_synchronised(call: Call, receiver: Value) -> bool:
    asked = call.const("synced_gpus")
    if asked is not None:
        return asked is NO_CONST or bool(asked)
    launch = call.frame.engine.launch
    if receiver.flags & f.ZERO3 or not receiver.flags & f.SHARDED:
        return launch.syncs_zero3 and _detects_sharding(call, receiver)
    return launch.syncs_fsdp and _detects_sharding(call, receiver)


def _detects_sharding(call: Call, receiver: Value) -> bool:
    """Whether a current transformers turns `synced_gpus` on by itself."""
    if receiver.flags & f.AUTO_SYNC:
        return True
    if receiver.flags & (f.ZERO3 | f.ENGINE):
        return bool(call.frame.has(f.ZERO3_CONFIG | f.ZERO3_CONFIG_KEPT))
    return bool(receiver.flags & (f.FSDP1 | f.FSDP2))


def _why_lengths_differ(call: Call, model: Model, inputs: Value) -> Why | None:
    for name in ("max_new_tokens", "max_length"):
        budget = call.given(name)
        if budget is not None and budget.flags & f.VARYING:
            return call.why(f"{name} differs by rank", budget.why)
    if call.given("max_time") is not None:
        return call.why("each rank stops on its own clock")
    prompts_differ = inputs.flags & (f.VARYING | f.UNKNOWN)
    has_fixed_budget = call.given("max_new_tokens") is not None
    never_stops = call.const("eos_token_id", 0) is None or _has_equal_bounds(call)
    if never_stops and not any(map(call.given, (*_OTHER_STOPS, "stopping_criteria"))):
        if has_fixed_budget or not prompts_differ or call.given("max_length") is None:
            return None
        return call.why("max_length counts the prompt, and prompts differ by rank", inputs.why)
    if prompts_differ:
        return call.why("each rank stops at its own end token", inputs.why)
    flags, why = local_draw(call, model)
    if flags and call.const("do_sample", False) is not False:
        return call.why(
            "each rank samples its own tokens and stops at its own end token", why and why.previous
        )
    return None


def _has_equal_bounds(call: Call) -> bool:
    for low, high in (("min_new_tokens", "max_new_tokens"), ("min_length", "max_length")):
        a, b = call.given(low), call.given(high)
        if a is not None and b is not None and (a is b or a.const == b.const):
            return True
    return False


def do_tokenize(call: Call, model: Model) -> Value:
    text = derived(*call.args, *filter(None, [call.get("text")]))
    flags = text.flags & (f.DATA | f.UNKNOWN) | (f.DATA if text.flags & f.RANK else 0)
    if flags & f.DATA and call.const("padding") in (None, True, False, "longest"):
        return Value(flags | f.INPUTS | f.WIDTH, call.why("texts differ in length", text.why))
    return Value(flags | f.INPUTS, text.why)
