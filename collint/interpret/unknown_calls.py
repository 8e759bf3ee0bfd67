"""Calls that cannot be followed. Their results never vary, and they may have synchronised."""

from __future__ import annotations

from collint.domain import graph, variation
from collint.domain import values as v
from collint.domain.effects import UNSEEN, Operation
from collint.domain.extent import Extent
from collint.domain.graph import Graph
from collint.domain.groups import WORLD, Group
from collint.domain.leaves import doubted
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.variation import GIVEN, OUTSIDE, UNIFORM, UNKNOWN
from collint.frontend.names import mentioned
from collint.index.symbols import Function
from collint.interpret.aliases import mutate, write_in_place
from collint.interpret.arithmetic import as_written, of_unknown_shape
from collint.interpret.calls import Call
from collint.interpret.collectives import emit, takes_the_least
from collint.interpret.doubts import doubt_arguments, is_named_like_an_exchange
from collint.interpret.instances import inputs_of
from collint.interpret.model_guesses import run_given_model, run_unseen_method, unseen_part
from collint.interpret.outside import guessed, is_opaque
from collint.interpret.overrides import override_fields
from collint.interpret.references import Closure, Managed, Partial
from collint.interpret.wrapping import shardings_of

_WRAPPED = "<wrapped function>"


def call_unknown(call: Call, receiver: Value | None) -> Value:
    frame = call.frame
    arguments = call.operands
    if receiver is None or receiver.kind == v.ANY:
        run_given_model(call)
        run_unseen_method(call, receiver)
        _communicate_if_so_named(call)
    if receiver is not None and _is_data(receiver):
        return _method_of_data(call, receiver, arguments)
    doubt_arguments(call, receiver)
    for argument in arguments:
        _hand_over(call, argument)
    if receiver is not None and call.is_statement:
        feed(call, receiver)
        if call.name.partition("_")[0] in frame.machine.program.specs.listed["@overriders"]:
            override_fields(frame, receiver)
    if receiver is not None and _may_communicate(call, receiver):
        frame.effects.append(Operation(UNSEEN, WORLD, call.site, call.name))
    given = v.derived([*inputs_of(call), *filter(None, [receiver])])
    missing = f"{call.name}() cannot be followed"
    lengths = (each.extent.length.level for each in arguments)
    is_local = max(given.content.level, *lengths, 0) >= UNKNOWN
    content = (
        variation.unknown(call.site, missing)
        if is_local
        else OUTSIDE
        if given.content.level
        else UNIFORM
    )
    said = variation.SYNCED if is_local and is_named_like_an_exchange(call.frame, call.name) else 0
    if said:
        said |= variation.SIZED if given.content.traits & variation.COUNT else 0
        said |= variation.LEAST if takes_the_least(call) else 0
    keys = [each.constant for each in call.args if isinstance(each.constant, str)]
    made = frame.new_object(call.site, call.name, key=str(keys or ""))
    result = v.opaque(made, content.plus(said))
    if not call.is_statement and (function := _sole_function(call)):
        made.touch()
        frame.write((made, _WRAPPED), function)
    if is_local:
        result = result._replace(extent=Extent(content))
    elif given.content.traits & variation.FITTED or any(map(_is_fitted, arguments)):
        result = result._replace(extent=Extent(OUTSIDE.plus(variation.FITTED)))
    if given.graph.modules or given.content.level >= GIVEN:
        result = result._replace(graph=graph.join(given.graph, Graph(unseen_part(call))))
    return guessed(frame, result, call.name, call.site) if not call.args else result


def _is_fitted(argument: Value) -> bool:
    return bool(argument.extent.length.traits & variation.MULTIPLE)


def _sole_function(call: Call) -> Value | None:
    """The first argument, if it alone is a function of the project."""
    functions = [
        each
        for each in call.operands
        if each.refs and all(isinstance(ref, Closure | Function) for ref in each.refs)
    ]
    return functions[0] if len(functions) == 1 and functions[0] is call.at(0) else None


def call_through_wrapper(call: Call, wrapper: Object) -> Value | None:
    """What an unknown call makes of a function is taken to run it, as an unknown decorator's is.

    Its result stays unknown: the wrapper may batch, differentiate or put off the function.
    """
    function = call.frame.read((wrapper, _WRAPPED)) if wrapper.is_touched else None
    if function is None:
        return None
    assumption = f"what {wrapper.name}() returns runs the function that it was given"
    closures = (Closure(ref, None) if isinstance(ref, Function) else ref for ref in function.refs)
    refs = tuple(e._replace(assumption=assumption) for e in closures if isinstance(e, Closure))
    result = call.with_args(call.args).run(function._replace(refs=refs))
    return doubted(v.derived([result]), call.site, f"{wrapper.name}() cannot be followed")


def _communicate_if_so_named(call: Call) -> None:
    """An unknown `barrier` is one of the whole job, unless the call names a group."""
    listed = call.frame.machine.program.specs.listed
    if call.name not in listed["@collective-names"]:
        return
    words = {word for name in mentioned(call.node) | {*call.keywords} for word in name.split("_")}
    group = WORLD if words.isdisjoint(listed["@group-names"]) else Group(frozenset(), "other")
    kind = call.name.partition("_object")[0]
    emit(call, kind, group, assumption=f"`{call.name}` is the collective that its name suggests")


def _is_data(value: Value) -> bool:
    return value.kind in (*v.TENSORS, *v.SCALARS) or (not value.refs and value.kind == v.ANY)


def _method_of_data(call: Call, receiver: Value, arguments: list[Value]) -> Value:
    """No method of a tensor, number or string communicates."""
    kind = v.TENSOR if receiver.kind in v.TENSORS else v.ANY
    is_in_place = kind == v.TENSOR and call.name[-1:] == "_"
    if is_in_place:
        arguments = [as_written(each, call.site) for each in arguments]
    result = v.derived([receiver, *arguments], kind)
    if is_in_place and (result.content.level >= UNKNOWN or result.graph.modules):
        written = receiver._replace(content=result.content, sample=None, graph=result.graph)
        return write_in_place(call.frame, receiver, written, call.site)
    if receiver.kind == v.ANY and result.content.cause == "rank":
        missing = f"{call.name}() may not depend on the rank"
        content = result.content.doubted(call.site, missing).minus(variation.MULTIPLE)
        length = result.extent.length.minus(variation.MULTIPLE)  # With the rank, it makes a share.
        return result._replace(content=content, extent=Extent(length))
    return of_unknown_shape(result, receiver, call.site)


def feed(call: Call, receiver: Value) -> None:
    """A library's meter or stopper that is told what a model gave may keep it."""
    if not is_opaque(receiver) or receiver.content.level >= UNKNOWN:
        return
    if not receiver.objects[0].origin:
        return
    given = v.derived(call.operands).content
    if given.varies and given.traits & variation.OUTPUT:
        kept = variation.unknown(call.site, f"{call.name}() may keep this rank's own result")
        mutate(call.frame, receiver, receiver._replace(content=kept))


def _hand_over(call: Call, argument: Value) -> None:
    if argument.pull:
        call.frame.effects.append(Operation(UNSEEN, WORLD, call.site, call.name))
    elif any(isinstance(ref, Closure | Partial | Managed | Function) for ref in argument.refs):
        if not all(isinstance(ref, Function) for ref in argument.refs):  # Those are entry points.
            call.frame.machine.callbacks.append((argument, call.frame.visible_cells()))
        call.frame.effects.append(Operation(UNSEEN, WORLD, call.site, call.name))


def _may_communicate(call: Call, receiver: Value) -> bool:
    frame = call.frame
    encoders = frame.machine.program.specs.listed["@encoders"]
    is_encoder = any(obj.name in encoders for obj in receiver.objects)
    return is_encoder or any(each.gathers for each in shardings_of(frame, receiver))
