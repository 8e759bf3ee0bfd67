"""Interprets one context from its first statement to its summary."""

from __future__ import annotations

from functools import partial

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.effects import Op
from collint.analysis.domain.merging import diverge, settle
from collint.analysis.domain.values import NONE, OPAQUE, Value, trimmed
from collint.analysis.interpreter import splits
from collint.analysis.interpreter.context import Context, Summary
from collint.analysis.interpreter.engine import Engine, OutOfBudget
from collint.analysis.interpreter.forwards import optional_input
from collint.analysis.interpreter.frame import YIELDED, Env, Exit, Frame
from collint.analysis.interpreter.paths import merge
from collint.analysis.interpreter.variables import store
from collint.analysis.program import syntax
from collint.analysis.program.signatures import refined, traits
from collint.frontend import ir

_GENERATOR = Value(f.STREAM | f.GENERATOR)


def interpret(engine: Engine, context: Context) -> Summary:
    function = context.closure.function
    frame = Frame(engine, context, function)
    known = traits(engine.project, function)
    frame.mode |= known.modes & f.REGION_MODES
    parameters = function.code.parameters
    for parameter, value, hint in zip(parameters, context.arguments, known.hints, strict=True):
        name = parameter[0]
        if name in engine.library.optional_inputs:
            value = optional_input(frame, name, value)
        store(frame, name, value if hint is None else refined(value, hint))
        frame.origins[name] = (ir.NAME, f"&{name}")
    if function.code.is_generator:
        frame.env[YIELDED] = _GENERATOR
    try:
        frame.run(function.code.body)
    except OutOfBudget:
        engine.unfinished.add(function)
        context.callees, context.divergences = frame.callees, []
        return Summary(OPAQUE, {}, (effects.UNSEEN,), 0, frame.senses, frame.writes, {})
    context.cost = frame.steps
    if frame.alive:
        frame.returns.append(Exit(frame.env, None, NONE))
    splits.close_function(frame)
    result, outs = _outcome(frame)
    if function.code.is_generator:
        result = _generator(frame, outs.pop(YIELDED, None))
    elif result is not None and known.result is not None:
        result = refined(result, known.result)
    context.callees, context.divergences = frame.callees, frame.divergences
    context.inventory = frame.inventory
    return Summary(
        result and trimmed(result),
        {name[1:]: trimmed(value) for name, value in outs.items()},
        _for_callers(frame),
        frame.mode & ~context.mode & f.LASTING_MODES,
        frame.senses,
        frame.writes,
        frame.failures,
    )


def _for_callers(frame: Frame) -> tuple[Op, ...]:
    """What fills a cache on first use has most likely run by the time of any one call."""
    ops = [op for op in frame.ops if op.kind != effects.SWITCH]
    if frame.writes and any(op.facts for op in ops):
        empty = {(name, False) for name in syntax.memoised(frame.function.code)}
        ops = [effects.doubted(op) if op.facts & empty else op for op in ops]
    return tuple(effects.bounded(ops))


def _outcome(frame: Frame) -> tuple[Value | None, Env]:
    """Join the returns, last first: each one is the alternative to all that come after it."""
    result: Value | None = None
    outs: Env = {}
    for env, split, value in reversed(frame.returns):
        assert value is not None
        changed = {name: out for name, out in env.items() if name[0] == "&" or name == YIELDED}
        if result is None:
            result, outs = value, changed
            continue
        if split is not None and split.taints:
            result = diverge(value, result, split.cause, partial(split.witness, frame))
        else:
            result = settle(value, result)
        if changed or outs:
            outs = merge(frame, changed, outs, split)
    return result, outs


def _generator(frame: Frame, items: Value | None) -> Value:
    if items is None:
        endless = (frame.yielded or _GENERATOR).plus(f.ENDLESS)
        if endless.flags & f.LENGTH and endless.elem is not None:
            endless.elem = endless.elem.plus(f.DATA, endless.elem.why or endless.why)
        return endless.minus(f.LENGTH)
    for leaving in frame.returns:
        split = leaving.split
        if split is not None and split.loop is not None and not items.flags & f.LENGTH:
            items = items.plus(f.LENGTH, split.witness(frame, "so the stream ends sooner on some"))
    sides = {found.side for found in frame.divergences if found.op.kind == "barrier"}
    return items.plus(f.STAGGERED) if sides >= {f.IS_MAIN, f.NOT_MAIN} else items
