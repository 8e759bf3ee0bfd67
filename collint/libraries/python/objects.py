"""Reflection and partial functions."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.budgets import MAX_NESTED_PARTIALS, MAX_OVERRIDES
from collint.domain.constants import closed
from collint.domain.join import join, join_all
from collint.domain.merging import Test
from collint.domain.patterns import may_spell, pattern_of
from collint.domain.sharding import wrapped_with
from collint.domain.splitting import merger
from collint.domain.values import Value
from collint.frontend.nodes import TOP_LEVEL
from collint.index.symbols import Class, External, Module
from collint.interpret import containers, names
from collint.interpret.assignments import set_attribute
from collint.interpret.calls import Call
from collint.interpret.comparisons import boolean
from collint.interpret.doubts import doubt_fields
from collint.interpret.facets import STRATEGIES
from collint.interpret.frame import PRESENCE
from collint.interpret.narrowing import is_one_of
from collint.interpret.outside import is_opaque
from collint.interpret.overrides import override_fields, override_globals
from collint.interpret.references import Closure, Member, Partial, Super, Unresolved
from collint.interpret.wrapping import SOME_PART, shardings_of
from collint.libraries.python.imports import Choices
from collint.libraries.registry import handler

_CONTAINERS = {
    "list": v.LIST, "tuple": v.TUPLE, "dict": v.DICT, "set": v.SET, "str": v.TEXT,
    "Mapping": v.DICT, "MutableMapping": v.DICT, "Dict": v.DICT, "List": v.LIST,
}  # fmt: skip
_BUILT_IN = {v.LIST: "builtins.list", v.TUPLE: "builtins.tuple", v.DICT: "builtins.dict"}


@handler
def do_getattr(call: Call) -> Value:
    owner, name = call.at(0), call.at(1)
    spelt = None if name.refs else closed(name.literals)
    if not spelt:
        return _fitting_methods(call, owner, name) or _any_attribute(call, owner)
    found = join_all(_by_name(call, owner, str(each)) for each in spelt) or v.PLAIN
    if len(call.args) == 3 and (presence := _presence(call, owner, name.constant)) is not None:
        return merger(Test(call.site, presence)).values(found, call.args[2])
    if len(call.args) < 3 or not is_opaque(found):
        return found
    default = call.args[2]
    return join(found, default) if default.refs or default.sharding else found


def _by_name(call: Call, owner: Value, name: str) -> Value:
    """What an unknown object has under the name of one of the project's methods is a method."""
    frame = call.frame
    is_method = is_opaque(owner) and bool(frame.machine.program.definers(name, frame.module))
    found = frame.attribute(owner, name, call.site, is_called=is_method)
    is_lost = any(isinstance(ref, Unresolved) for ref in found.refs)
    return frame.attribute(owner, name, call.site) if is_lost else found


def _presence(call: Call, owner: Value, name: object) -> variation.Variation | None:
    """For a field that only one side of a test has set, whether the ranks differ in having it."""
    for obj in owner.objects:
        known = call.frame.read((obj, PRESENCE.format(name)))
        if known is not None and known.elem == call.frame.read((obj, str(name))):
            return known.content
    return None


def _fitting_methods(call: Call, owner: Value, name: Value) -> Value | None:
    """The few methods that a name which is known in part can pick."""
    if not pattern_of(name).strip("*_"):
        return None
    program = call.frame.machine.program
    own = (obj.cls for obj in owner.objects if isinstance(obj.cls, Class))
    classes = [base for cls in own for base in program.lineage(cls) if isinstance(base, Class)]
    fitting = sorted({each for cls in classes for each in cls.methods if may_spell(name, each)})
    if len(fitting) > MAX_OVERRIDES:
        return None
    methods = (call.frame.attribute(owner, each, call.site, is_called=True) for each in fitting)
    refs = tuple(
        ref._replace(assumption=f"the name is {ref.function.name}")
        for each in methods
        for ref in each.refs
        if isinstance(ref, Closure) and ref.function.name in fitting
    )
    return Value(literals=(), refs=refs, choice=v.contents(name)) if refs else None


def _any_attribute(call: Call, owner: Value) -> Value:
    """A name from the configuration picks one of the classes of a module, if there are few."""
    choices = call.frame.machine.program.service(Choices)
    modules = (ref for ref in owner.refs if isinstance(ref, Module))
    classes = tuple(dict.fromkeys(cls for each in modules for cls in choices.classes_of(each)))
    if 0 < len(classes) <= MAX_OVERRIDES:
        return Value(literals=(), refs=classes)
    return (
        containers.part_of(owner._replace(refs=()), SOME_PART)
        if not owner.objects
        else v.opaque(owner.objects[0].child(SOME_PART))
    )


@handler
def do_setattr(call: Call) -> Value:
    owner, name = call.at(0), call.at(1).constant
    if isinstance(name, str):
        set_attribute(call.frame, owner, name, call.at(2))
        return v.NONE
    if call.at(2).content.traits & variation.SYNCED:
        doubt_fields(call.frame, owner, call.site)
    override_fields(call.frame, owner)
    call.frame.machine.open_classes.update(ref for ref in owner.refs if isinstance(ref, Class))
    return v.NONE


@handler
def do_exec(call: Call) -> Value:
    """At the top of a script, it is a way to read settings."""
    if call.frame.scope_key == TOP_LEVEL:
        override_globals(call.frame)
    return v.NONE


@handler
def do_type(call: Call) -> Value:
    value = call.subject
    if value.kind in _BUILT_IN and not value.refs:
        return v.reference(call.frame.machine.program.external(_BUILT_IN[value.kind]))
    classes = [obj.cls for obj in value.objects if isinstance(obj.cls, Class)]
    return Value(literals=(), refs=tuple(dict.fromkeys(classes))) if classes else v.PLAIN


@handler
def do_super(call: Call) -> Value:
    frame = call.frame
    function = frame.function
    owner = function.owner if function else None
    if call.args:
        owner = next((ref for ref in call.args[0].refs if isinstance(ref, Class)), owner)
    if function is None or owner is None or not function.code.parameters:
        return v.PLAIN
    receiver = (
        call.args[1] if len(call.args) > 1 else names.load(frame, function.code.parameters[0].name)
    )
    return v.reference(Super(owner, receiver))


@handler
def do_type_test(call: Call) -> Value:
    """All ranks agree on it, unless they hold different objects. Some answers are known."""
    value, wanted = call.at(0), call.at(1)
    refs = [ref for each in wanted.items or [wanted] for ref in each.refs]
    choice = value.choice if len(value.refs) > 1 or None in value.literals else variation.UNIFORM
    if call.name == "hasattr":
        if wanted.constant in ("join", "module", "no_sync") and _is_ddp(value):
            return v.TRUE
        choice = choice.doubted(call.site, "the ranks may hold different objects")
        presence = _presence(call, value, wanted.constant) or variation.UNIFORM
        return Value(variation.join(choice, presence), v.NUMBER)
    for ref in refs:
        facets = ref.spec.facets if isinstance(ref, External) and ref.spec else frozenset()
        if len(refs) == 1 and (strategies := facets.intersection(STRATEGIES)):
            # Only an engine stands for several.
            wrapping = "deepspeed" if len(strategies) > 1 else min(strategies)
            if wrapping == "ddp" and _is_ddp(value):
                return v.TRUE
            return Value(choice, v.NUMBER, condition=wrapped_with(wrapping))
    if (outcome := _is_instance(call, value, refs)) is not None:
        return boolean(outcome)
    return Value(choice, v.NUMBER)


def _is_ddp(model: Value) -> bool:
    """Whether it is that wrapper in every run in which it is wrapped at all."""
    ways = model.sharding
    return bool(ways) and all(each.strategy == "ddp" and each.api for each in ways)


def _is_plain_number(value: Value) -> bool:
    """Arithmetic on a number and an agreed unknown is taken for a number, but may be a tensor."""
    return value.kind == v.NUMBER and value.content.cause == "data" and "mixed" not in value.notes


def _is_instance(call: Call, value: Value, classes: list[object]) -> bool | None:
    program = call.frame.machine.program
    if value.is_none:
        return False
    if classes and value.refs and not value.literals:
        outcomes = {is_one_of(program, ref, classes) for ref in value.refs}
        return outcomes.pop() if len(outcomes) == 1 and not value.sharding else None
    spelt = [each.name.rpartition(".")[2] for each in classes if isinstance(each, External)]
    if value.refs or None in value.literals or len(spelt) != len(classes):
        return None
    if spelt == ["Tensor"] and (closed(value.literals) or _is_plain_number(value)):
        return False
    if value.kind == v.TEXT and closed(value.literals) and {*_CONTAINERS} >= set(spelt):
        return "str" in spelt
    if value.kind == v.NUMBER and "mixed" not in value.notes and _CONTAINERS.keys() >= set(spelt):
        return False
    if value.kind in v.TENSORS and value.elem is None:
        return None if "Tensor" in spelt or not _CONTAINERS.keys() >= set(spelt) else False
    if value.kind in (v.TUPLE, v.LIST, v.DICT) and (
        value.items is not None or value.entries is not None
    ):
        if value.kind in map(_CONTAINERS.get, spelt):
            return True
        return False if {*_CONTAINERS, "Tensor"} >= set(spelt) else None
    return None


@handler
def do_partial(call: Call) -> Value:
    return v.reference(_partial(call))


@handler
def do_partial_method(call: Call) -> Value:
    return v.reference(_partial(call)._replace(is_method=True))


def _partial(call: Call) -> Partial:
    def held(value: Value) -> Value:
        return value if _depth(value) < MAX_NESTED_PARTIALS else v.PLAIN

    keywords = tuple((name, held(each)) for name, each in call.keywords.items())
    arguments = tuple(map(held, call.args[1:]))
    return Partial(held(call.at(0)), arguments, keywords, call.more_keywords)


def _depth(value: Value) -> int:
    partials = [ref for ref in value.refs if isinstance(ref, Partial)]
    inner = (x for e in partials for x in (e.callee, *e.arguments, *dict(e.keywords).values()))
    return 1 + max(map(_depth, inner)) if partials else 0


@handler
def do_bind(call: Call) -> Value:
    return v.reference(Partial(call.subject, (call.at(0),)))


@handler
def do_method_caller(call: Call) -> Value:
    """It is called first with a name and arguments, and then with an object."""
    if call.receiver is None:
        return v.reference(Member(call.spec, v.sequence(call.args), call.name))
    name, *arguments = call.receiver.items or (v.PLAIN,)
    return call.invoke(do_getattr(call.with_args((call.at(0), name))), *arguments)


@handler
def do_decorator(call: Call) -> Value:
    """What makes a decorator that changes nothing."""
    return v.reference(Partial(v.reference(call.frame.machine.program.external("typing.final"))))


@handler
def do_weak_reference(call: Call) -> Value:
    same = v.reference(call.frame.machine.program.external("typing.final"))
    return v.reference(Partial(same, (call.at(0),)))


@handler
def do_call_first(call: Call) -> Value:
    return call.with_args(call.args[1:]).run(call.at(0))


@handler
def do_declared(call: Call) -> Value:
    """A user's declaration adds facets to whatever the code gives."""
    return call.receiver or v.opaque(call.frame.new_object(call.site, call.name))


@handler
def do_reveal(call: Call) -> Value:
    """Lists what is known of a value in `collint inspect`, for debugging."""
    value = call.at(0)
    levels = ("same", "given", "unknown", "assumed", "varies")
    parts = [
        f"content {levels[v.contents(value).level]}",
        f"length {levels[value.extent.length.level]}",
    ]
    parts += (each.strategy for each in shardings_of(call.frame, value))
    call.frame.note("reveal", call.site, ", ".join(parts))
    return value
