"""The control-flow graph of one function."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .calls import is_collective, is_local
from .source_file import Scope, called_name, end

Kind = Literal["loop", "branch", "handler", "call"]


class Fork(NamedTuple):
    """A place where control can go more than one way."""

    kind: Kind
    line: int
    lines: range
    """Where a finding about it would be reported."""
    test: ast.expr | None = None
    """What decides it, if that is one expression."""
    span: range = range(0)
    """The lines of a loop, or of an `if` that has an `else`."""
    ends_loop: int | None = None
    """The line of the `while True` for which this stands in as the test."""


@dataclass(eq=False)
class Node:
    """A simple statement or the header of a compound one, about to run."""

    lines: range = range(0)
    code: Sequence[ast.AST] = ()
    successors: list["Node"] = field(default_factory=list)
    """A fork lists first the way that departs from the usual: into the `if`, out of the loop."""
    fork: Fork | None = None
    handlers: Sequence["Node"] = ()
    """Where an exception goes."""
    ends_program: bool = False


class _Targets(NamedTuple):
    next: Node
    on_break: Node
    on_continue: Node
    on_return: Node
    handlers: Sequence[Node] = ()
    endless_loop: int | None = None


class Flow:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.exit = Node()
        self._nodes: list[Node] = []
        self._resumed: list[Node] = []
        first = self._block(scope.body, _Targets(self.exit, self.exit, self.exit, self.exit))
        self.entry = Node(successors=[first, *self._resumed])

    def at(self, line: int) -> Node | None:
        """The statement that a frame on this line is running."""
        return next((node for node in reversed(self._nodes) if line in node.lines), None)

    def forks(self) -> list[Fork]:
        seen, pending = {self.entry}, [self.entry]
        while pending:
            node = pending.pop()
            pending += (onward := {*node.successors, *node.handlers} - seen)
            seen |= onward
        return [node.fork for node in seen if node.fork]

    def _block(self, body: Sequence[ast.stmt], to: _Targets) -> Node:
        following = to.next
        for statement in reversed(body):
            following = self._statement(statement, to._replace(next=following))
        return following

    def _node(self, first: int, code: Sequence[ast.expr | ast.stmt], to: _Targets) -> Node:
        last = max(map(end, code), default=first)
        node = Node(range(first, last + 1), code, handlers=to.handlers)
        self._nodes.append(node)
        return node

    def _statement(self, statement: ast.stmt, to: _Targets) -> Node:
        match statement:
            case ast.If(test=test):
                ways = [self._block(statement.body, to), self._block(statement.orelse, to)]
                return self._header(statement, "branch", test, ways, to)
            case ast.For(iter=test) | ast.AsyncFor(iter=test) | ast.While(test=test):
                endless = isinstance(test, ast.Constant) and bool(test.value)
                ways = [] if endless else [self._block(statement.orelse, to)]
                top = Node()
                inside = to._replace(next=top, on_break=to.next, on_continue=top)
                inside = inside._replace(endless_loop=statement.lineno if endless else None)
                ways.append(self._block(statement.body, inside))
                top.successors = [self._header(statement, "loop", test, ways, to)]
                return top
            case ast.Match(subject=subject, cases=cases):
                ways = [*(self._block(case.body, to) for case in cases), to.next]
                return self._header(statement, "branch", subject, ways, to)
            case ast.With(items=items) | ast.AsyncWith(items=items):
                managers = [item.context_expr for item in items]
                inside = to
                if any(isinstance(m, ast.Call) and called_name(m) == "suppress" for m in managers):
                    lines = range(statement.lineno, end(managers[-1]) + 1)
                    fork = Fork("handler", statement.lineno, lines)
                    inside = to._replace(handlers=[Node(successors=[to.next], fork=fork)])
                body = self._block(statement.body, inside)
                node = self._node(statement.lineno, managers, to)
                node.successors = [body]
                return node
            case ast.Try() | ast.TryStar():
                return self._try(statement, to)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                decorators = statement.decorator_list
                node = self._node(min(e.lineno for e in (statement, *decorators)), decorators, to)
                node.successors = [to.next]
                return node
        return self._simple(statement, to)

    def _header(
        self,
        statement: ast.stmt,
        kind: Kind,
        test: ast.expr,
        ways: list[Node],
        to: _Targets,
    ) -> Node:
        """The test is evaluated, and may communicate, before it decides."""
        node = self._node(statement.lineno, [test], to)
        is_whole = kind == "loop" or bool(getattr(statement, "orelse", None))
        span = range(statement.lineno, end(statement) + 1) if is_whole else range(0)
        fork = Fork(kind, statement.lineno, node.lines, test, span, _loop_ended(statement, to))
        node.successors = [Node(successors=ways, fork=fork)]
        return self._with_inner_forks(node, test)

    def _try(self, statement: ast.Try | ast.TryStar, to: _Targets) -> Node:
        to = to._replace(next=self._block(statement.finalbody, to))
        handlers = []
        if is_collective(statement.finalbody):  # A rank that fails waits here, and stays silent.
            fork = Fork("handler", statement.lineno, range(statement.lineno, statement.lineno + 1))
            handlers.append(Node(successors=[to.next], fork=fork))
        for each in statement.handlers:
            lines = range(each.lineno, end(each.type) + 1 if each.type else each.lineno + 1)
            fork = Fork("handler", each.lineno, lines, ends_loop=_loop_ended(each, to))
            handlers.append(Node(successors=[self._block(each.body, to)], fork=fork))
        after = self._block(statement.orelse, to)
        return self._block(
            statement.body, to._replace(next=after, handlers=handlers or to.handlers)
        )

    def _simple(self, statement: ast.stmt, to: _Targets) -> Node:
        node = self._node(statement.lineno, [statement], to)
        match statement:
            case ast.Break():
                node.successors = [to.on_break]
            case ast.Continue():
                node.successors = [to.on_continue]
            case ast.Return():
                node.successors = [to.on_return]
            case ast.Raise(exc=error):
                node.ends_program = error is not None and "SystemExit" in ast.unparse(error)
            case ast.Expr(value=ast.Call() as call) if called_name(call) in ("exit", "_exit"):
                node.ends_program = True
            case _ if any(isinstance(e, ast.Yield | ast.YieldFrom) for e in ast.walk(statement)):
                node.successors = [self.exit]
                self._resumed.append(to.next)
            case _:
                node.successors = [to.next]
        return self._with_inner_forks(node, statement)

    def _with_inner_forks(self, node: Node, code: ast.AST) -> Node:
        """A comprehension, `and`, `or` or conditional expression may skip or repeat a call."""
        for each in ast.walk(code):
            match each:
                case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                    test, kind = each.generators[0].iter, "loop"
                case ast.IfExp():
                    test, kind = each.test, "branch"
                case ast.BoolOp():
                    test, kind = each.values[0], "branch"
                case _:
                    continue
            decided = {id(part) for part in ast.walk(test)}
            calls = (e for e in ast.walk(each) if isinstance(e, ast.Call) and id(e) not in decided)
            if not all(map(is_local, calls)):
                onward = Node(successors=node.successors)
                fork = Fork("loop" if kind == "loop" else "branch", test.lineno, node.lines, test)
                top = Node(successors=[onward, node], fork=fork)
                node.successors = [top if kind == "loop" else onward]
                return top
        return node


def _loop_ended(code: ast.stmt | ast.ExceptHandler, to: _Targets) -> int | None:
    leaves = any(isinstance(each, ast.Break | ast.Return) for each in ast.iter_child_nodes(code))
    return to.endless_loop if leaves else None
