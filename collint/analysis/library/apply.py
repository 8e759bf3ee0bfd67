"""Applies a library model to a call. docs/models.md says what each key does."""

from __future__ import annotations

from collections.abc import Callable

from collint.analysis.domain import facets as f
from collint.analysis.domain.values import PLAIN, Value, agreed, constant, derived, varies
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.context import Mishap
from collint.analysis.interpreter.places import mutate
from collint.analysis.library import (
    builtins,
    collections,
    communication,
    frameworks,
    generation,
    loaders,
    randomness,
    sharding,
    tensors,
)
from collint.analysis.program.models import Library, Model
from collint.errors import CollintError

Handler = Callable[[Call, Model], Value]
_MODULES = (
    *(builtins, collections, communication, frameworks, generation),
    *(loaders, randomness, sharding, tensors),
)
HANDLERS: dict[str, Handler] = {
    name.removeprefix("do_"): handler
    for module in _MODULES
    for name, handler in vars(module).items()
    if name.startswith("do_")
}


def check_handlers(library: Library) -> None:
    for _, _, model in library:
        if model.does and model.does not in HANDLERS:
            raise CollintError(f"the model of {model.name} has an unknown `does`: {model.does!r}")


def apply(call: Call, model: Model) -> Value:
    call.params = model.params
    if model.hook:
        return frameworks.hook_arguments(call, model)
    applies = communication.applies(call, model)
    if model.collective and applies:
        communication.issue(call, model)
    result = HANDLERS[model.does](call, model) if model.does else _result(call, model, applies)
    if model.raises and applies:
        _may_fail(call, model)
    if model.agrees and applies:
        _agree(call, model)
    if model.marks:
        _mark(call, model)
    if model.object:
        result = result.minus(f.NULLABLE).copy()
        own = call.frame.engine.project.object(model.object)
        result.refs = result.refs if own in result.refs else (*result.refs, own)
    return result


def _arguments(call: Call, names: str) -> list[Value]:
    if names == "*":
        return list(call.values())
    return [value for name in names.split() if (value := call.get(name)) is not None]


def _result(call: Call, model: Model, applies: bool) -> Value:
    if model.value is not None:
        return constant(model.value)
    if model.gathers and applies:
        result = agreed(next(iter(_arguments(call, model.gathers)), PLAIN))
    elif model.keeps and (kept := _arguments(call, model.keeps)):
        result = kept[0]
    elif model.derives:
        result = derived(*_arguments(call, model.derives))
        if model.facets & f.UNKNOWN:  # A file that is named after the rank need not differ.
            result = result.minus(f.RANK | f.CLOCK).plus(f.NULLABLE)
    else:
        result = PLAIN
    facets = 0 if model.marks else model.facets
    if facets & (f.SCALAR | f.CONTAINER | f.MODULE | f.SUBGROUP):
        result = result.minus(f.NULLABLE)
    if facets & f.VARIES:
        result = result.plus(facets, call.why(_note(call, model, facets)))
    elif facets:
        result = result.plus(facets)
    if model.items:
        result = result.copy()
        result.elem = Value(model.items, call.why(_note(call, model, model.items)))
    return result


def _note(call: Call, model: Model, facets: int) -> str:
    if facets & f.RANK:
        call.frame.note("rank-source", call.line, call.name)
    return model.note or f"{call.name} differs by rank"


def _may_fail(call: Call, model: Model) -> None:
    inputs = derived(*call.values())
    if model.raises != Mishap.DATA:
        call.frame.may_fail(model.raises, call.line, model.note, None)
    elif inputs.flags & f.DATA:
        call.frame.may_fail(Mishap.DATA, call.line, "this call can fail on that data", inputs.why)


def _agree(call: Call, model: Model) -> None:
    """The collective overwrites these arguments with what all ranks now share."""
    source = derived(*_arguments(call, model.derives)).flags & f.COUNT if model.derives else 0
    for name in model.agrees.split():
        mutate(call.frame, call.node(name), lambda value: agreed(value.plus(source)))


def _mark(call: Call, model: Model) -> None:
    """Use is evidence: the call shows what its argument is."""
    why = call.why(model.note)

    def change(value: Value) -> Value:
        is_literal = type(value.const) is int or value.const is None
        return value if is_literal or varies(value) else value.plus(model.facets, why)

    for name in model.marks.split():
        mutate(call.frame, call.node(name), change)
