"""Reads names off IR expressions."""

from __future__ import annotations

from collections.abc import Iterator

from collint.frontend import nodes as n


def first_name(node: n.Expression) -> str:
    """`a` for `a.b[c](d)`."""
    while isinstance(node, n.Attribute | n.Subscript | n.Call):
        node = node.function if isinstance(node, n.Call) else node.value
    return node.name if isinstance(node, n.Name) else ""


def last_name(node: n.Expression | None) -> str:
    """`b` for `a.b[c](d)`."""
    while isinstance(node, n.Subscript | n.Call):
        node = node.function if isinstance(node, n.Call) else node.value
    return node.name if isinstance(node, n.Name | n.Attribute) else ""


def access_path(node: n.Expression | None) -> str:
    """The source of a name with attributes and literal keys, which is harmless to repeat."""
    match node:
        case n.Name(name):
            return name
        case n.Attribute(value, name) if owner := access_path(value):
            return f"{owner}.{name}"
        case n.Subscript(value, n.Const(key)) if owner := access_path(value):
            return f"{owner}[{key!r}]"
    return ""


def walk(node: object) -> Iterator[object]:
    """A node and all that is in it."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        if isinstance(node, tuple):
            stack += [part for part in reversed(node) if isinstance(part, tuple)]


def mentioned(node: object) -> frozenset[str]:
    return frozenset(each.name for each in walk(node) if isinstance(each, n.Name | n.Attribute))


def has_call(node: object) -> bool:
    """Whether evaluating it can do more than read."""
    if isinstance(node, n.Call | n.Walrus | n.Comprehension):
        return True
    return isinstance(node, tuple) and any(
        has_call(part) for part in node if isinstance(part, tuple)
    )


def ends_in(block: n.Block, *kinds: type) -> bool:
    return bool(block) and type(block[-1]) in kinds


def controls(block: n.Block) -> Iterator[int]:
    """The number of each branch and loop in a block, other than those that only raise."""
    for each in block:
        if isinstance(each, n.If) and not each.orelse and n.Raise in map(type, each.body):
            continue
        if isinstance(each, n.If | n.For | n.While):
            yield each.at
            yield from controls(each.body + each.orelse)
        elif isinstance(each, n.With):
            yield from controls(each.body)
        elif isinstance(each, n.Try):
            yield from controls(each.body + each.orelse + each.final)


def set_before_use(loop: n.For | n.While) -> frozenset[str]:
    """The names whose old value no pass reads: it sets them first, or only adds to them."""
    first: dict[str, bool] = {}
    added = set()

    def visit(node: object, *, is_target: bool) -> None:
        if isinstance(node, n.Name):
            first.setdefault(node.name, is_target)
        elif (name := _accumulator(node)) and isinstance(node, n.Augment | n.Call):
            added.add(name)
            visit(node.value if isinstance(node, n.Augment) else node.arguments, is_target=False)
        elif isinstance(node, n.Assign):
            visit(node.value, is_target=False)
            visit(node.targets, is_target=True)
        elif isinstance(node, n.For):
            visit(None if node is loop else node.iterable, is_target=False)
            visit(node.target, is_target=True)
            visit(node.body + node.orelse, is_target=False)
        elif isinstance(node, tuple):
            for part in node:
                visit(part, is_target=is_target and not isinstance(node, n.Attribute | n.Subscript))

    visit(loop, is_target=False)
    return frozenset(name for name in {*first, *added} if first.get(name, True))


def counts_its_passes(loop: n.While) -> bool:
    """Whether it can end at a count that goes up once in each pass, as one of epochs does."""
    counters = set()
    for each in loop.body:
        match each:
            case n.Augment(counter, "+" | "-", n.Const()):
                counters.add(access_path(counter))
            case n.Assign((counter,), n.Binary("+" | "-", old, n.Const())):
                counters |= {access_path(counter)} & {access_path(old)}
    exits = (each for each in loop.body if isinstance(each, n.If) and _ends_loop(each.body))
    tests = (loop.test, *(each.test for each in exits))
    sides = (s for each in walk(tests) if isinstance(each, n.Compare) for s in walk(each))
    return any(
        isinstance(s, n.Name | n.Attribute) and access_path(s) in counters - {""} for s in sides
    )


def _ends_loop(block: n.Block) -> bool:
    return any(
        isinstance(e, n.Return) or (isinstance(e, n.Jump) and e.kind == "break") for e in block
    )


def _accumulator(node: object) -> str:
    match node:
        case n.Augment(n.Name(name)) | n.Call(n.Attribute(n.Name(name), "append" | "extend")):
            return name
    return ""


def measured(node: n.Expression) -> n.Expression | None:
    """`x` for `len(x)`, `x.size(0)` and `x.shape[0]`."""
    match node:
        case (
            n.Call(n.Name("len"), (whole,))
            | n.Call(n.Attribute(whole, "size"), (n.Const(0),))
            | n.Subscript(n.Attribute(whole, "shape"), n.Const(0))
        ):
            return whole
    return None
