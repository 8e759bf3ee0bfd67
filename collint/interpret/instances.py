"""Makes instances of the project's classes, those from outside the visible program included."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from collint.domain import values as v
from collint.domain.budgets import MAX_STATEMENTS, MAX_STATEMENTS_IN_FULL, MAX_STATEMENTS_TO_BUILD
from collint.domain.graph import FOREIGN
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.frontend import nodes as n
from collint.frontend.names import last_name, mentioned
from collint.index.layers import Layers
from collint.index.symbols import Class, External, Function
from collint.interpret import outside
from collint.interpret.apply import apply_spec
from collint.interpret.assignments import set_attribute
from collint.interpret.calls import Call, call_method
from collint.interpret.frame import BASE, Frame
from collint.interpret.references import Record
from collint.interpret.static import once
from collint.interpret.wrapping import MODULE, unwrapped, wrap_in_place


def construct(call: Call, cls: Class) -> Value:
    frame = call.frame
    program = frame.machine.program
    bases = [base.name for base in program.lineage(cls) if isinstance(base, External)]
    if "typing.NamedTuple" in bases:
        fields = dict(_field_values(call, cls))
        return v.sequence(fields.values(), v.TUPLE)._replace(refs=(Record(tuple(fields), cls),))
    if (record := _record_base(call, cls)) is not None:
        return call.run(v.reference(record._replace(cls=cls)))
    if "typing.TypedDict" in bases:
        return v.mapping(call.keywords.items())
    if any(name.startswith("enum.") for name in bases):
        return call.at(0)
    if (other := _made_instead(call, cls)) is not None:
        return other
    is_long = frame.machine.fuel < MAX_STATEMENTS - MAX_STATEMENTS_IN_FULL
    if is_long and (model := _model_being_built(frame)):
        traits = program.service(Layers).traits(cls)
        is_large = model.fuel - frame.machine.fuel > MAX_STATEMENTS_TO_BUILD
        if traits.is_plain or (is_large and traits.only_holds):
            layer = call.new(MODULE)
            layer.objects[0].has_buffers = traits.has_buffers
            if not traits.has_weights:
                layer.objects[0].bit = FOREIGN
            return layer
    obj = frame.new_object(call.site, cls.name, cls)
    obj.is_built = True
    value = v.reference(obj)
    if program.method(cls, "__init__") is not None:
        call.with_args(call.args).run(frame.attribute(value, "__init__", call.site, is_called=True))
    elif any(_declared_fields(frame, cls)):
        for name, item in _field_values(call, cls):
            set_attribute(frame, value, name, item.fresh())
        if program.method(cls, "__post_init__") is not None:
            call_method(frame, value, "__post_init__", call.site)
    else:
        initialise_base(call, obj, cls)
    return value


def _made_instead(call: Call, cls: Class) -> Value | None:
    """What a `__new__` returns that is a factory of other classes. One that allocates is none."""
    method = call.frame.machine.program.method(cls, "__new__")
    if method is None or "__new__" in method.outline.mentions:
        return None
    return call.with_args((v.reference(cls), *call.args)).run(v.reference(method))


def inputs_of(call: Call) -> list[Value]:
    """All that goes into a call, with the model outputs that a dataclass among it holds."""
    frame = call.frame
    fields = (
        frame.load((obj, name))
        for operand in call.operands
        for obj in operand.objects
        if obj.is_built and isinstance(obj.cls, Class) and operand is not call.receiver
        for name, _ in _declared_fields(frame, obj.cls)
    )
    return [*call.operands, *(each for each in fields if each and each.graph.modules)]


def _record_base(call: Call, cls: Class) -> Record | None:
    """The fields of `class C(namedtuple(...))`, unless it has a constructor of its own."""
    for base in () if "__new__" in cls.methods else cls.code.bases:
        if isinstance(base, n.Call) and last_name(base).lower() == "namedtuple":
            return next((r for r in _default(call, cls, base).refs if isinstance(r, Record)), None)
    return None


def _is_parameter(field: n.Field) -> bool:
    keywords = field.value.keywords if isinstance(field.value, n.Call) else ()
    return n.Keyword("init", n.Const(False)) not in keywords


def _model_being_built(frame: Frame) -> Frame | None:
    """The outermost constructor of a module that is running. What is made now is a part of it."""
    found = None
    for each in frame.stack():
        owner = each.function and each.function.name == "__init__" and each.function.owner
        if owner and frame.machine.program.is_module(owner):
            found = each
    return found


def initialise_base(call: Call, obj: Object, after: Class) -> Value:
    """Run the constructor of the first base class after `after` that a spec describes."""
    assert isinstance(obj.cls, Class)
    program = call.frame.machine.program
    lineage = program.lineage(obj.cls)
    for base in lineage[lineage.index(after) + 1 if after in lineage else 0 :]:
        spec = base.spec if isinstance(base, External) else program.spec_of(base)
        if spec is not None:
            inner = call.with_args(call.args)
            inner.instance = obj
            result = apply_spec(inner, spec)
            if result.kind >= v.TUPLE:
                call.frame.write((obj, BASE), result._replace(refs=()))
            if "module" in spec.facets or program.specs.is_a(spec.object, MODULE):
                _become_wrapper(call.frame, v.reference(obj), result)
            break
    return v.NONE


def _become_wrapper(frame: Frame, instance: Value, made: Value) -> None:
    """An instance of a subclass of DDP or FSDP is itself the wrapper that its base has made."""
    for each in made.sharding:
        if each.api:
            set_attribute(frame, instance, "module", unwrapped(made))
            wrap_in_place(frame, instance, each._replace(api=""))


def _declared_fields(frame: Frame, cls: Class) -> Iterator[tuple[str, tuple[Class, n.Field]]]:
    for base in reversed(frame.machine.program.lineage(cls)):
        if isinstance(base, Class):
            for name, field in base.code.fields.items():
                if field.annotation is not None and "ClassVar" not in mentioned(field.annotation):
                    yield name, (base, field)


def _field_values(call: Call, cls: Class) -> Iterator[tuple[str, Value]]:
    """The fields of a dataclass or the like, less defaults that unknown arguments may replace."""
    is_open = call.more_keywords is not None or call.more_args is not None
    positions = count()
    for name, (owner, field) in dict(_declared_fields(call.frame, cls)).items():
        given = call.get(name, next(positions)) if _is_parameter(field) else None
        if given is not None:
            yield name, outside.typed(call.frame, given, field.annotation, owner.module, call.site)
        elif field.value is not None and not is_open:
            yield name, _default(call, owner, field.value)
        elif (more := call.more_keywords or call.more_args) is not None and v.contents(
            more
        ).cause == "data":
            yield name, v.Value(v.contents(more))
        else:
            unknown = v.opaque(call.frame.new_object(call.site, "**").child(name))
            yield (
                name,
                outside.typed(call.frame, unknown, field.annotation, owner.module, call.site),
            )


def _default(call: Call, owner: Class, node: n.Expression) -> Value:
    """A default is evaluated in the class's scope, and a factory for each instance."""
    frame = call.frame
    scope = Frame(frame.machine, owner, frame, frame.machine.context(frame.context, call.site))
    scope.closure = frame.machine.class_scopes.get(owner)
    value = scope.evaluate(node)
    for cell, written in scope.cells.items():
        frame.write(cell, written)
    frame.made |= scope.made
    frame.effects += scope.effects
    return value


def initialise_outside(frame: Frame, obj: Object) -> None:
    """Run the constructor of an object that was made out of sight, with unknown arguments.

    Only its fields are wanted. Nothing judges this run, so it does not count as a call.
    """
    machine, cls = frame.machine, obj.cls
    if not isinstance(cls, Class) or obj in machine.prepared:
        return
    machine.prepared.add(obj)
    initialiser = machine.program.method(cls, "__init__")
    if initialiser is not None:
        machine.initialising.add(obj)
        outer, machine.is_judged = machine.is_judged, False
        once(machine, obj, initialiser, lambda inner: run_constructor(inner, obj, initialiser))
        machine.is_judged = outer
        machine.initialising.remove(obj)


def run_constructor(frame: Frame, obj: Object, initialiser: Function) -> Value:
    site = initialiser.site
    is_record = obj.root.name != "self" and isinstance(obj.cls, Class) and _holds_tensors(obj.cls)
    call = entry_call(frame, initialiser, skip=1, is_setting=not is_record)
    return call.run(frame.attribute(v.reference(obj), "__init__", site, is_called=True))


def _holds_tensors(cls: Class) -> bool:
    """Whether it is a plain class that is made from tensors, as one for a batch is."""
    initialiser = cls.methods.get("__init__")
    hints = (each.annotation for each in initialiser.code.parameters) if initialiser else ()
    return not cls.code.bases and any("Tensor" in mentioned(each) for each in hints)


def entry_call(
    frame: Frame, function: Function, *, skip: int = 0, is_setting: bool = False
) -> Call:
    """A call by a caller that is out of sight."""
    site = function.site
    call = Call(frame, site, function.name)
    for declared in function.code.parameters[skip:]:
        value = outside.parameter(frame, declared, site, is_setting=is_setting)
        if declared.kind == "positional":
            call.args.append(value)
        elif declared.kind == "keyword":
            call.keywords[declared.name] = value
        elif declared.kind == "*":
            call.more_args = value
        else:
            call.more_keywords = value
    return call
