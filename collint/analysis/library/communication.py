"""Collectives, ranks and process groups."""

from __future__ import annotations

import re

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import element
from collint.analysis.domain.effects import Certainty, Op
from collint.analysis.domain.values import NO_CONST, NUMBER, PLAIN, Value, agreed, derived
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.forwards import model_op
from collint.analysis.program import syntax
from collint.analysis.program.models import Model
from collint.frontend import ir

RANK = f.RANK | f.INDEX | f.SCALAR | f.NUMBER
_MEANS_DATA_PARALLEL = re.compile(r"(^|_)(dp|data|fsdp|ddp|batch)(_|$)", re.IGNORECASE)
_MEANS_MODEL_PARALLEL = re.compile(
    r"(?<![a-z])(pp|tp|cp|sp|ep|mp|pipe)(?![a-z])|pipeline|expert|(model|context|sequence|tensor)_par",
    re.IGNORECASE,
)
_RANK_VARIABLES = frozenset(
    {
        *("RANK", "LOCAL_RANK", "GROUP_RANK", "NODE_RANK", "SLURM_PROCID", "SLURM_LOCALID"),
        *("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "PMI_RANK", "GLOBAL_RANK"),
    }
)
_TYPE_TESTS = ("isinstance", "hasattr")
_SIZE_VARIABLES = frozenset({"WORLD_SIZE", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})


def subject(call: Call, model: Model) -> Value | None:
    """The argument that `needs` speaks of."""
    return next(filter(None, map(call.get, (model.of or "self").split())), None)


def applies(call: Call, model: Model) -> bool:
    if model.needs:
        value = subject(call, model)
        if value is None or not (value.flags | element(value).flags) & model.needs:
            return False
    if model.when and not _is_on(call, model.when):
        return False
    return not (model.unless and _is_on(call, model.unless))


def _is_on(call: Call, name: str) -> bool:
    value = call.get(name)
    return value is not None and (value.const is NO_CONST or bool(value.const))


def group_of(call: Call, name: str) -> str:
    value = call.given(name)
    if value is None:
        return effects.WORLD if call.more_keywords is None else effects.OTHER
    if value.flags & f.WORLD:
        return effects.WORLD
    is_data = value.flags & f.DATA_GROUP or _MEANS_DATA_PARALLEL.search(
        syntax.label(call.node(name))
    )
    return effects.DATA if is_data else effects.OTHER


def issue(call: Call, model: Model) -> None:
    if model.collective == effects.BACKWARD and call.frame.has(f.JOINED | f.NO_SYNC):
        return
    wrapped = subject(call, model) if model.needs else None
    if wrapped is not None and wrapped.flags & f.WRAPPED:
        if model.needs & f.SHARDED and call.frame.has(f.GATHERED):
            return
        op = model_op(call, model.collective, wrapped)
    else:
        op = Op(model.collective, group_of(call, model.group), (call.site,))
    if model.weak or model.assumes:
        certainty = Certainty.WEAK if model.weak else Certainty.ASSUMED
        op = op._replace(certainty=certainty, assumption=model.assumes)
    if model.typed and (tensor := call.receiver) is not None:
        if tensor.flags & f.SHARDED:
            op = model_op(call, model.collective, tensor)
        elif any(syntax.label(node) in _TYPE_TESTS for node, _ in call.frame.premises):
            op = op._replace(certainty=Certainty.WEAK, assumption=effects.IF_SHARDED)
    call.frame.note("collective", call.line, call.name)
    call.frame.emit(op)


def do_rank(call: Call, model: Model) -> Value:
    """The rank, within a group if one is given."""
    axis = f.AXIS if group_of(call, model.group) != effects.WORLD else 0
    if (axis | model.facets) & f.AXIS and _is_model_parallel(call, model):
        axis |= f.STAGE
    call.frame.note("rank-source", call.line, call.name)
    return Value(RANK | axis | model.facets, call.why("this is the rank"))


def _is_model_parallel(call: Call, model: Model) -> bool:
    """Go by the names in the group's expression, or else by that of the function."""
    nodes = [node for node in (call.node(model.group), call.receiver_node) if node is not None]
    words = [word for node in nodes for word in syntax.names(node)]
    words += [part[1] for node in nodes for part in syntax.walk(node) if part[0] == ir.CONST]
    words += [value.const for value in call.values()]
    for names in (words, [call.frame.function.code.qualname]):
        texts = [name for name in names if type(name) is str]
        if any(map(_MEANS_DATA_PARALLEL.search, texts)):
            return False
        if any(map(_MEANS_MODEL_PARALLEL.search, texts)):
            return True
    return False


def do_size(call: Call, model: Model) -> Value:
    is_world = group_of(call, model.group) == effects.WORLD
    return NUMBER.plus(f.SIZE | (f.WORLD if is_world else 0))


def do_environment(call: Call, model: Model) -> Value:
    key = call.args[0].const if call.args else call.const("key")
    if key in _RANK_VARIABLES:
        call.frame.note("rank-source", call.line, f"the environment variable {key}")
        return Value(RANK, call.why(f"the launcher sets {key} to the rank"))
    if key in _SIZE_VARIABLES:
        return NUMBER.plus(f.SIZE | f.WORLD)
    return PLAIN


def do_new_group(call: Call, model: Model) -> Value:
    is_world = call.given("ranks") is None and call.more_keywords is None
    return Value(f.SUBGROUP | (f.WORLD if is_world else 0))


def do_mesh_axis(call: Call, model: Model) -> Value:
    """A part of a device mesh, or its process group."""
    names = [value.const for value in call.values() if type(value.const) is str]
    inherited = call.receiver.flags & f.DATA_GROUP if call.receiver else 0
    is_data = any(map(_MEANS_DATA_PARALLEL.search, names))
    return Value(f.SUBGROUP | (f.DATA_GROUP if is_data else inherited))


def do_gather_list(call: Call, model: Model) -> Value:
    """A list with one item from each rank."""
    value = call.args[0] if call.args else PLAIN
    return Value(f.LIST | f.AGREED, elem=agreed(value))


def do_vote(call: Call, model: Model) -> Value:
    return agreed(derived(*call.args, kind=f.SCALAR))


def do_spawn(call: Call, model: Model) -> Value:
    """Runs a function in every process, with the rank as its first argument."""
    function = call.get("fn")
    if function is not None:
        inner = Call(call.frame, call.span, syntax.label(call.node("fn")))
        arguments = call.get("args")
        inner.args = [Value(RANK, call.why("spawn passes the rank"))]
        if arguments is not None and arguments.items is None:
            inner.more_args = element(arguments)
        elif arguments is not None:
            inner.args += arguments.items or ()
        inner.nodes = [None] * len(inner.args)
        call.frame.engine.semantics.invoke(inner, function)
        call.frame.alive = True
    return PLAIN


def do_signal(call: Call, model: Model) -> Value:
    """Registers a handler, which then runs at a different time on each rank."""
    frame, handler = call.frame, call.get("handler")
    if handler is not None and handler.refs and not frame.has(f.IN_SIGNAL):
        mode, ops, splits = frame.mode, len(frame.ops), len(frame.splits)
        frame.mode |= f.IN_SIGNAL
        frame.engine.semantics.invoke(Call(frame, call.span, "handler", (PLAIN, PLAIN)), handler)
        del frame.ops[ops:], frame.splits[splits:]
        frame.mode, frame.alive = mode, True
    return PLAIN


def do_declared(call: Call, model: Model) -> Value:
    """Adds to a value what the project's configuration says about it."""
    value = call.receiver if call.receiver is not None else PLAIN
    facets = model.facets
    if facets & f.EVEN:
        return value.minus(f.LENGTH | f.UNKNOWN).plus(f.EVEN)
    if facets & f.SHARDED:
        call.frame.note("sharded-model", call.line, f"{model.name}, declared")
        value = value.without_const().minus(f.ASSUMED).plus(facets)
        value.how = call.why("declared to be sharded")
        return value
    if facets & f.RANK:
        call.frame.note("rank-source", call.line, f"{model.name}, declared")
    return value.minus(f.ENDLESS | f.EVEN | f.AGREED).plus(facets, call.why(model.note))
