"""Works out what a call refers to, and hands it to a function, a class or a library model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import element
from collint.analysis.domain.effects import UNSEEN
from collint.analysis.domain.values import NONE, OPAQUE, Value, content, derived, gradient_witness
from collint.analysis.interpreter.attributes import HOLDS_BLOCKS, attribute, narrowed, submodule
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.context import Mishap
from collint.analysis.interpreter.fields import read_field, read_inherited
from collint.analysis.interpreter.forwards import before_forward, output
from collint.analysis.interpreter.frame import Frame
from collint.analysis.interpreter.functions import call_function, guessed
from collint.analysis.interpreter.objects import construct, construct_base
from collint.analysis.interpreter.paths import Body, choose, dispatch
from collint.analysis.interpreter.places import mutate
from collint.analysis.interpreter.variables import load
from collint.analysis.program import members, syntax
from collint.analysis.program.models import Model
from collint.analysis.program.signatures import traits
from collint.analysis.program.symbols import (
    PARTIAL,
    Class,
    Closure,
    External,
    Function,
    Instance,
    Method,
    Module,
    Object,
    Ref,
)
from collint.frontend import ir
from collint.frontend.ir import Node

_MAY_COMMUNICATE = re.compile(r"broadcast|bcast|gather|reduce|barrier|scatter|sync|send|recv")
_IS_NO_MODEL = re.compile(r"_?(text_)?tokenizer(_\d)?|_?(image_)?processor")
# Unmodelled functions of these libraries compute their result from their arguments alone.
_PURE = frozenset({"torch", "builtins", "math", "numpy", "einops", "operator", "copy", "json"})
_MAX_OVERRIDES = 6


def eval_call(frame: Frame, node: Node) -> Value:
    target = node[1]
    call = Call(frame, node[4], syntax.label(target))
    call.callee_node = target
    if target[0] != ir.ATTR:
        callee = frame.eval(target)
        call.evaluate(node)
        return invoke(call, callee)
    subject = target[1]
    if subject[0] == ir.CALL and subject[1] == (ir.NAME, "super"):
        call.evaluate(node)
        return _invoke_super(call)
    tracked = None
    if frame.stored and subject[0] == ir.NAME:
        tracked = frame.env.get(f"{subject[1]}.{target[2]}")
    receiver = frame.eval(subject)
    call.evaluate(node)
    if tracked:
        return invoke(call, submodule(frame, receiver, call.name, tracked))
    call.receiver, call.receiver_node = receiver, subject
    return invoke_method(call, receiver)


def invoke(call: Call, callee: Value) -> Value:
    refs = callee.refs
    if callee.flags & f.WRAPPED and _IS_NO_MODEL.fullmatch(call.name):
        return unmodelled(call, None)  # It came out of the same loader or table as the models.
    if callee.flags & (f.MODULE | f.WRAPPED) and not (refs and isinstance(refs[0], Method)):
        return _forward(call, callee, call.callee_node)
    if len(refs) == 1:
        return _invoke_ref(call, callee, refs[0])
    if not refs:
        call.frame.emit(UNSEEN)
        result = unmodelled(call, callee)
        return result.plus(f.OUTPUT) if result.flags & f.DATA else result
    targets = [partial(_invoke_ref, call, callee, ref) for ref in refs]
    return dispatch(call.frame, call.span, callee, targets) or OPAQUE


def _invoke_ref(call: Call, callee: Value, ref: Ref) -> Value:
    if isinstance(ref, External):
        return _invoke_external(call, ref)
    if isinstance(ref, Closure):
        return call_function(call, ref)
    if isinstance(ref, Class):
        return construct(call, ref)
    if isinstance(ref, Method):
        owner = ref.owner.value
        if callee.flags & f.WRAPPED:
            owner = owner.plus(callee.flags & f.WRAPPING)
            owner.how = callee.how
        return call_function(call.prepend(owner, None), ref.closure)
    if ref is PARTIAL and callee.items:
        inner = call.twin()
        inner.args[:0] = callee.items[1:]
        inner.nodes[:0] = [None] * len(callee.items[1:])
        inner.keywords = {**(callee.entries or {}), **call.keywords}
        return invoke(inner, callee.items[0])
    call.receiver, call.receiver_node = callee, call.callee_node
    target = _method(call, callee, ref, "__call__")
    return (target and target()) or unmodelled(call, callee)


def _invoke_external(call: Call, ref: External) -> Value:
    model = ref.model
    if model is None:
        return unmodelled(call, None, is_pure=ref.name.partition(".")[0] in _PURE)
    return call.frame.engine.semantics.apply(call, model)


def _forward(call: Call, model: Value, node: Node | None) -> Value:
    inherited = before_forward(call, model, node)
    targets = []
    for ref in model.refs:
        if isinstance(ref, Instance):
            inner = call.twin()
            inner.receiver_node = node
            target = _method(inner, model, ref, "__call__") or _method(inner, model, ref, "forward")
            targets += [target] if target else []
    return output(choose(call.frame, targets) if targets else None, inherited)


def invoke_method(call: Call, receiver: Value) -> Value:
    frame, name = call.frame, call.name
    library = frame.engine.library
    general = library.anything.get(name)
    if general is not None and general.needs & receiver.flags and not _overrides(call, receiver):
        return frame.engine.semantics.apply(call, general)
    if receiver.entries and (entry := receiver.entries.get(f".{name}")) is not None:
        return invoke(call, submodule(frame, receiver, name, entry))
    refs = receiver.refs
    if refs:
        targets = [target for ref in refs if (target := _method(call, receiver, ref, name))]
        if targets:
            return dispatch(frame, call.span, receiver, targets) or OPAQUE
    is_conventional = not refs and syntax.label(call.receiver_node) in library.conventional
    if is_conventional and (guess := _guess(call, receiver)) is not None:
        return guess
    if general is not None and not general.attribute and (general.also or not general.needs):
        return frame.engine.semantics.apply(call, general)
    if receiver.flags & f.SHARDED and (name == "module" or HOLDS_BLOCKS.fullmatch(name)):
        return invoke(call, attribute(frame, receiver, name, call.line))
    if not receiver.flags & (f.SCALAR | f.CONTAINER):
        guess = _guess(call, receiver)
        if guess is not None:
            return guess
        if _MAY_COMMUNICATE.search(name):
            frame.emit(UNSEEN)
            return _maybe_synchronised(call)
    return unmodelled(call, receiver, is_pure=True)


def _maybe_synchronised(call: Call) -> Value:
    """An unknown method that sounds like a collective may have made its arguments agree."""
    for node in call.nodes:
        mutate(call.frame, node, lambda value: OPAQUE if content(value)[0] & f.VARYING else value)
    return OPAQUE


def _overrides(call: Call, receiver: Value) -> bool:
    """Whether the project's own class has a method for this that does not end in the library."""
    if call.name not in ("generate", "backward"):
        return False
    project = call.frame.engine.project
    instances = [ref for ref in receiver.refs if isinstance(ref, Instance)]
    return any(isinstance(members.member(project, r.cls, call.name), Function) for r in instances)


def _guess(call: Call, receiver: Value) -> Value | None:
    frame = call.frame
    start = len(frame.ops)
    library = frame.engine.library
    variable = "" if receiver.refs else syntax.label(call.receiver_node)
    section = library.by_convention(variable, frame.module.tree.imports)
    model = (section and library.member(section, call.name)) or library.distinctive.get(call.name)
    if model and not model.attribute:
        return guessed(
            frame, start, frame.engine.semantics.apply(call, model), f"this is {model.name}"
        )
    cls = None if receiver.refs else members.sole_definer(frame.engine.project, call.name)
    if cls is None:
        return None
    owner = cls.generic.value.plus(receiver.flags & f.WRAPPING)
    owner.how = receiver.how
    inner = call.twin()
    inner.receiver_node = None
    target = _method(inner, owner, cls.generic, call.name)
    result = (target and target()) or OPAQUE
    return guessed(frame, start, result, f"this object is a {cls.code.name}")


def _method(call: Call, receiver: Value, ref: Ref, name: str) -> Body | None:
    """The way to call a member of one of the things that the receiver may be."""
    frame = call.frame
    engine = frame.engine
    if isinstance(ref, Object):
        model = engine.library.member(ref.name, name)
        if model is None or model.attribute or model.hook:
            return None
        return partial(engine.semantics.apply, call, model)
    if isinstance(ref, External):
        return partial(_invoke_external, call, engine.project.external(f"{ref.name}.{name}"))
    if isinstance(ref, Instance):
        found = members.member(engine.project, ref.cls, name)
        if isinstance(found, Function) and not traits(engine.project, found).is_property:
            if ref.is_generic and members.is_abstract(found):
                return _overriding(call, receiver, ref.cls, found)
            return partial(_call_method, call, narrowed(receiver, ref), ref.cls, found)
        if isinstance(found, Model) and not found.attribute:
            return partial(engine.semantics.apply, call, found)
        if name in ("__call__", "forward") or (
            found is None and not (read_field(frame, ref, name) or read_inherited(frame, ref, name))
        ):
            return None
    elif isinstance(ref, Class):
        found = members.member(engine.project, ref, name)
        if found is None or isinstance(found, Model):
            return partial(_build_like, call, ref, found)
    elif not isinstance(ref, Module):
        return None
    one = receiver if len(receiver.refs) == 1 else narrowed(receiver, ref)
    return lambda: invoke(call, attribute(frame, one, name, call.line))


def _build_like(call: Call, cls: Class, model: Model | None) -> Value:
    """A class method that is inherited from a library.

    Those named `from_...` make an instance, and an autograd function's `apply` runs its `forward`.
    """
    if call.name.startswith(("from_", "_from_")):
        return cls.generic.value
    forward = members.member(call.frame.engine.project, cls, "forward")
    if call.name == "apply" and isinstance(forward, Function):
        return call_function(call.prepend(OPAQUE, None), forward.closure(cls.scope))
    return call.frame.engine.semantics.apply(call, model) if model else unmodelled(call, None)


def _call_method(call: Call, receiver: Value, cls: Class, function: Function) -> Value:
    known = traits(call.frame.engine.project, function)
    closure = function.closure(function.owner and function.owner.scope)
    if known.is_static:
        return call_function(call, closure)
    if known.is_classmethod:
        return call_function(call.prepend(cls.value, None), closure)
    return call_function(call.prepend(receiver, call.receiver_node), closure)


def _overriding(call: Call, receiver: Value, cls: Class, abstract: Function) -> Body:
    """An abstract method stands for those that subclasses define."""
    name = abstract.code.name
    subclasses = [sub for sub in members.descendants(cls) if name in sub.code.methods]
    frame = call.frame
    is_own = frame.function.owner in (cls.lineage or ()) and call.receiver_node == (ir.NAME, "self")
    if not subclasses or len(subclasses) > _MAX_OVERRIDES or is_own:
        return partial(_call_method, call, narrowed(receiver, cls.generic), cls, abstract)
    targets = [
        partial(
            _call_method, call, sub.generic.value, sub, sub.module.functions[sub.code.methods[name]]
        )
        for sub in subclasses
    ]
    return lambda: choose(frame, targets)


def _invoke_super(call: Call) -> Value:
    frame = call.frame
    owner, parameters = frame.function.owner, frame.function.code.parameters
    if owner is None or not parameters:
        return unmodelled(call, None)
    project = frame.engine.project
    call.receiver_node = (ir.NAME, parameters[0][0])
    receiver = call.receiver = load(frame, parameters[0][0])
    cls = next((ref.cls for ref in receiver.refs if isinstance(ref, Instance)), owner)
    found = members.member(
        project, cls if owner in project.lineage(cls) else owner, call.name, owner
    )
    if isinstance(found, Function):
        return _call_method(call, receiver, cls, found)
    if call.name == "__init__":
        built = construct_base(call, cls, receiver)
        mutate(frame, call.receiver_node, lambda _: built)
        return NONE
    if call.name == "__iter__":
        for base in project.lineage(cls):
            if isinstance(base, External) and base.model and base.model.does == "even_sampler":
                return frame.engine.semantics.apply(call, base.model)
    model = found if isinstance(found, Model) else frame.engine.library.anything.get(call.name)
    if model is not None and not model.attribute and call.name != "forward":
        return frame.engine.semantics.apply(call, model)
    return unmodelled(call, None)


def call_special(
    frame: Frame, receiver: Value, name: str, line: int, args: Sequence[Value] = ()
) -> Value | None:
    """Call a method such as `__iter__`, if the project defines it for this object."""
    call = Call.at(frame, line, name, args)
    targets: list[Body] = []
    for ref in receiver.refs:
        if isinstance(ref, Instance):
            found = members.member(frame.engine.project, ref.cls, name)
            if isinstance(found, Function) and (target := _method(call, receiver, ref, name)):
                targets.append(target)
    if not targets:
        return None
    result = choose(frame, targets)
    frame.alive = True
    return result or OPAQUE


def unmodelled(call: Call, receiver: Value | None, *, is_pure: bool = False) -> Value:
    """Variation in content passes through. The rank does not: it is mostly a device or a name.

    What is made from a loader yields local items, but is not itself local data.
    """
    flags, why, how = (0 if is_pure else f.UNKNOWN), None, None
    agreed, items = 0, None
    if receiver is not None:
        flags, why = content(receiver)
        flags |= 0 if is_pure else f.UNKNOWN
        how, agreed = receiver.how if flags & f.GRAD else None, receiver.flags
    for value in call.values():
        if value.refs and any(isinstance(ref, Closure | Method) for ref in value.refs):
            call.frame.emit(UNSEEN)
        _let_escape(call.frame, value)
        inner, witness = content(value)
        lost = f.RANK if is_pure and value.flags & f.SCALAR else f.RANK | f.CLOCK
        if inner & lost:
            inner = inner & ~lost | f.UNKNOWN
        if value.flags & (f.STREAM | f.LAZY) and (item := derived(element(value))).flags & f.DATA:
            items, inner = Value(f.DATA | f.NULLABLE, item.why), f.UNKNOWN | f.LAZY
        if value.flags & f.RNG and not is_pure:  # It seeds a loader or a sampler.
            inner = f.UNKNOWN
        if inner & f.VARYING:
            why = why or witness
        if inner & f.GRAD:
            how = how or gradient_witness(value)
        flags |= inner
        agreed |= value.flags
    if not flags & f.VARYING:
        return Value(flags & ~f.QUALIFIERS | f.NULLABLE | agreed & f.AGREED, elem=items, how=how)
    if flags & f.DATA and not is_pure:
        call.frame.may_fail(Mishap.DATA, call.line, "this call can fail on that data", why)
    return Value(flags & ~f.LAZY | f.NULLABLE, why, how=how)


def _let_escape(frame: Frame, value: Value) -> None:
    """A function that unknown code is handed may be called with arguments never seen here."""
    for part in (value, *value.parts()):
        for ref in part.refs:
            if isinstance(ref, Closure) and ref.scope is None and ref.function.owner is None:
                frame.engine.escaped[ref.function] = None
