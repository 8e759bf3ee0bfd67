"""Lowers a LibCST module, with its definitions and imports, to the IR."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

import libcst as cst

from collint.frontend import nodes as n
from collint.frontend.lower_expressions import identifier
from collint.frontend.lower_statements import Lowered, StatementLowerer, dotted, last_name
from collint.frontend.names import access_path, first_name
from collint.frontend.normal_form import normalised
from collint.frontend.positions import Positions
from collint.frontend.scopes import Place, Scope
from collint.report import Span


def lower(module: cst.Module) -> n.Module:
    return _Lowerer().module(module)


def lay_out(module: cst.Module) -> n.Layout:
    """Number the nodes as `lower` does, and find where they are."""
    lowerer, positions = _Lowerer(), Positions(module)
    lowerer.module(module)

    def span(place: Place) -> Span:
        if isinstance(place, tuple):
            return positions.header(*place)
        return (1, 1, 1, 1) if isinstance(place, cst.Module) else positions.span(place)

    lines = ((positions.line(first), positions.line(last)) for first, last in lowerer.extents)
    return n.Layout(
        {scope.key: tuple(map(span, scope.places)) for scope in lowerer.scopes},
        positions.comments,
        tuple((first, last) for first, last in lines if last > first),
    )


class _Lowerer(StatementLowerer):
    def __init__(self) -> None:
        super().__init__(Scope(n.TOP_LEVEL, "", []))
        self.scopes = [self.scope]
        self.function_key = n.TOP_LEVEL
        self.outlines: dict[str, n.Outline] = {}
        self.functions: dict[str, n.Function] = {}
        self.classes: dict[str, n.Class] = {}
        self.definitions: dict[str, list[n.Define | n.Import]] = {}
        self.imports: list[n.Import] = []
        self.fields: dict[str, n.Field] = {}
        self.registers: set[str] = set()
        self._uses = Counter[str]()

    def module(self, node: cst.Module) -> n.Module:
        top = self.scope
        self.number(node)
        body = self.block(node.body)
        shadowed = self._shadowed_imports(body)
        body = (*shadowed, *body)
        self.functions[top.key] = n.Function((), body, (), None, False, frozenset(), frozenset())
        own = self._own_mentions(body)
        self.outlines[top.key] = n.Outline(top.key, "", "", (), own, frozenset())
        bindings: dict[str, n.Define | n.Import | None] = dict.fromkeys(
            sorted({*top.assigned, *top.nested_rebinds})
        )
        for name, choices in self.definitions.items():
            # An import outranks the fallback that follows it.
            imported = next((each for each in choices if isinstance(each, n.Import)), None)
            is_plain = name not in bindings and len(choices) == 1
            bindings[name] = imported or (choices[0] if is_plain else None)
        bindings.update(dict.fromkeys(each.name for each in shadowed))
        return n.Module(
            self.outlines,
            self.functions,
            self.classes,
            bindings,
            frozenset(top.nested_rebinds),
            tuple(self.imports),
            frozenset(self.registers),
            frozenset(self.file_names),
            self._extends_path(),
        )

    def _extends_path(self) -> bool:
        is_named = any((each.module, each.member) == ("sys", "path") for each in self.imports)
        return is_named or any(
            "addsitedir" in each.mentions
            or {"sys", "path", "insert"} <= each.mentions
            or ({"sys", "path"} <= each.mentions and key == n.TOP_LEVEL)
            for key, each in self.outlines.items()
        )

    def _shadowed_imports(self, body: n.Block) -> list[n.Import]:
        """Those whose name the module goes on to assign in any case, as `x = partial(x.f)` does."""
        targets = (each for line in body if isinstance(line, n.Assign) for each in line.targets)
        names = dict.fromkeys(each.name for each in targets if isinstance(each, n.Name))
        bound = (each for name in names for each in self.definitions.get(name, ()))
        return [each for each in bound if isinstance(each, n.Import)]

    def _own_mentions(self, body: n.Block) -> frozenset[str]:
        """Also notes the statements that may add something to a registry."""
        for statement in body:
            match statement:
                case n.Evaluate(n.Call() as target) | n.Assign((n.Subscript() as target,)):
                    self.registers.add(first_name(target))
        return frozenset(self.scope.mentions)

    def _define(self, binding: n.Define | n.Import) -> None:
        if self.scope.key != n.TOP_LEVEL:
            self.scope.assigned.append(binding.name)
            return
        choices = self.definitions.setdefault(binding.name, [])
        if isinstance(binding, n.Define) and choices and isinstance(choices[-1], n.Define):
            earlier = self.outlines.get(choices[-1].key)
            if earlier and "overload" in earlier.decorators:
                choices.pop()
        choices.append(binding)

    def _imported(self, binding: n.Import) -> Lowered:
        self.imports.append(binding)
        if binding.name != "*":
            self._define(binding)
            if self.scope.key != n.TOP_LEVEL:
                yield binding

    def _on_Import(self, node: cst.Import) -> Lowered:
        for alias in node.names:
            module = dotted(alias.name)
            if alias.asname is None and "." in module:
                self.imports.append(n.Import("", 0, module, None))
                module = module.partition(".")[0]
            name = dotted(alias.asname.name) if alias.asname else module
            yield from self._imported(n.Import(name, 0, module, None))

    def _on_ImportFrom(self, node: cst.ImportFrom) -> Lowered:
        level, module = len(node.relative), dotted(node.module)
        if isinstance(node.names, cst.ImportStar):
            yield from self._imported(n.Import("*", level, module, None))
            return
        for alias in node.names:
            member = dotted(alias.name)
            name = dotted(alias.asname.name) if alias.asname else member
            yield from self._imported(n.Import(name, level, module, member))

    _on_LazyImport, _on_LazyImportFrom = _on_Import, _on_ImportFrom

    def _enter(self, name: str, place: Place, *, is_class: bool = False) -> Scope:
        qualname = self.scope.prefix + name
        self._uses[qualname] += 1
        key = qualname if self._uses[qualname] == 1 else f"{qualname}#{self._uses[qualname]}"
        self.scope = Scope(key, f"{key}.", [place], is_class)
        self.scopes.append(self.scope)
        return self.scope

    def _decorators(self, decorators: Iterable[cst.Decorator]) -> tuple[n.Expression, ...]:
        lowered = tuple(self.expression(each.decorator) for each in decorators)
        self.registers.update(map(first_name, lowered))
        return lowered

    def _leave(self, outer: Scope, names: frozenset[str]) -> None:
        inner, self.scope = self.scope, outer
        if outer.key == n.TOP_LEVEL and not inner.key.startswith("<lambda>"):
            outer.nested_rebinds |= inner.declared_outer | (inner.nested_rebinds - names)
        else:
            outer.absorb(inner, names)

    def _on_FunctionDef(self, node: cst.FunctionDef) -> Lowered:
        name = identifier(node.name)
        if any(last_name(each.decorator) in ("setter", "deleter") for each in node.decorators):
            name += "="
        definition = n.Define(name, self._function(name, node), is_class=False)
        self._define(definition)
        yield definition

    def _Lambda(self, node: cst.Lambda) -> n.Expression:
        return n.Lambda(self._function("<lambda>", node))

    def _parameters(self, node: cst.Parameters) -> Iterator[n.Parameter]:
        groups: dict[Literal["positional", "keyword", "*", "**"], Iterable[object]] = {
            "positional": (*node.posonly_params, *node.params),
            "*": [node.star_arg],
            "keyword": node.kwonly_params,
            "**": [node.star_kwarg],
        }
        for kind, group in groups.items():
            for item in group:
                if isinstance(item, cst.Param):
                    default, hint = self.optional(item.default), self.annotation(item.annotation)
                    yield n.Parameter(identifier(item.name), kind, default, hint)

    def _function(self, name: str, node: cst.FunctionDef | cst.Lambda) -> str:
        outer, parent = self.scope, self.function_key
        scope = self._enter(name, node if isinstance(node, cst.Lambda) else node.name)
        self.function_key = scope.key
        parameters = tuple(self._parameters(node.params))
        scope.assigned += (parameter.name for parameter in parameters)
        written, returns = getattr(node, "decorators", ()), None
        decorators = self._decorators(written)
        if isinstance(node, cst.Lambda):
            body: n.Block = (n.Return(self.expression(node.body), 0),)
        else:
            returns, body = self.annotation(node.returns), self.body(node)
        names = frozenset(scope.assigned) - scope.declared_outer
        self.function_key = parent
        self._leave(outer, names)
        captured = names & scope.nested_mentions
        body = normalised(body, captured | scope.declared_outer)
        self.functions[scope.key] = n.Function(
            parameters, body, decorators, returns, scope.is_generator, names, captured
        )
        self.outlines[scope.key] = n.Outline(
            name,
            parent,
            outer.key if outer.is_class and isinstance(node, cst.FunctionDef) else "",
            tuple(last_name(each.decorator) for each in written),
            frozenset(scope.mentions),
            frozenset(scope.stores),
            tuple(scope.flags),
        )
        return scope.key

    def _on_AnnAssign(self, node: cst.AnnAssign) -> Lowered:
        if self.scope.is_class and isinstance(node.target, cst.Name):
            field = n.Field(self.optional(node.value), self.annotation(node.annotation))
            self.fields[identifier(node.target)] = field
        else:
            yield from super()._on_AnnAssign(node)

    def _on_Assign(self, node: cst.Assign) -> Lowered:
        for assign in super()._on_Assign(node):
            if self.scope.is_class and isinstance(assign, n.Assign):
                names = (each.name for each in assign.targets if isinstance(each, n.Name))
                self.fields.update(dict.fromkeys(names, n.Field(assign.value, None)))
            if isinstance(assign, n.Assign) and assign.value == n.Const(True):
                fields = (each for each in assign.targets if isinstance(each, n.Attribute))
                self.scope.flags += (
                    f.name for f in fields if access_path(f.value) not in ("self", "")
                )
            yield assign

    def _on_ClassDef(self, node: cst.ClassDef) -> Lowered:
        name, outer, outer_fields = identifier(node.name), self.scope, self.fields
        scope = self._enter(name, node.name, is_class=True)
        fields = self.fields = {}
        bases = tuple(self.expression(base.value) for base in node.bases)
        decorators = self._decorators(node.decorators)
        members = {each.name: each for each in _definitions(self.body(node))}
        self.fields = outer_fields
        self._leave(outer, frozenset())
        self.classes[scope.key] = n.Class(
            name, self.function_key, bases, decorators, members, fields
        )
        definition = n.Define(name, scope.key, is_class=True)
        self._define(definition)
        yield definition


def _definitions(body: n.Block) -> Iterator[n.Define]:
    for statement in body:
        if isinstance(statement, n.Define):
            yield statement
        elif isinstance(statement, n.If):
            yield from _definitions(statement.orelse + statement.body)
