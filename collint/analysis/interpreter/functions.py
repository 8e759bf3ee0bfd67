"""Calls to the project's own functions: binds the arguments, then applies the summary."""

from __future__ import annotations

from collections.abc import Callable

from collint.analysis.domain import containers
from collint.analysis.domain import facets as f
from collint.analysis.domain.divergence import Kind
from collint.analysis.domain.effects import IF_SHARDED, UNSEEN, Certainty, Op, known
from collint.analysis.domain.values import (
    MAX_ENTRIES,
    MAX_ITEMS,
    OPAQUE,
    Value,
    Why,
    constant,
    derived,
    join_all,
    join_optional,
    mapped,
)
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.context import Context, Failure, Mishap, Summary
from collint.analysis.interpreter.frame import Frame
from collint.analysis.interpreter.places import mutate
from collint.analysis.interpreter.splits import Split
from collint.analysis.interpreter.variables import forget
from collint.analysis.program import syntax
from collint.analysis.program.facts import renamed
from collint.analysis.program.members import is_abstract
from collint.analysis.program.signatures import traits, unknown
from collint.analysis.program.symbols import Closure, Function
from collint.frontend import ir
from collint.frontend.ir import Node

Witnesses = dict[int, Why]


def call_function(call: Call, closure: Closure) -> Value:
    """Call a function, with its receiver, if any, already among the arguments."""
    function, frame = closure.function, call.frame
    model = function.model
    if model is not None and model.does != "declared":
        return frame.engine.semantics.apply(
            call.shift() if _is_bound(call, function) else call, model
        )
    its = traits(frame.engine.project, function)
    if is_abstract(function) and function.code.body:
        frame.emit(UNSEEN)
        return unknown(its.result)
    if its.modes & f.ALONE and not frame.has(f.ALONE):
        return _call_on_main_rank(call, closure)
    wrapper = _decorated(frame, closure) if its.decorators else None
    result = _call_body(call, closure) if wrapper is None else _call_wrapper(call, closure, wrapper)
    if model is None:
        return result
    declaration = call.twin()
    declaration.receiver = result
    return frame.engine.semantics.apply(declaration, model)


def _is_bound(call: Call, function: Function) -> bool:
    parameters = function.code.parameters
    return (
        function.owner is not None and bool(call.args and parameters) and parameters[0][0] == "self"
    )


def _call_on_main_rank(call: Call, closure: Closure) -> Value:
    frame, start = call.frame, len(call.frame.ops)
    code = closure.function.code
    why = Why(closure.function.module.path, code.line, f"{code.name} runs on the main rank only")
    split = Split(frame, Kind.BRANCH, call.span, f.RANK | f.IS_MAIN, why)
    frame.mode |= f.ALONE
    result = call_function(call, closure)
    frame.mode &= ~f.ALONE
    frame.alive = True
    split.taken, split.position, split.side = frame.ops[start:], len(frame.ops), f.IS_MAIN
    split.judge()
    frame.splits.append(split)
    return result if result.const is None else result.plus(f.NONE | f.NULLABLE | f.BY_RANK, why)


def _decorated(frame: Frame, closure: Closure) -> Value | None:
    """What the project's decorators turn a function into, if that is another function."""
    if closure.undecorated is closure:
        return None
    if closure.undecorated is None:
        closure.undecorated = Closure(closure.function, closure.scope)
        closure.undecorated.undecorated = closure.undecorated
    function, value = closure.function, closure.undecorated.value
    home = frame.elsewhere(function.module)
    for node in reversed(traits(frame.engine.project, function).decorators):
        call = Call.at(home, function.code.line, syntax.label(node), (value,))
        result = frame.engine.semantics.invoke(call, home.eval(node))
        wrappers = tuple(ref for ref in result.refs if isinstance(ref, Closure))
        value = wrappers[0].value if wrappers else value
        home.alive = True
    return None if value.refs == (closure.undecorated,) else value


def _call_wrapper(call: Call, closure: Closure, wrapper: Value) -> Value:
    """A wrapper's `*args` hide which arguments the function changes, so look at both."""
    frame = call.frame
    result = frame.engine.semantics.invoke(call, wrapper)
    assert closure.undecorated is not None
    values, nodes = _bind(call, closure.function)
    context = frame.engine.context(closure.undecorated, values, frame.mode)
    context.callers[frame.context] = None
    frame.callees.setdefault(context, frame.is_guarded)
    if context.summary is not None and frame.alive:
        _change_arguments(frame, context, context.summary, nodes, {})
    return result


def _call_body(call: Call, closure: Closure) -> Value:
    frame = call.frame
    values, nodes = _bind(call, closure.function)
    if closure.function.code.name == "forward" and _only_computes(closure, values):
        return derived(*values[1:], kind=f.NULLABLE | f.UNKNOWN)
    context = frame.engine.context(closure, values, frame.mode)
    context.callers[frame.context] = None
    frame.callees[context] = frame.callees.get(context, False) or frame.is_guarded
    summary = context.summary
    if summary is None:  # A recursive call.
        frame.emit(UNSEEN)
        return OPAQUE
    witnesses = _witnesses(context.arguments, values)
    frame.senses |= summary.senses
    frame.mode |= summary.modes
    if summary.writes:
        frame.writes |= summary.writes
        forget(frame, summary.writes)
    for mishap, failure in summary.failures.items():
        if mishap == Mishap.DATA and not any(value.flags & f.DATA for value in values):
            continue
        if mishap not in frame.failures:
            why = _rebased(failure.why, witnesses) or failure.why
            frame.failures[mishap] = Failure(why, len(frame.ops) + failure.position, failure.is_end)
    for op in summary.ops:
        if op.facts and _is_switched_off(op, closure.function, values):
            continue
        if op.kind == "new_group" and (op.maybe or op.facts or len(op.trail) > 1):
            continue  # Most likely made once and then cached.
        if op.assumption is IF_SHARDED and (model := _model_among(values)):
            op = op._replace(certainty=Certainty.ASSUMED, how=model.how)
        frame.emit(op if op is UNSEEN else _relayed(call, op, closure.function, nodes, witnesses))
    if summary.result is None:
        frame.alive = False
        return OPAQUE
    if summary.outs:
        _change_arguments(frame, context, summary, nodes, witnesses)
    return _rewitnessed(summary.result, witnesses) if witnesses else summary.result


def _is_switched_off(op: Op, callee: Function, values: list[Value]) -> bool:
    """A function with many contexts no longer tells its flags apart, but its collectives do."""
    passed = zip(callee.code.parameters, values, strict=True)
    return any(value.const is False and (each[0], True) in op.facts for each, value in passed)


def _only_computes(closure: Closure, values: list[Value]) -> bool:
    """A layer that has twice issued no collective is not worth a context for each further use."""
    if len(closure.contexts) < 2 or any(value.flags & f.WRAPPED for value in values):
        return False
    summaries = [context.summary for group in closure.contexts.values() for context in group]
    return all(summary is not None and not known(summary.ops) for summary in summaries)


def _model_among(values: list[Value]) -> Value | None:
    """A model or its weights, unless it is known to be replicated."""
    for value in values:
        for part in (value, *value.parts()):
            is_bare = part.flags & (f.MODULE | f.DDP) == f.MODULE and part.how is None
            if part.flags & f.SHARDED or is_bare:
                return part
    return None


def _bind(call: Call, function: Function) -> tuple[list[Value], list[Node | None]]:
    values: list[Value] = []
    nodes: list[Node | None] = []
    args, keywords, used = call.args, call.keywords, 0
    for name, kind, default, _ in function.code.parameters:
        node = None
        if kind == ir.POSITIONAL and used < len(args):
            value, node = args[used], call.nodes[used]
            used += 1
        elif kind == ir.STAR_ARGS:
            value, used = _rest(args[used:], call.more_args), len(args)
        elif kind == ir.STAR_KWARGS:
            value = _other_keywords(call, function)
        elif name in keywords:
            value, node = keywords[name], call.keyword_nodes.get(name)
        elif call.more_args is not None and kind == ir.POSITIONAL:
            value = call.more_args.without_const().plus(f.NULLABLE | f.UNKNOWN)
        elif call.more_keywords is not None:
            value = _from_keywords(call.more_keywords, name, default)
        elif default is None:
            value = OPAQUE
        elif default[0] == ir.CONST:
            value = constant(default[1])
        else:
            value = call.frame.elsewhere(function.module).eval(default)
        values.append(value)
        nodes.append(node)
    return values, nodes


def _rest(args: list[Value], more: Value | None) -> Value:
    if more is None and len(args) <= MAX_ITEMS:
        return Value(f.LIST, items=tuple(args))
    return Value(f.LIST, elem=join_optional(join_all(args), more))


def _other_keywords(call: Call, function: Function) -> Value:
    named = {parameter[0] for parameter in function.code.parameters}
    others = [pair for pair in call.keywords.items() if pair[0] not in named]
    more = call.more_keywords
    elem = more and containers.part_of(more, more.elem)
    return Value(
        f.DICT | (more.flags & f.INPUTS if more else 0),
        None,
        elem=elem,
        entries=dict(others[:MAX_ENTRIES]),
    )


def _from_keywords(more: Value, name: str, default: Node | None) -> Value:
    """A parameter that a `**mapping` with unknown keys may fill."""
    value = containers.named(containers.part_of(more, more.elem), name)
    value = value.without_const().plus(f.NULLABLE | f.UNKNOWN)
    if default is not None and default != (ir.CONST, None) and not value.flags & f.RANK:
        return OPAQUE  # An option, and not a piece of the batch.
    if default is not None and more.flags & f.RAW:
        return value.plus(f.NONE, more.why)
    return value.minus(f.SCALAR | f.WRAPPING | f.STRUCTURE)


def _witnesses(remembered: tuple[Value, ...], actual: list[Value]) -> Witnesses:
    """A summary cites its first caller's evidence. This maps that to the present caller's."""
    found = {}
    for old, new in zip(remembered, actual, strict=True):
        if old.why is not new.why and old.why and new.why:
            found[id(old.why)] = new.why
        if old.how is not new.how and old.how and new.how:
            found[id(old.how)] = new.how
    return found


def _rebased(why: Why | None, witnesses: Witnesses) -> Why | None:
    if why is None or id(why) in witnesses:
        return why and witnesses[id(why)]
    previous = _rebased(why.previous, witnesses)
    return why if previous is why.previous else why._replace(previous=previous)


def _rewitnessed(value: Value, witnesses: Witnesses) -> Value:
    twin = mapped(value, lambda part: _rewitnessed(part, witnesses))
    twin.why, twin.how = _rebased(value.why, witnesses), _rebased(value.how, witnesses)
    return twin


def _relayed(
    call: Call, op: Op, callee: Function, nodes: list[Node | None], witnesses: Witnesses
) -> Op:
    """A callee's collective as its caller sees it."""
    subject = op.subject
    if subject:
        first, dot, rest = subject.partition(".")
        names = [parameter[0] for parameter in callee.code.parameters]
        if first in names:
            passed = syntax.dotted(nodes[names.index(first)])
            subject = passed and passed + dot + rest
        elif not _shares_variable(call.frame.function, callee, first):
            subject = ""
    if op.facts:
        op = op._replace(facts=renamed(op.facts, callee.code.parameters, nodes))
    trail = (call.site, *op.trail) if call.frame.function is not callee else op.trail
    return op._replace(trail=trail, subject=subject, how=_rebased(op.how, witnesses))


def _shares_variable(caller: Function, callee: Function, name: str) -> bool:
    if caller.module is not callee.module or name in callee.code.local_names:
        return False
    if callee.parent is caller:
        return True
    return callee.parent is caller.parent and name not in caller.code.local_names


def _change_arguments(
    frame: Frame,
    context: Context,
    summary: Summary,
    nodes: list[Node | None],
    witnesses: Witnesses,
) -> None:
    parameters = context.closure.function.code.parameters
    for parameter, passed, node in zip(parameters, context.arguments, nodes, strict=True):
        out = summary.outs.get(parameter[0])
        if out is not None and node is not None:
            after = _rewitnessed(out, witnesses) if witnesses else out
            mutate(frame, node, _replacement(passed, after))


def _replacement(passed: Value, after: Value) -> Callable[[Value], Value]:
    def change(old: Value) -> Value:
        new = after.copy()
        new.refs = old.refs or after.refs
        new.grown = old.grown + after.grown - passed.grown
        return new

    return change


def guessed(frame: Frame, start: int, value: Value, assumption: str) -> Value:
    """Mark what a call did as resting on a guess about its receiver."""
    frame.ops[start:] = [
        op
        if op is UNSEEN or op.certainty
        else op._replace(certainty=Certainty.ASSUMED, assumption=assumption)
        for op in frame.ops[start:]
    ]
    frame.alive = True
    value = value.without_const().plus(f.NULLABLE)
    return value.plus(f.GUESS) if value.flags & f.VARIES else value
