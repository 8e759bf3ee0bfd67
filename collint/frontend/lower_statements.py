"""Lowers LibCST statements, other than definitions and imports, to the IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import libcst as cst

from collint.frontend import nodes as n
from collint.frontend.lower_expressions import ExpressionLowerer, identifier, operator
from collint.frontend.scopes import Scope

Lowered = Iterator[n.Statement]


def dotted(node: cst.CSTNode | None) -> str:
    if isinstance(node, cst.Attribute):
        return f"{dotted(node.value)}.{identifier(node.attr)}"
    return identifier(node) if isinstance(node, cst.Name) else ""


def last_name(node: cst.CSTNode | None) -> str:
    return dotted(node.func if isinstance(node, cst.Call) else node).rpartition(".")[2]


class StatementLowerer(ExpressionLowerer):
    """Each `_on_Type` method takes a statement of that type."""

    def __init__(self, top: Scope) -> None:
        super().__init__(top)
        self.extents: list[tuple[cst.CSTNode, cst.CSTNode]] = []
        """The first and last node of each simple statement and header."""

    def block(self, statements: Iterable[cst.CSTNode]) -> n.Block:
        block: list[n.Statement] = []
        for node in statements:
            if isinstance(node, cst.SimpleStatementLine):
                self.extents.append((node.body[0], node.trailing_whitespace))
                block += self.block(node.body)
                continue
            handler: Callable[[Any], Lowered] | None
            if handler := getattr(self, f"_on_{type(node).__name__}", None):
                block += handler(node)
        return tuple(block)

    def body(self, node: Any) -> n.Block:
        """The suite of a compound statement or clause that has a header of its own."""
        self.extents.append((node, node.body))
        return self.block(node.body.body)

    def _clause(self, node: cst.Else | cst.Finally | None) -> n.Block:
        return () if node is None else self.block(node.body.body)

    def _on_Expr(self, node: cst.Expr) -> Lowered:
        if not isinstance(node.value, cst.SimpleString | cst.Ellipsis):
            yield n.Evaluate(self.expression(node.value))

    def _on_Assign(self, node: cst.Assign) -> Lowered:
        targets = tuple(self.target(target.target) for target in node.targets)
        yield n.Assign(targets, self.expression(node.value), None, self.number(node.value))

    def annotation(self, node: cst.Annotation | None) -> n.Expression | None:
        """Naming a class in an annotation does not use it."""
        mentions, self.scope.mentions = self.scope.mentions, set()
        lowered = self.optional(node and node.annotation)
        self.scope.mentions = mentions
        return lowered

    def _on_AnnAssign(self, node: cst.AnnAssign) -> Lowered:
        if node.value is not None:
            target, value = self.target(node.target), self.expression(node.value)
            annotation = self.annotation(node.annotation)
            yield n.Assign((target,), value, annotation, self.number(node.value))

    def _on_AugAssign(self, node: cst.AugAssign) -> Lowered:
        target, value = self.target(node.target), self.expression(node.value)
        yield n.Augment(target, operator(node.operator), value, self.number(node.value))

    def _on_Return(self, node: cst.Return) -> Lowered:
        yield n.Return(self.optional(node.value), self.number(node))

    def _on_Raise(self, node: cst.Raise) -> Lowered:
        name, given = last_name(node.exc), node.exc.args if isinstance(node.exc, cst.Call) else ()
        is_success = name == "SystemExit" and all(
            isinstance(each.value, cst.Integer | cst.Name) and each.value.value in ("0", "None")
            for each in given
        )
        yield n.Raise(name, self.number(node), is_success)

    def _on_Assert(self, node: cst.Assert) -> Lowered:
        yield n.Assert(self.test(node.test), self.number(node.test))

    def _on_Del(self, node: cst.Del) -> Lowered:
        """`del x[n:]` becomes `x = x[:n]`, and `del x[k]` becomes `x.pop(k)`."""
        match self.expression(node.target):
            case n.Subscript(owner, n.Slice(start, None, None), at) if start is not None:
                yield n.Assign(
                    (owner,), n.Subscript(owner, n.Slice(None, start, None), at), None, at
                )
            case n.Subscript(owner, key, at):
                yield n.Evaluate(n.Call(n.Attribute(owner, "pop", at), (key,), (), at))

    def _on_Break(self, node: cst.Break | cst.Continue) -> Lowered:
        self.scope.jumps += 1
        yield n.Jump("break" if isinstance(node, cst.Break) else "continue", self.number(node))

    _on_Continue = _on_Break

    def _on_Global(self, node: cst.Global | cst.Nonlocal) -> Lowered:
        if self.scope.key != n.TOP_LEVEL:
            self.scope.declared_outer.update(identifier(item.name) for item in node.names)
        yield from ()

    _on_Nonlocal = _on_Global

    def _on_If(self, node: cst.If) -> Lowered:
        test, at, body = self.test(node.test), self.number(node.test), self.body(node)
        if isinstance(node.orelse, cst.If):
            yield n.If(test, body, self.block([node.orelse]), at)
        else:
            yield n.If(test, body, self._clause(node.orelse), at)

    def _loop(self, node: cst.For | cst.While) -> tuple[n.Block, n.Block, n.LoopInfo]:
        scope = self.scope
        mark, outer_jumps, scope.jumps = len(scope.assigned), scope.jumps, 0
        body = self.body(node)
        assigned = tuple(dict.fromkeys(scope.assigned[mark:]))
        is_async = getattr(node, "asynchronous", None) is not None
        info = n.LoopInfo(self.number((node, node.body)), assigned, scope.jumps > 0, is_async)
        scope.jumps = outer_jumps
        return body, self._clause(node.orelse), info

    def _on_While(self, node: cst.While) -> Lowered:
        yield n.While(self.test(node.test), *self._loop(node), self.number(node.test))

    def _on_For(self, node: cst.For) -> Lowered:
        iterable, target = self.expression(node.iter), self.target(node.target)
        yield n.For(target, iterable, *self._loop(node), self.number(node.iter))

    def _on_With(self, node: cst.With) -> Lowered:
        items = [
            (self.expression(i.item), self.target(i.asname.name) if i.asname else None, i.item)
            for i in node.items
        ]
        body = self.body(node)
        for manager, target, place in reversed(items):
            body = (n.With(manager, target, body, self.number(place)),)
        yield from body

    def _on_Try(self, node: cst.Try | cst.TryStar) -> Lowered:
        body = self.body(node)
        handlers = []
        for handler in node.handlers:
            caught: list[cst.CSTNode] = [] if handler.type is None else [handler.type]
            if isinstance(handler.type, cst.Tuple):
                caught = [element.value for element in handler.type.elements]
            name = dotted(handler.name.name) if handler.name else None
            self.scope.assigned += [name] if name else []
            at = self.number((handler, handler.body))
            handlers.append(n.Handler(tuple(map(last_name, caught)), name, self.body(handler), at))
        yield n.Try(body, tuple(handlers), self._clause(node.orelse), self._clause(node.finalbody))

    _on_TryStar = _on_Try

    def _on_Match(self, node: cst.Match) -> Lowered:
        """A match statement becomes a chain of tests on a temporary."""
        at = self.number(node.subject)
        subject = n.Name(f"<subject {at}>")
        self.scope.assigned.append(subject.name)
        yield n.Assign((subject,), self.expression(node.subject), None, at)
        chain: n.Block = ()
        for case in reversed(node.cases):
            captures: list[n.Statement] = []
            test = self._pattern(case.pattern, subject, captures, at)
            if case.guard is None:
                chain = (n.If(test, (*captures, *self.body(case)), chain, at),)
            else:
                test = n.BoolOp(True, test, self.expression(case.guard), at)
                chain = (*captures, n.If(test, self.body(case), chain, at))
        yield from chain

    def _pattern(
        self, pattern: cst.CSTNode, subject: n.Expression, captures: list[n.Statement], at: int
    ) -> n.Expression:
        """The test that a pattern makes. What it binds is added to `captures`."""
        name = getattr(pattern, "name", None) or getattr(pattern, "rest", None)
        if name is not None:
            captures.append(n.Assign((self.target(name),), subject, None, at))
        test: n.Expression = n.Text(())
        parts: list[tuple[cst.CSTNode, n.Expression]] = []
        match pattern:
            case cst.MatchAs(pattern=None) | cst.MatchStar():
                return n.Const(True)
            case cst.MatchAs(pattern=cst.MatchPattern() as inner):
                return self._pattern(inner, subject, captures, at)
            case cst.MatchValue() | cst.MatchSingleton():
                symbol = "==" if isinstance(pattern, cst.MatchValue) else "is"
                return n.Compare(symbol, subject, self.expression(pattern.value), at)
            case cst.MatchOr():
                test = n.Const(False)
                for option in pattern.patterns:
                    other = self._pattern(option.pattern, subject, captures, at)
                    test = n.BoolOp(False, test, other, at)
            case cst.MatchMapping():
                keys = [(each.pattern, self.expression(each.key)) for each in pattern.elements]
                parts = [(inner, n.Subscript(subject, key, at)) for inner, key in keys]
            case cst.MatchList() | cst.MatchTuple():
                for index, each in enumerate(pattern.patterns):
                    if isinstance(each, cst.MatchStar):
                        parts.append((each, subject))
                    else:
                        parts.append((each.value, n.Subscript(subject, n.Const(index), at)))
            case cst.MatchClass():
                test = n.Call(n.Name("isinstance"), (subject, self.expression(pattern.cls)), (), at)
                parts = [(k.pattern, n.Attribute(subject, k.key.value, at)) for k in pattern.kwds]
                parts += [(each.value, subject) for each in pattern.patterns]
        for part, value in parts:
            test = n.BoolOp(True, test, self._pattern(part, value, captures, at), at)
        return test
