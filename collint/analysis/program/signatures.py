"""What a function's annotations and decorators say about it."""

from __future__ import annotations

from typing import NamedTuple

from collint.analysis.domain import facets as f
from collint.analysis.domain.values import OPAQUE, Value, Why, join, join_all
from collint.analysis.program import syntax
from collint.analysis.program.project import Project, Variable
from collint.analysis.program.symbols import Class, External, Function, Module
from collint.frontend import ir
from collint.frontend.ir import Node

_SCALARS = {"int": f.NUMBER, "float": f.NUMBER, "bool": 0, "str": f.TEXT}
_UNIONS = frozenset({"Optional", "Union"})
_WRAPPERS = frozenset({"Annotated", "Final", "ClassVar"})
_SEQUENCES = frozenset({"list", "List", "Sequence", "Iterable", "Iterator"})
_PROPERTIES = frozenset({"property", "cached_property"})


class Traits(NamedTuple):
    is_static: bool
    is_classmethod: bool
    is_property: bool
    modes: int
    """Those that library decorators set while it runs."""
    decorators: tuple[Node, ...]
    """The project's own decorators, outermost first."""
    hints: tuple[Value | None, ...]
    """For each parameter, what its annotation says."""
    result: Value | None


def traits(project: Project, function: Function) -> Traits:
    found: Traits | None = function.traits
    if found is None:
        found = function.traits = _traits(project, function)
    return found


def _traits(project: Project, function: Function) -> Traits:
    code, module = function.code, function.module
    modes, own = 0, []
    for node in code.decorators:
        symbol = project.static(module, node[1] if node[0] == ir.CALL else node)
        if isinstance(symbol, External | Function) and symbol.model:
            modes |= symbol.model.facets & (f.NO_GRAD | f.ALONE)
        elif isinstance(symbol, Function | Variable):
            own.append(node)
    names = {syntax.label(node) for node in code.decorators}
    return Traits(
        "staticmethod" in names,
        "classmethod" in names,
        bool(names & _PROPERTIES),
        modes,
        tuple(own),
        tuple(
            hint(project, module, annotation, code.line) if kind < ir.STAR_ARGS else None
            for _, kind, _, annotation in code.parameters
        ),
        None if code.is_generator else hint(project, module, code.returns, code.line),
    )


def hint(project: Project, module: Module, node: Node | None, line: int) -> Value | None:
    """What an annotation tells about a value that is otherwise unknown."""
    if node is None:
        return None
    if node[0] == ir.CONST:
        return hint(project, module, _parse_name(node[1]), line) if type(node[1]) is str else None
    options: tuple[Node, ...] = ()
    if node[0] == ir.BINARY:
        options = node[2:4]
    elif node[0] == ir.INDEX:
        name = syntax.label(node[1])
        inner = node[2][2] if node[2][0] == ir.SEQUENCE else (node[2],)
        if name in _SEQUENCES:
            elem = hint(project, module, inner[0], line) if inner else None
            return Value(0, elem=elem) if elem and elem.refs else None
        options = inner if name in _UNIONS else inner[:1] if name in _WRAPPERS else (node[1],)
    if options:
        return join_all(filter(None, (hint(project, module, each, line) for each in options)))
    return _named(project, module, node, line)


def _parse_name(text: str) -> Node | None:
    first, *rest = text.partition("|")[0].strip().split(".")
    if not all(part.isidentifier() for part in (first, *rest)):
        return None
    node: Node = (ir.NAME, first)
    for part in rest:
        node = (ir.ATTR, node, part, 0)
    return node


def _named(project: Project, module: Module, node: Node, line: int) -> Value | None:
    if node[0] == ir.NAME and node[1] in _SCALARS:
        return Value(f.SCALAR | _SCALARS[node[1]])
    symbol = project.static(module, node)
    if not isinstance(symbol, Class | External):
        return None
    model = symbol.model
    found = symbol.generic.value if isinstance(symbol, Class) else None
    if model is None or model.does == "declared":
        return found
    flags = model.facets & (f.MODULE | f.WRAPPING | f.DECODER)
    how = (
        Why(module.path, line, f"annotated as {syntax.label(node)}") if flags & f.WRAPPED else None
    )
    if flags & f.SHARDED:
        flags |= f.RESHARDS
    refs = (project.object(model.object),) if model.object else ()
    return Value(flags, refs=refs, how=how) if flags or refs else found


def refined(value: Value, annotated: Value) -> Value:
    """Fill in from an annotation what is not known about a value."""
    if value.refs or value.const is None or value.flags & (f.SCALAR | f.CONTAINER):
        return value
    if annotated.flags & f.SCALAR and (annotated.refs or value.flags & f.VARIES):
        return value if annotated.refs else value.plus(annotated.flags & (f.SCALAR | f.NUMBER))
    if value.flags & f.WRAPPED:
        annotated = annotated.minus(f.WRAPPING)
    return join(value, annotated)


def unknown(annotated: Value | None) -> Value:
    return OPAQUE if annotated is None else join(OPAQUE, annotated)
