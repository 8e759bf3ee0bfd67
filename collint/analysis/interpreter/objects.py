"""Constructs instances of the project's classes."""

from __future__ import annotations

from collint.analysis.domain import facets as f
from collint.analysis.domain.values import Value
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.fields import write_field
from collint.analysis.interpreter.functions import call_function
from collint.analysis.program import members, syntax
from collint.analysis.program.symbols import Class, External, Function, Instance
from collint.frontend import ir

BUFFERS = "<buffers>"
"""A name in `Summary.writes`: a module with buffers was built."""
_NEW = "<new>"
_ITERABLE_BASES = ("loader", "even_sampler")
_MAX_DEPTH = 3
_MAX_PER_SITE = 5


def construct(call: Call, cls: Class) -> Value:
    frame, project = call.frame, call.frame.engine.project
    if cls.model is not None and cls.model.does != "declared":
        return frame.engine.semantics.apply(call, cls.model)
    instance = _instance(call, cls)
    cls.constructed = True
    writes, frame.writes = frame.writes, 0
    # A variable stands for the new object, to see what its constructor does to it in place.
    frame.env[_NEW] = instance.value
    found = members.member(project, cls, "__init__")
    if not isinstance(found, Function):
        frame.env[_NEW] = construct_base(call, cls, instance.value)
        _fill_fields(call, cls, instance)
        found = members.member(project, cls, "__post_init__")
        call = Call(frame, call.span, call.name)
    if isinstance(found, Function):
        closure = found.closure(found.owner and found.owner.scope)
        call_function(call.prepend(frame.env[_NEW], (ir.NAME, _NEW)), closure)
    value = frame.env.pop(_NEW, instance.value)
    if frame.writes & frame.engine.heap.bit(BUFFERS) and value.flags & f.MODULE:
        value = value.plus(f.BUFFERS)
    frame.writes |= writes
    if cls.model is None:
        return value
    declaration = call.twin()
    declaration.receiver = value
    return frame.engine.semantics.apply(declaration, cls.model)


def construct_base(call: Call, cls: Class, value: Value) -> Value:
    """Give an object what its library base class, such as a loader, makes of the arguments."""
    engine = call.frame.engine
    own = members.member(engine.project, cls, "__iter__")
    if isinstance(own, Function) and not members.is_abstract(own):
        return value
    for base in engine.project.lineage(cls):
        if isinstance(base, External) and base.model and base.model.does in _ITERABLE_BASES:
            built = engine.semantics.apply(call, base.model).copy()
            built.refs = value.refs
            return built
    return value


def _instance(call: Call, cls: Class) -> Instance:
    """Objects from one site are told apart by the constants and the facets of their arguments."""
    refs = [ref for value in call.values() for ref in value.refs if isinstance(ref, Instance)]
    depth = 1 + max([ref.depth for ref in refs], default=0)
    at_site = cls.instances.setdefault((call.frame.path, call.span), {})
    key = None
    if depth <= _MAX_DEPTH:
        key = tuple([(v.flags & ~f.DESCRIPTIVE, v.const, v.refs) for v in call.values()])
        if key not in at_site and len(at_site) >= _MAX_PER_SITE:
            key = None
    instance = at_site.get(key)
    if instance is None:
        instance = at_site[key] = Instance(cls, min(depth, _MAX_DEPTH))
        instance.value = Value(cls.generic.value.flags, refs=(instance,))
    return instance


def _fill_fields(call: Call, cls: Class, instance: Instance) -> None:
    """The constructor that a dataclass or a named tuple is given."""
    bases = [base for base in call.frame.engine.project.lineage(cls) if isinstance(base, Class)]
    declared = (base.code.attributes.items() for base in reversed(bases))
    names = dict.fromkeys(name for items in declared for name, pair in items if pair[1] is not None)
    for name, value in (*zip(names, call.args, strict=False), *call.keywords.items()):
        write_field(call.frame, (instance,), name, value, "")
    for name in list(names)[len(call.args) :]:
        found = members.member(call.frame.engine.project, cls, name)
        if name not in call.keywords and isinstance(found, members.Attribute):
            made = _made_by_factory(call, found)
            if made is not None and made.flags & (f.VARYING | f.SIZE):
                write_field(call.frame, (instance,), name, made, "")


def _made_by_factory(call: Call, declared: members.Attribute) -> Value | None:
    node = declared.value
    factory = dict(node[3]).get("default_factory") if node and node[0] == ir.CALL else None
    if factory is None:
        return None
    home = call.frame.elsewhere(declared.cls.module)
    function = home.eval(factory)
    if any(isinstance(ref, Class) for ref in function.refs):
        return None
    inner = Call.at(home, declared.cls.code.line, syntax.label(factory))
    return home.engine.semantics.invoke(inner, function)
