"""Finds a member in a class and its bases, and binds it to its receiver."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from collint.domain import values as v
from collint.domain.budgets import MAX_OVERRIDES
from collint.domain.join import join_all
from collint.domain.values import Value
from collint.domain.variation import OUTSIDE, UNIFORM
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.index.overrides import Overrides
from collint.index.spec_format import Spec
from collint.index.symbols import Class, External, Function
from collint.interpret import names
from collint.interpret.calls import Call
from collint.interpret.decorators import PROPERTIES, decorated, is_decorated
from collint.interpret.frame import BASE, Frame
from collint.interpret.outside import guessed, is_opaque, revived, typed
from collint.interpret.references import BaseConstructor, Closure, Member, Partial, Super
from collint.interpret.static import fill_registry, once, weakened

_SUBCLASS = "subclass:"


def of_spec(
    frame: Frame, spec: Spec, owner: Value, name: str, site: Site, assumption: str = ""
) -> Value:
    member = v.reference(Member(spec, owner, name, assumption))
    return Call(frame, site, name).run(member) if spec.attribute else member


def declared(frame: Frame, cls: Class, name: str, site: Site, found: Value | None) -> Value | None:
    """Apply the user's declaration about a field."""
    program = frame.machine.program
    for base in program.lineage(cls):
        if (spec := program.declared.get((base, name))) is not None:
            return Call(frame, site, name).run(v.reference(Member(spec, found or v.PLAIN, name)))
    return found


def of_super(frame: Frame, parent: Super, name: str, site: Site) -> Value | None:
    program, receiver = frame.machine.program, parent.receiver
    classes = [r if isinstance(r, Class) else getattr(r, "cls", None) for r in receiver.refs]
    cls = next(
        (c for c in classes if isinstance(c, Class) and parent.after in program.lineage(c)),
        parent.after,
    )
    lineage = program.lineage(cls)
    instance = None if cls in receiver.refs else receiver
    rest = lineage[lineage.index(parent.after) + 1 :]
    if name == "__init__" and not any(
        isinstance(b, Class) and name in b.methods and not program.spec_of(b) for b in rest
    ):
        return v.reference(BaseConstructor(parent.after, receiver))
    found = _find(frame, rest, name, site, v.reference(cls), instance)
    return found or frame.attribute(_as_its_base(frame, receiver, name), name, site, is_called=True)


def _as_its_base(frame: Frame, receiver: Value, name: str) -> Value:
    """An object without the project's methods. Its items are those of its library base class."""
    bare = receiver._replace(refs=())
    if name not in ("__iter__", "__len__", "forward"):
        return bare
    items = join_all(filter(None, (frame.load((obj, BASE)) for obj in receiver.objects)))
    return items or (bare if name == "forward" else v.EXTERNAL)


def of_class(
    frame: Frame, cls: Class, name: str, site: Site, class_value: Value, instance: Value | None
) -> Value | None:
    program = frame.machine.program
    if name == "__name__":
        return v.literal(cls.name)
    is_exact = instance is None or all(obj.is_built for obj in instance.objects)
    if not is_exact and instance is not None and (marks := _subclass_marks(instance)):
        known = [each for each in program.subclasses(cls) if _taken_for(each) in marks]
        if len(known) == 1:
            cls, class_value = known[0], v.reference(known[0])
    overrides = []
    if not is_exact and instance is not None:
        heirs, is_complete = _overriders(frame, cls, name, instance)
        overrides = [_override(frame, each, name, site, instance) for each in heirs]
        if is_complete:
            return join_all(overrides)
    found = _find(frame, program.lineage(cls), name, site, class_value, instance)
    if found is None and instance is None and name == "__init__":
        return v.reference(BaseConstructor(cls, None))
    if found is None or not overrides:
        return found
    return join_all([found, *map(_perhaps, overrides)])


def _overriders(frame: Frame, cls: Class, name: str, instance: Value) -> tuple[list[Class], bool]:
    """The subclasses whose method may run on it, and whether one of those has to."""
    program = frame.machine.program
    method = program.method(cls, name)
    if method is None or _is_abstract(method):
        heirs = [each for each in program.subclasses(cls) if name in each.methods]
        if 0 < len(heirs) <= MAX_OVERRIDES:
            return heirs, True
    obj = instance.objects[0]
    is_entry = obj.parent is None and obj.name == "self"  # Each subclass is one of its own.
    if method is None or is_entry or not PROPERTIES.isdisjoint(method.decorators):
        return [], False
    return program.service(Overrides).communicating(cls, name), False


def _override(frame: Frame, heir: Class, name: str, site: Site, instance: Value) -> Value:
    receiver = instance._replace(refs=(instance.objects[0],), notes=frozenset({_taken_for(heir)}))
    return _bound(frame, heir.methods[name], site, v.reference(heir), receiver)


def _perhaps(method: Value) -> Value:
    def assumed(ref: Hashable) -> Hashable:
        if not isinstance(ref, Closure):
            return ref
        return ref._replace(assumption=f"this runs {ref.function.key}")

    return method._replace(refs=tuple(map(assumed, method.refs)))


def _taken_for(subclass: Class) -> str:
    """The note on a receiver inside an override, where it cannot be of a sibling class."""
    return f"{_SUBCLASS}{subclass.module.path}:{subclass.key}"


def _subclass_marks(receiver: Value) -> frozenset[str]:
    return frozenset(each for each in receiver.notes if each.startswith(_SUBCLASS))


def _is_abstract(method: Function) -> bool:
    body = method.code.body
    return not body or "abstractmethod" in method.decorators or isinstance(body[0], n.Raise)


def _find(
    frame: Frame,
    lineage: Sequence[Class | External],
    name: str,
    site: Site,
    class_value: Value,
    instance: Value | None,
) -> Value | None:
    machine = frame.machine
    program = machine.program
    for base in lineage:
        own = None if isinstance(base, External) else program.spec_of(base)
        section = base.section if isinstance(base, External) else own and own.object
        spec = program.specs.member(section, name) if section else None
        # In a library's own source, the spec serves the callers, and the method is still checked.
        is_entry = isinstance(base, Class) and base.methods.get(name, base) is machine.entry
        if spec and not (spec.hook and own) and not is_entry:
            return of_spec(frame, spec, instance or class_value, name, site)
        if isinstance(base, External):
            continue
        if name in machine.assigned_names and (patched := frame.load((base, name))) is not None:
            return _with_receiver(patched, instance) if instance else patched
        if name in base.methods:
            return _bound(frame, base.methods[name], site, class_value, instance)
        if name in base.code.members:
            return v.reference(base.module.defined(base.code.members[name]))
        if name in base.code.fields:
            return _class_field(frame, base, name, site, instance)
    return None


def _bound(
    frame: Frame, method: Function, site: Site, class_value: Value, instance: Value | None
) -> Value:
    machine, decorators = frame.machine, method.decorators
    owner = method.owner
    value = plain = v.reference(Closure(method, machine.class_scopes.get(owner) if owner else None))
    if is_decorated(method):
        value = once(machine, plain.refs, method, lambda inner: decorated(inner, method, plain))
    receiver = class_value if "classmethod" in decorators else instance
    if receiver is None or "staticmethod" in decorators:
        return value
    value = _with_receiver(value, receiver)
    is_property = not PROPERTIES.isdisjoint(decorators)
    return Call(frame, site, method.name).run(value) if is_property else value


def _with_receiver(function: Value, receiver: Value) -> Value:
    """A method gets the module itself, not the wrapper through which it was reached."""
    kept = tuple(
        each._replace(api="") for each in receiver.sharding if each.reach != "self" or not each.api
    )
    plain = Value(
        receiver.content, receiver.kind, (), receiver.refs, items=receiver.items, sharding=kept
    )
    if receiver.notes:
        plain = plain._replace(notes=_subclass_marks(receiver))

    def bind(ref: Hashable) -> Hashable:
        if isinstance(ref, Function):
            return Closure(ref, None, plain)
        if isinstance(ref, Closure) and ref.receiver is None:
            return ref._replace(receiver=plain)
        if isinstance(ref, Partial) and ref.is_method:
            return ref._replace(arguments=(plain, *ref.arguments), is_method=False)
        return Partial(v.reference(ref), (plain,)) if isinstance(ref, tuple) else ref

    return function._replace(refs=tuple(map(bind, function.refs))) if function.refs else function


def _takes_receiver(ref: Hashable) -> bool:
    return isinstance(ref, Function | Closure) or (isinstance(ref, Partial) and ref.is_method)


def _class_field(frame: Frame, cls: Class, name: str, site: Site, instance: Value | None) -> Value:
    machine, field = frame.machine, cls.code.fields[name]
    objects = instance.objects if instance else []
    is_default = bool(objects) and (not objects[0].is_built or objects[0].is_open)
    is_default = is_default or cls in machine.open_classes
    stand_in = objects[0].child(name) if objects else names.stand_in_for(frame, cls, name)
    if field.value is None or (is_default and field.annotation is not None):
        is_passed_in = bool(objects) and not objects[0].is_built and objects[0].root.name != "self"
        unknown = v.opaque(stand_in, OUTSIDE if is_passed_in else UNIFORM)
        value = typed(frame, unknown, field.annotation, cls.module, site)
        return guessed(frame, value, name, site) if is_opaque(value) else value
    if any(
        isinstance(b, External) and b.name.startswith("enum.") for b in machine.program.lineage(cls)
    ):
        return v.literal(field.value.value if isinstance(field.value, n.Const) else name)

    def evaluate(inner: Frame) -> Value:
        assert field.value is not None
        inner.closure = machine.class_scopes.get(cls)
        inner.write((cls, name), inner.evaluate(field.value).fresh())
        return v.NONE

    once(machine, (cls, name), cls, evaluate)
    fill_registry(machine, cls.module, machine.base.get((cls, name)))
    value = frame.load((cls, name)) or v.PLAIN
    if (fact := machine.exports.get(cls, name)) is not None and value.is_none:
        return revived(frame, fact, stand_in)
    if value.is_none or is_default:
        value = typed(frame, weakened(value, stand_in), field.annotation, cls.module, site)
    return (
        _with_receiver(value, instance)
        if instance and all(map(_takes_receiver, value.refs))
        else value
    )
