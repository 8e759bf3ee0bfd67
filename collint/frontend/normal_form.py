"""One spelling for what can be written in several, so that no later layer knows the others.

Fixes edit the source, and so no rewrite may swap a test's arms or move a place that is reported.
"""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property

from collint.frontend import nodes as n
from collint.frontend.names import has_call, last_name, mentioned, walk

MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="} | {
    each: each for each in ("==", "!=", "is", "is not")
}
_PLAIN_TYPES = frozenset({"list", "tuple", "dict", "str"})
_PREDICATE = re.compile(r"is(instance|file|dir|nan|inf|finite|_file|_dir)|hasattr|exists|any|all")


def comparison(node: n.Compare) -> n.Expression:
    """A literal stands on the right."""
    is_literal = [isinstance(each, n.Const | n.Display) for each in (node.left, node.right)]
    if is_literal == [True, False] and node.operator in MIRRORED:
        node = n.Compare(MIRRORED[node.operator], node.right, node.left, node.at)
    return _as_type_test(node)


def _as_type_test(node: n.Compare) -> n.Expression:
    """`type(x) is list` asks what `isinstance` does, as those classes are seldom extended."""
    match node:
        case n.Compare(
            "is" | "==" | "in" | "is not" | "!=" | "not in", n.Call(n.Name("type"), (x,))
        ):
            wanted = node.right.elements if isinstance(node.right, n.Display) else (node.right,)
            if all(isinstance(each, n.Name) and each.name in _PLAIN_TYPES for each in wanted):
                classes = n.Display("tuple", wanted, node.at) if len(wanted) != 1 else wanted[0]
                test = n.Call(n.Name("isinstance"), (x, classes), (), node.at)
                return test if node.operator in ("is", "==", "in") else n.Not(test)
    return node


def rounding(node: n.Call) -> n.Expression:
    """`int(a / b)` divides as `a // b` does, for the counts that matter here."""
    match node.arguments:
        case (n.Binary("/") as quotient,) if last_name(node.function) in ("int", "floor"):
            return node._replace(arguments=(quotient._replace(operator="//"),))
    return node


def dealing(node: n.Comprehension) -> n.Expression:
    """`[x for i, x in enumerate(xs) if i % parts == own]` is `list(xs)[own::parts]`."""
    loop = node.loop
    match loop.target, loop.iterable, loop.body:
        case (
            n.Display(_, (index, item)),
            n.Call(n.Name("enumerate"), (whole,), ()),
            (
                n.If(
                    n.Compare("==", n.Binary("%", left, parts), own),
                    (n.Collect(None, kept),),
                    at=at,
                ),
            ),
        ) if (left, kept) == (index, item) and mentioned((own, parts)).isdisjoint(node.names):
            return n.Subscript(
                n.Call(n.Name("list"), (whole,), (), at), n.Slice(own, None, parts), at
            )
    return node


def as_test(node: n.Expression) -> n.Expression:
    """Where only its truth counts, `bool(x)` and `not not x` are `x`, and a length is compared."""
    match node:
        case n.Not(operand):
            inner = as_test(operand)
            if type(operand) is n.Call and type(inner) is n.Compare and operand is inner.left:
                return inner._replace(operator="==")
            return inner.operand if type(inner) is n.Not else node._replace(operand=inner)
        case n.Call(n.Name("bool"), (inner,), ()) if type(inner) is not n.Starred:
            return as_test(inner)
        case n.Call(n.Name("len"), (_,), (), at):
            return n.Compare("!=", node, n.Const(0), at)
        case n.BoolOp(is_and, left, right, at):
            return n.BoolOp(is_and, as_test(left), as_test(right), at)
    return node


def normalised(body: n.Block, shared: frozenset[str]) -> n.Block:
    """A function's body. Other functions can see the `shared` names."""
    return _Normaliser(body, shared).block(body)


class _Normaliser:
    def __init__(self, body: n.Block, shared: frozenset[str]) -> None:
        self.body, self.shared = body, shared

    @cached_property
    def uses(self) -> Counter[str]:
        """How often each name stands anywhere but as the one target of an assignment."""
        found = Counter[str]()
        for each in walk(self.body):
            match each:
                case n.Name(name):
                    found[name] += 1
                case n.Assign((n.Name(name),)):
                    found[name] -= 1
        return found

    def block(self, block: n.Block) -> n.Block:
        done: list[n.Statement] = []
        for each in block:
            done.append(self._inside(each))
            while len(done) > 1 and (fused := self._fused(done[-2], done[-1])):
                done[-2:] = [fused]
        return tuple(done)

    def _inside(self, node: n.Statement) -> n.Statement:
        if type(node) is n.If:
            node = node._replace(body=self.block(node.body), orelse=self.block(node.orelse))
            is_single = len(node.body) == len(node.orelse) == 1
            return (is_single and _as_flag(node, node.orelse[0])) or node
        if type(node) is n.For or type(node) is n.While or type(node) is n.With:
            return node._replace(body=self.block(node.body))
        if type(node) is n.Try:
            return node._replace(body=self.block(node.body), orelse=self.block(node.orelse))
        return node

    def _fused(self, first: n.Statement, second: n.Statement) -> n.Statement | None:
        match first, second:
            case n.If(body=(n.Return(),), orelse=()) as test, n.Return():
                return _as_flag(test, second)
            case n.Assign((n.Name(name),), value, None), n.If() as test:
                is_reset = len(test.body) == 1 and not test.orelse
                if is_reset and type(value) is n.Const and name not in mentioned(test.test):
                    return _as_flag(test, first) if name not in self.shared else None
                return self._with_definition(test, name, value)
        return None

    def _with_definition(self, node: n.If, name: str, value: n.Expression) -> n.If | None:
        """`ok = a < b`, and then the only use of `ok`, in a test."""
        if not _is_a_test(value) or name in self.shared:
            return None
        test = _substituted(node.test, n.Name(name), value)
        return node._replace(test=as_test(test)) if test and self.uses[name] == 1 else None


def _is_a_test(node: n.Expression) -> bool:
    """A call to the right of `and` runs on some ranks only, which is reported where it stands."""
    if type(node) is n.Not:
        return _is_a_test(node.operand) or type(node.operand) is not n.BoolOp
    if type(node) is n.BoolOp:
        calls = (each for each in walk(node.right) if type(each) is n.Call)
        return all(map(_is_a_test, calls)) and (_is_a_test(node.left) or _is_a_test(node.right))
    is_predicate = type(node) is n.Call and _PREDICATE.fullmatch(last_name(node))
    return type(node) is n.Compare or bool(is_predicate)


def _substituted(test: n.Expression, name: n.Name, value: n.Expression) -> n.Expression | None:
    """A value with a call in it must still be the first thing to be worked out."""
    match test:
        case n.Name() if test == name:
            return value
        case n.Not(operand) if inner := _substituted(operand, name, value):
            return test._replace(operand=inner)
        case n.BoolOp(left=left) if inner := _substituted(left, name, value):
            return test._replace(left=inner)
        case n.BoolOp(right=right) if not has_call((test, value)):
            inner = _substituted(right, name, value)
            return inner and test._replace(right=inner)
    return None


def _as_flag(node: n.If, other: n.Statement) -> n.Statement | None:
    """A test whose arm only returns or stores True or False, where `other` gives the opposite."""
    ours = node.body[0]
    if not (isinstance(ours, n.Return | n.Assign) and isinstance(other, n.Return | n.Assign)):
        return None
    if getattr(ours, "targets", None) != getattr(other, "targets", None):
        return None
    flag = _flag(node, ours.value, other.value)
    return None if flag is None else ours._replace(value=flag)


def _flag(node: n.If, ours: n.Expression | None, other: n.Expression | None) -> n.Expression | None:
    """The value that is `ours` where the test holds, and `other` elsewhere."""
    if type(ours) is not n.Const or type(ours.value) is not bool:
        return None
    test = node.test if ours.value else n.Not(node.test, node.at)
    if type(other) is n.Not and type(other.operand) is n.Not and not has_call(other):
        test = n.BoolOp(not ours.value, test, other, node.at)
    elif type(other) is not n.Const or other.value is not (not ours.value):
        return None
    return n.Not(n.Not(as_test(test), node.at), node.at)
