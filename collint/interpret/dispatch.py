"""Decides what a call runs."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from collint.domain import values as v
from collint.domain.budgets import MAX_MODELS
from collint.domain.constants import OTHER
from collint.domain.effects import UNSEEN, Operation
from collint.domain.graph import UNNAMED
from collint.domain.groups import WORLD
from collint.domain.guards import Guard, condition_on
from collint.domain.merging import Test
from collint.domain.objects import Object
from collint.domain.sharding import Shardings
from collint.domain.values import Value
from collint.domain.variation import UNIFORM, UNKNOWN
from collint.index.symbols import Class, External, Function
from collint.interpret import blind_spots, models
from collint.interpret.apply import apply_spec
from collint.interpret.binding import cannot_bind
from collint.interpret.branches import alternatives, branch
from collint.interpret.calls import Call
from collint.interpret.functions import call_function
from collint.interpret.instances import construct, initialise_base
from collint.interpret.iteration import has_method
from collint.interpret.managers import inside
from collint.interpret.model_guesses import own_forward
from collint.interpret.references import (
    BaseConstructor,
    Closure,
    Guarded,
    Managed,
    Manager,
    Member,
    Partial,
    Record,
    Unbound,
    Unresolved,
)
from collint.interpret.truth import truth
from collint.interpret.unknown_calls import call_through_wrapper, call_unknown
from collint.interpret.wrapping import shardings_of


def dispatch(call: Call, callee: Value) -> Value:
    refs = callee.refs
    if not refs:
        is_model = _is_a_pass(call, callee.sharding)
        return models.forward(call, callee) if is_model else call_unknown(call, None)
    if len(refs) == 1:
        return _call(call, callee, refs[0])
    plain = [ref for ref in refs if isinstance(ref, Object) and not isinstance(ref.cls, Class)]
    options = [(ref,) for ref in refs if ref not in plain] + ([tuple(plain)] if plain else [])

    def run(option: tuple[Hashable, ...]) -> Value:
        one = replace(call, is_one_of_many=len(options) > MAX_MODELS)
        return _call(one, callee._replace(refs=option), option[0])

    choice = callee.choice if None not in callee.literals else UNIFORM
    if "callee-by-option" in callee.notes and len(options) == 2 and callee.condition.if_true:
        guards = dict(zip(options, callee.condition[:2], strict=True))
        return alternatives(call.frame, Test(call.site, choice), options, run, guards.__getitem__)
    receivers = [obj for option in options if (obj := _receiver_of(option[0]))]
    if choice.level >= UNKNOWN or len(receivers) < len(options):
        result = alternatives(call.frame, Test(call.site, choice), options, run)
        return result.noted("by-pass") if "by-pass" in callee.notes else result
    # One variable holds one class for the whole run, so that methods of two never combine.
    subject = f"<class at {min(obj.site for obj in receivers)}>"

    def premises(option: tuple[Hashable, ...]) -> Guard:
        obj = _receiver_of(option[0])
        return condition_on(subject, f"== {obj and obj.cls}").if_true

    are_alike = len({obj.cls for obj in receivers}) < len(receivers)
    test = Test(call.site, choice)
    return alternatives(call.frame, test, options, run, premises, may_be_all=are_alike)


def _receiver_of(ref: Hashable) -> Object | None:
    objects = ref.receiver.objects if isinstance(ref, Closure) and ref.receiver else []
    return objects[0] if len(objects) == 1 and objects[0].is_built else None


def _call(call: Call, callee: Value, ref: Hashable) -> Value:
    program = call.frame.machine.program
    match ref:
        case Closure() | Function():
            closure = ref if isinstance(ref, Closure) else Closure(ref, None)
            if (spec := program.spec_of(closure.function)) is None:
                if cannot_bind(call, closure.function, closure.receiver):
                    return call_unknown(call, None)
                if closure.function.name == "forward" and closure.receiver:
                    call.frame.effects += own_forward(call, closure.receiver)
                return call_function(call, closure)
            if spec.does == "declared":
                call.receiver = call_function(call, closure)
            return apply_spec(call, spec)
        case Member(spec, receiver, _, assumption):
            call.receiver = receiver
            return apply_spec(call, spec, assumption)
        case External():
            spec = ref.spec or program.specs.default(ref.name)
            if spec is not None:
                return apply_spec(call, spec)
            blind_spots.note_call(call, ref)
            if ref.name.partition(".")[0] in program.specs.listed["@parallel-packages"]:
                call.frame.effects.append(Operation(UNSEEN, WORLD, call.site, call.name))
            result = call_unknown(call, None)
            for obj in result.objects:
                obj.origin = ref
            return result
        case Class():
            if (spec := program.spec_of(ref)) is None:
                return construct(call, ref)
            if spec.does == "declared":
                call.receiver = construct(call, ref)
            return apply_spec(call, spec)
        case Object():
            return call_through_wrapper(call, ref) or _call_object(call, callee, ref)
        case Unresolved(receiver, _):
            return call_unknown(call, receiver)
    return _call_wrapper(call, callee, ref)


def _call_wrapper(call: Call, callee: Value, ref: Hashable) -> Value:
    frame = call.frame
    match ref:
        case Partial(inner, arguments, keywords, more):
            merged = call.with_args((*arguments, *call.args))
            merged.keywords = {**dict(keywords), **call.keywords}
            merged.more_keywords = call.more_keywords or more
            return merged.run(inner)
        case Unbound(spec, name):
            return call.with_args(call.args[1:]).run(v.reference(Member(spec, call.at(0), name)))
        case Manager():
            return v.reference(Managed(callee, call.at(0)))
        case Managed(manager, inner):
            results = []
            inside(frame, manager, call.site, lambda _: results.append(call.run(inner)))
            return results[0]
        case Guarded(flag, inner, _):
            test = truth(frame, flag, call.site)
            return branch(frame, test, lambda: call.run(inner), lambda: v.NONE) or v.NONE
        case BaseConstructor(after, receiver):
            target = receiver or call.at(0)
            inner_call = call if receiver else call.with_args(call.args[1:])
            for obj in target.objects:
                if isinstance(obj.cls, Class):
                    initialise_base(inner_call, obj, after)
            return v.NONE
        case Record(fields, _):
            items = (
                call.get(name, index) or call.more_args or v.PLAIN
                for index, name in enumerate(fields)
            )
            return v.sequence(items, v.TUPLE)._replace(refs=(ref,))
    return call_unknown(call, None)


def _call_object(call: Call, callee: Value, obj: Object) -> Value:
    frame = call.frame
    bare = callee._replace(sharding=tuple(each for each in callee.sharding if not each.api))

    def run(name: str) -> Value:
        mark = len(frame.effects)
        result = replace(call).run(frame.attribute(bare, name, call.site, is_called=True))
        if call.is_one_of_many:
            frame.qualify(mark, call.site, "guess")
        return result

    if has_method(frame, obj, "__call__"):
        return (
            models.forward(call, callee, lambda: run("__call__"))
            if callee.sharding
            else run("__call__")
        )
    is_patched = (
        obj.is_touched
        and "forward" in frame.machine.assigned_names
        and frame.read((obj, "forward"))
    )
    if is_patched and obj in frame.machine.running:  # A patch may call what it has replaced.
        return models.forward(call, callee)
    if is_patched:
        frame.machine.running.append(obj)
        result = models.forward(call, callee, lambda: run("forward"))
        frame.machine.running.pop()
        return result
    if isinstance(obj.cls, Class) and frame.machine.program.method(obj.cls, "forward"):
        return models.forward(call, callee, lambda: run("forward"))
    is_unclear = obj.cls is None or (
        isinstance(obj.cls, Class) and not frame.machine.program.is_module(obj.cls)
    )
    if is_unclear and not _is_a_pass(call, shardings_of(frame, callee)):
        return call_unknown(call, None)
    return models.forward(call, callee)


def _is_a_pass(call: Call, wrappings: Shardings) -> bool:
    """An unknown callable is taken to be a model or a loss if it is given data, or is so named.

    An unknown member of a wrapped model is a layer unless it gets no input, as `get_lr()` and
    `register_hook(function)` do.
    """
    if call.name in ("type", "__class__"):
        return False  # It makes another object like one that is at hand.
    if wrappings:
        has_input = any(each.constant is OTHER and not _is_code(each) for each in call.operands)
        if has_input or not call.is_of_a_member or any(each.api for each in wrappings):
            return True
    specs = call.frame.machine.program.specs
    if specs.is_named_like("@model-names", call.name) or call.name in specs.listed["@encoders"]:
        return True
    return any(
        each.kind in v.TENSORS or each.graph.modules > UNNAMED or v.contents(each).cause == "data"
        for each in call.operands
        if "loader" not in each.notes
    )


def _is_code(value: Value) -> bool:
    kinds = Function | Closure | Partial | Class | External
    return not value.literals and all(isinstance(ref, kinds) for ref in value.refs)
