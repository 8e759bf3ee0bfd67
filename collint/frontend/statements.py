"""Lowers LibCST statements and definitions to the IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import libcst as cst

from collint.frontend import ir
from collint.frontend.expressions import ExpressionLowerer, identifier, operator
from collint.frontend.ir import Block, Node
from collint.frontend.positions import Positions
from collint.frontend.scopes import Scope

_CONSTRUCTORS = ("__init__", "__post_init__")


def lower(module: cst.Module) -> ir.Module:
    return _Lowerer(Positions(module)).module(module)


def _dotted(node: cst.CSTNode | None) -> str:
    if isinstance(node, cst.Attribute):
        return f"{_dotted(node.value)}.{identifier(node.attr)}"
    return identifier(node) if isinstance(node, cst.Name) else ""


def _captures(pattern: cst.CSTNode) -> Iterator[cst.Name]:
    """The names that a `case` pattern binds."""
    if isinstance(pattern, cst.MatchAs | cst.MatchStar) and pattern.name is not None:
        yield pattern.name
    if isinstance(pattern, cst.MatchMapping) and pattern.rest is not None:
        yield pattern.rest
    for child in pattern.children:
        yield from _captures(child)


class _Lowerer(ExpressionLowerer):
    """Each `_on_Type` method takes a statement of that type and its line, and yields IR."""

    def __init__(self, positions: Positions) -> None:
        super().__init__(positions)
        self.functions: list[Node] = [()]
        self.classes: list[Node] = []
        self.definitions: dict[str, Node] = {}
        self.star_imports: list[tuple[int, str]] = []
        self.imports: set[str] = set()
        self.extents: list[tuple[int, int]] = []
        self.owner = -1

    def module(self, node: cst.Module) -> ir.Module:
        body = self._statements(node.body)
        top = self.scope
        assigned = frozenset(top.assigned) | top.nested_rebinds
        self.functions[0] = (
            *("<module>", "", 1, (), body, (), None, False, assigned),
            *(assigned, frozenset(top.nested_rebinds), frozenset(top.mentions), -1, -1),
        )
        bindings = dict.fromkeys(sorted(assigned), (ir.BOUND_BY_ASSIGNMENT,)) | self.definitions
        return ir.Module(
            tuple(self.functions),
            tuple(self.classes),
            bindings,
            tuple(self.star_imports),
            frozenset(self.imports),
            frozenset(self.mutated),
            self.positions.comments,
            tuple(self.extents),
        )

    def _statements(self, nodes: Iterable[cst.CSTNode]) -> Block:
        block: list[Node] = []
        for node in nodes:
            if isinstance(node, cst.SimpleStatementLine):
                line = self.positions.line(node.body[0])
                self._extent(line, self.positions.line(node.trailing_whitespace))
                block += self._statements(node.body)
                continue
            handler: Callable[[Any, int], Iterator[Node]] | None
            if handler := getattr(self, f"_on_{type(node).__name__}", None):
                block += handler(node, self.positions.line(node))
        return tuple(block)

    def _extent(self, first: int, last: int) -> None:
        if last > first:
            self.extents.append((first, last))

    def _body(self, node: Any) -> Block:
        """The suite of a compound statement or clause that has a header of its own."""
        self._extent(self.positions.line(node), self.positions.line(node.body))
        return self._statements(node.body.body)

    def _clause(self, node: cst.Else | cst.Finally | None) -> Block:
        return () if node is None else self._statements(node.body.body)

    def _define(self, name: str, binding: Node) -> None:
        """Bind a name. At the top level an import outranks the fallback that follows it."""
        if self.owner >= 0:
            return
        if self.scope.index:
            self.scope.assigned.append(name)
        elif self.definitions.get(name, (None,))[0] != ir.BOUND_BY_IMPORT:
            self.definitions[name] = binding

    def _on_Expr(self, node: cst.Expr, line: int) -> Iterator[Node]:
        if not isinstance(node.value, cst.SimpleString | cst.Ellipsis):
            yield (ir.EXPR, line, self.expression(node.value))

    def _on_Assign(self, node: cst.Assign, line: int) -> Iterator[Node]:
        targets = tuple(self.target(target.target) for target in node.targets)
        yield (ir.ASSIGN, line, targets, self.expression(node.value), None)

    def _on_AnnAssign(self, node: cst.AnnAssign, line: int) -> Iterator[Node]:
        if node.value is not None or self.owner >= 0:
            annotation = self.expression(node.annotation.annotation)
            target = self.target(node.target)
            yield (ir.ASSIGN, line, (target,), self.optional(node.value), annotation)

    def _on_AugAssign(self, node: cst.AugAssign, line: int) -> Iterator[Node]:
        target, value = self.target(node.target), self.expression(node.value)
        yield (ir.AUGMENT, line, target, operator(node.operator), value)

    def _on_Return(self, node: cst.Return, line: int) -> Iterator[Node]:
        span = None if node.value is None else self.positions.span(node.value)
        yield (ir.RETURN, line, self.optional(node.value), span)

    def _on_Raise(self, node: cst.Raise, line: int) -> Iterator[Node]:
        raised = node.exc.func if isinstance(node.exc, cst.Call) else node.exc
        yield (ir.RAISE, line, _dotted(raised).rpartition(".")[2])

    def _on_Assert(self, node: cst.Assert, line: int) -> Iterator[Node]:
        yield (ir.ASSERT, line, self.expression(node.test))

    def _on_Del(self, node: cst.Del, line: int) -> Iterator[Node]:
        """`del x[n:]` becomes `x = x[:n]`. No other deletion matters to the analysis."""
        if isinstance(node.target, cst.Subscript):
            _, owner, index, _ = self.expression(node.target)
            if index[0] == ir.SLICE and index[1] is not None and index[2:] == (None, None):
                kept = (ir.INDEX, owner, (ir.SLICE, None, index[1], None), line)
                yield (ir.ASSIGN, line, (owner,), kept, None)

    def _on_Break(self, node: cst.Break, line: int) -> Iterator[Node]:
        yield (ir.BREAK, line)

    def _on_Continue(self, node: cst.Continue, line: int) -> Iterator[Node]:
        yield (ir.CONTINUE, line)

    def _on_Global(self, node: cst.Global | cst.Nonlocal, line: int) -> Iterator[Node]:
        if self.scope.index:
            self.scope.declared_outer.update(identifier(item.name) for item in node.names)
        yield from ()

    _on_Nonlocal = _on_Global

    def _on_Import(self, node: cst.Import, line: int) -> Iterator[Node]:
        bound = []
        for alias in node.names:
            module = _dotted(alias.name)
            self.imports.add(module)
            if alias.asname is None:
                module = module.partition(".")[0]
            bound.append((_dotted(alias.asname.name) if alias.asname else module, 0, module, None))
        yield self._import(bound, line)

    def _on_ImportFrom(self, node: cst.ImportFrom, line: int) -> Iterator[Node]:
        level, module = len(node.relative), _dotted(node.module)
        if not level:
            self.imports.add(module)
        if isinstance(node.names, cst.ImportStar):
            self.star_imports.append((level, module))
            return
        bound = []
        for alias in node.names:
            member = _dotted(alias.name)
            name = _dotted(alias.asname.name) if alias.asname else member
            bound.append((name, level, module, member))
            if not level:
                self.imports.add(f"{module}.{member}")
        yield self._import(bound, line)

    _on_LazyImport, _on_LazyImportFrom = _on_Import, _on_ImportFrom

    def _import(self, bound: list[Any], line: int) -> Node:
        for name, *source in bound:
            self._define(name, (ir.BOUND_BY_IMPORT, *source))
        return (ir.IMPORT, line, tuple(bound))

    def _on_If(self, node: cst.If, line: int) -> Iterator[Node]:
        test, body = self.expression(node.test), self._body(node)
        if isinstance(node.orelse, cst.If):
            orelse = self._statements([node.orelse])
        else:
            orelse = self._clause(node.orelse)
        yield (ir.IF, line, test, body, orelse, self.positions.span(node.test))

    def _loop(self, node: cst.For | cst.While, header: cst.BaseExpression, mark: int) -> Node:
        assigned = tuple(dict.fromkeys(self.scope.assigned[mark:]))
        is_async = getattr(node, "asynchronous", None) is not None
        statement = self.positions.header(node, node.body)
        return (self.positions.span(header), statement, assigned, is_async)

    def _on_While(self, node: cst.While, line: int) -> Iterator[Node]:
        mark = len(self.scope.assigned)
        test, body = self.expression(node.test), self._body(node)
        loop = self._loop(node, node.test, mark)
        yield (ir.WHILE, line, test, body, self._clause(node.orelse), loop)

    def _on_For(self, node: cst.For, line: int) -> Iterator[Node]:
        iterable, target = self.expression(node.iter), self.target(node.target)
        mark = len(self.scope.assigned)
        body = self._body(node)
        loop = self._loop(node, node.iter, mark)
        yield (ir.FOR, line, target, iterable, body, self._clause(node.orelse), loop)

    def _on_With(self, node: cst.With, line: int) -> Iterator[Node]:
        items = tuple(
            (self.expression(item.item), item.asname and self.target(item.asname.name))
            for item in node.items
        )
        yield (ir.WITH, line, items, self._body(node))

    def _on_Try(self, node: cst.Try | cst.TryStar, line: int) -> Iterator[Node]:
        body = self._body(node)
        handlers = []
        for handler in node.handlers:
            caught: list[cst.CSTNode] = [] if handler.type is None else [handler.type]
            if isinstance(handler.type, cst.Tuple):
                caught = [element.value for element in handler.type.elements]
            names = tuple(_dotted(kind).rpartition(".")[2] for kind in caught)
            bound = handler.name and self.target(handler.name.name)[1]
            span = self.positions.header(handler, handler.body)
            handlers.append((names, bound, self._body(handler), span))
        orelse, final = self._clause(node.orelse), self._clause(node.finalbody)
        yield (ir.TRY, line, body, tuple(handlers), orelse, final)

    _on_TryStar = _on_Try

    def _on_Match(self, node: cst.Match, line: int) -> Iterator[Node]:
        """A match statement becomes a chain of tests on a temporary."""
        subject = (ir.NAME, f"<subject {line}>")
        self.scope.assigned.append(subject[1])
        yield (ir.ASSIGN, line, (subject,), self.expression(node.subject), None)
        span = self.positions.span(node.subject)
        chain: Block = ()
        for case in reversed(node.cases):
            names = tuple(self.target(name) for name in _captures(case.pattern))
            test = self._pattern(case.pattern, subject)
            if case.guard is not None:
                test = (ir.BOOL, True, (test, self.expression(case.guard)), span)
            chain = ((ir.IF, line, test, self._body(case), chain, span),)
            if names:
                chain = ((ir.ASSIGN, line, names, subject, None), *chain)
        yield from chain

    def _pattern(self, pattern: cst.MatchPattern, subject: Node) -> Node:
        if isinstance(pattern, cst.MatchAs):
            inner = pattern.pattern
            return (ir.CONST, True) if inner is None else self._pattern(inner, subject)
        if isinstance(pattern, cst.MatchValue | cst.MatchSingleton):
            symbol = "==" if isinstance(pattern, cst.MatchValue) else "is"
            return (ir.COMPARE, symbol, subject, self.expression(pattern.value))
        if isinstance(pattern, cst.MatchOr):
            options = tuple(self._pattern(item.pattern, subject) for item in pattern.patterns)
            return (ir.BOOL, False, options, (0, 0, 0, 0))
        return (ir.TEXT, ())  # A test of type or structure, which the analysis cannot decide.

    def _on_FunctionDef(self, node: cst.FunctionDef, line: int) -> Iterator[Node]:
        name = identifier(node.name)
        decorators = tuple(self.expression(item.decorator) for item in node.decorators)
        if any(item[0] == ir.ATTR and item[2] in ("setter", "deleter") for item in decorators):
            name += ".setter"
        returns = self.optional(node.returns and node.returns.annotation)
        line = self.positions.line(node.name)
        index = self._function(name, line, node, decorators, returns)
        self._define(name, (ir.BOUND_BY_DEF, index))
        yield (ir.DEF, line, name, index)

    def _Lambda(self, node: cst.Lambda) -> Node:
        owner, self.owner = self.owner, -1
        index = self._function("<lambda>", self.positions.line(node), node, (), None)
        self.owner = owner
        return (ir.LAMBDA, index)

    def _parameters(self, node: cst.Parameters) -> Iterator[Node]:
        groups: list[tuple[int, Iterable[object]]] = [
            (ir.POSITIONAL, (*node.posonly_params, *node.params)),
            (ir.STAR_ARGS, [node.star_arg]),
            (ir.KEYWORD_ONLY, node.kwonly_params),
            (ir.STAR_KWARGS, [node.star_kwarg]),
        ]
        for kind, group in groups:
            for item in group:
                if isinstance(item, cst.Param):
                    annotation = self.optional(item.annotation and item.annotation.annotation)
                    yield (identifier(item.name), kind, self.optional(item.default), annotation)

    def _function(
        self,
        name: str,
        line: int,
        node: cst.FunctionDef | cst.Lambda,
        decorators: tuple[Node, ...],
        returns: Node | None,
    ) -> int:
        parameters = tuple(self._parameters(node.params))
        index, outer, owner = len(self.functions), self.scope, self.owner
        self.functions.append(())
        qualname = outer.prefix + name
        scope = self.scope = Scope(index, f"{qualname}.", is_constructor=name in _CONSTRUCTORS)
        self.owner = -1
        scope.assigned += (parameter[0] for parameter in parameters)
        if isinstance(node, cst.Lambda):
            body: Block = ((ir.RETURN, line, self.expression(node.body), None),)
        else:
            body = self._body(node)
        self.scope, self.owner = outer, owner
        names = frozenset(scope.assigned) - scope.declared_outer
        outer.absorb(scope, names)
        self.functions[index] = (
            *(name, qualname, line, parameters, body, decorators, returns, scope.is_generator),
            *(names, names & scope.nested_mentions, names & scope.nested_rebinds),
            *(frozenset(scope.mentions), outer.index, owner),
        )
        return index

    def _on_ClassDef(self, node: cst.ClassDef, line: int) -> Iterator[Node]:
        name, index, scope = identifier(node.name), len(self.classes), self.scope
        self.classes.append(())
        bases = tuple(self.expression(base.value) for base in node.bases)
        owner, prefix, mark = self.owner, scope.prefix, len(scope.assigned)
        self.owner, scope.prefix = index, f"{prefix}{name}."
        methods: dict[str, int] = {}
        attributes: dict[str, tuple[Node | None, Node | None]] = {}
        pending = list(reversed(self._body(node)))
        while pending:
            member = pending.pop()
            if member[0] == ir.DEF:
                methods[member[2]] = member[3]
            elif member[0] == ir.ASSIGN:
                names = (target[1] for target in member[2] if target[0] == ir.NAME)
                attributes.update(dict.fromkeys(names, (member[3], member[4])))
            elif member[0] == ir.IF:
                pending += reversed(member[4] + member[3])
        self.owner, scope.prefix = owner, prefix
        del scope.assigned[mark:]
        self.classes[index] = (name, prefix + name, line, bases, methods, attributes, scope.index)
        self._define(name, (ir.BOUND_BY_CLASS, index))
        yield (ir.CLASS, line, name, index)
