"""Reads and writes variables: local ones, those of enclosing functions, and globals."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.join import join
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.witness import Site
from collint.frontend.nodes import TOP_LEVEL
from collint.index.symbols import Class, External, Function, Module, Symbol, Variable
from collint.interpret.calls import Call
from collint.interpret.decorators import decorated, is_decorated
from collint.interpret.frame import Cell, Frame
from collint.interpret.outside import is_opaque, revived
from collint.interpret.references import Member
from collint.interpret.static import fill_registry, import_module, once, weakened


def load(frame: Frame, name: str) -> Value:
    if (value := frame.variables.get(name)) is not None:
        return value
    scope = _scope_of(frame, name)
    if scope is not None and (value := frame.load((scope, name))) is not None:
        return value
    machine, module = frame.machine, frame.module
    if frame.function is None and name in (cls := module.classes[frame.scope_key]).code.members:
        return v.reference(module.defined(cls.code.members[name]))
    if scope is not None or name in frame.plain:
        return v.PLAIN
    if name == "__name__":
        return v.literal("__main__" if machine.script is module else module.name)
    symbol = machine.program.lookup(module, name) or machine.program.unbound(module, name)
    return of_symbol(frame, symbol, frame.site(0))


def store(frame: Frame, name: str, value: Value) -> None:
    if name in frame.plain or name[0] == "<":
        frame.variables[name] = value
        return
    scope = _scope_of(frame, name)
    if scope is None:
        store_global(frame, frame.module, name, value)
    else:
        frame.touched[scope, name] = None
        frame.write((scope, name), value)


def store_global(frame: Frame, module: Module, name: str, value: Value) -> None:
    if frame.scope_key != TOP_LEVEL:
        import_module(frame.machine, module)  # A path that does not set it keeps the first value.
    if frame.scope_key != TOP_LEVEL or module is frame.machine.script:
        frame.machine.exports.publish(module, name, value)
    frame.touched[module, name] = None
    frame.write((module, name), value)


def _scope_of(frame: Frame, name: str) -> Object | None:
    scope = frame.scope or frame.closure
    while scope is not None:
        if isinstance(scope.cls, Function) and name in scope.cls.code.captured:
            return scope
        scope = scope.holder
    return None


def of_symbol(frame: Frame, symbol: Symbol, site: Site) -> Value:
    if isinstance(symbol, Variable):
        return _global(frame, *symbol)
    if isinstance(symbol, External) and symbol.spec and symbol.spec.attribute:
        name = symbol.spec.member
        return Call(frame, site, name).run(v.reference(Member(symbol.spec, None, name)))
    if isinstance(symbol, Function) and is_decorated(symbol):
        plain = v.reference(symbol)
        return frame.read((symbol.module, symbol.name)) or once(
            frame.machine, symbol, symbol, lambda inner: decorated(inner, symbol, plain)
        )
    return v.reference(symbol)


def _global(frame: Frame, module: Module, name: str) -> Value:
    machine, cell = frame.machine, (module, name)
    import_module(machine, module)
    fill_registry(machine, module, machine.base.get(cell))
    value = frame.load(cell)
    is_initial = value is None or value is machine.base.get(cell)
    is_all_seen = machine.script is not None or machine.is_importing
    if is_initial and (value is None or name in module.tree.rebound or not is_all_seen):
        stand_in = stand_in_for(frame, module, name)
        if value is None or name in module.tree.rebound or value.kind > v.TUPLE:
            value = _opened(frame, cell, value or v.NONE, stand_in)
        if not machine.script and (fact := machine.exports.get(module, name)) is not None:
            known = revived(frame, fact, stand_in)
            value = known if is_opaque(value) else join(value, known)
    assert value is not None
    if (spec := machine.program.declared.get(cell)) is not None:
        return Call(frame, frame.site(0), name).run(v.reference(Member(spec, value, name)))
    return value


def _opened(frame: Frame, cell: Cell, initial: Value, stand_in: Object) -> Value:
    """A container that others may have filled gets a cell of its own, for changes in place."""
    value = weakened(initial, stand_in)
    if value is initial or value.kind <= v.TUPLE:
        return value
    own = (cell[0], f"<open {cell[1]}>")
    frame.machine.base.setdefault(own, value)
    return frame.load(own) or value


def stand_in_for(frame: Frame, owner: Module | Class, name: str) -> Object:
    """The unknown object that a global or a class's attribute may have been set to."""
    objects = frame.machine.objects
    if owner not in objects:
        module = owner if isinstance(owner, Module) else owner.module
        objects[owner] = Object(Site(module.path, TOP_LEVEL, 0), owner.name)
    return objects[owner].child(name)
