"""Questions about IR expressions that need no values."""

from __future__ import annotations

from collections.abc import Iterator

from collint.frontend import ir
from collint.frontend.ir import Node

# Calls that hand back the items or submodules of their first argument or receiver.
_ITERATING_FUNCTIONS = frozenset(
    {"enumerate", "list", "tuple", "reversed", "sorted", "iter", "tqdm", "chain"}
)
_ITERATING_METHODS = frozenset(
    {"items", "values", "keys", "modules", "named_modules", "children", "named_children"}
)
# Methods whose result shares its storage or identity with the receiver.
_VIEWS = frozenset({"to", "cuda", "view", "detach", "eval", "train", "contiguous", "flatten"})
ANY_ITEM: Node = (ir.TEXT, ())


def dotted(node: Node | None) -> str:
    """The source of a plain dotted name, or "" for anything else."""
    if node is None:
        return ""
    if node[0] == ir.NAME:
        return str(node[1])
    if node[0] == ir.ATTR and (owner := dotted(node[1])):
        return f"{owner}.{node[2]}"
    return ""


def label(node: Node | None) -> str:
    """A short name for what an expression denotes."""
    if node is None:
        return ""
    if node[0] == ir.NAME:
        return str(node[1])
    if node[0] == ir.ATTR:
        return str(node[2])
    return label(node[1]) if node[0] in (ir.CALL, ir.INDEX) else ""


def root(node: Node) -> str:
    while node[0] in (ir.ATTR, ir.INDEX):
        node = node[1]
    return str(node[1]) if node[0] == ir.NAME else ""


def place(node: Node | None) -> Node | None:
    """The variable, field or item that an expression is a view of."""
    if node is None or node[0] == ir.NAME:
        return node
    if node[0] in (ir.ATTR, ir.INDEX):
        owner = node[1] if node[1][0] == ir.SEQUENCE else place(node[1])
        if node[0] == ir.ATTR and node[2] == "data":
            return owner
        return owner and (node if owner is node[1] else (node[0], owner, *node[2:]))
    if node[0] != ir.CALL:
        return None
    name, arguments = label(node[1]), node[2]
    if node[1][0] == ir.ATTR and name in _VIEWS:
        return place(node[1][1])
    if name == "cast" and len(arguments) == 2:
        return place(arguments[1])
    if name == "getattr" and len(arguments) > 1 and (owner := place(arguments[0])):
        if arguments[1][0] == ir.CONST:
            return (ir.ATTR, owner, arguments[1][1], node[4][0])
        return (ir.INDEX, owner, ANY_ITEM, node[4][0])
    if name == "get_submodule" and node[1][0] == ir.ATTR and (owner := place(node[1][1])):
        return (ir.INDEX, owner, ANY_ITEM, node[4][0])
    return None


def rerooted(node: Node, new_root: Node) -> Node:
    """A place with the variable that it starts from replaced."""
    if node[0] in (ir.ATTR, ir.INDEX):
        return (node[0], rerooted(node[1], new_root), *node[2:])
    return new_root


def is_any_item(node: Node) -> bool:
    return node[0] == ir.INDEX and node[2] is ANY_ITEM


def alias(node: Node) -> Node | None:
    """What a variable that is assigned `node` is another name for."""
    if node[0] == ir.SEQUENCE:
        return node
    if node[0] == ir.COMPREHENSION or (node[0] == ir.CALL and label(node[1]) == "list"):
        return _iterated(node)
    return place(node)


def visited(node: Node) -> Node | None:
    """The place that the target of a loop over `node` is another name for."""
    if node[0] == ir.CALL and label(node[1]) == "zip":
        return (ir.SEQUENCE, "tuple", tuple(visited(part) or ANY_ITEM for part in node[2]), 0)
    container = _iterated(node)
    return container and (ir.INDEX, container, ANY_ITEM, 0)


def _iterated(node: Node) -> Node | None:
    if node[0] == ir.CALL:
        name = label(node[1])
        if node[1][0] == ir.ATTR and name in _ITERATING_METHODS:
            return place(node[1][1])
        if name in _ITERATING_FUNCTIONS and node[2]:
            return _iterated(node[2][0])
    if node[0] == ir.COMPREHENSION:
        step = next(inner for inner in statements((node[2],)) if inner[0] == ir.COLLECT)
        return _iterated(node[2][3]) if step[3][0] == ir.NAME else None
    return node if node[0] == ir.SEQUENCE else place(node)


def operands(node: Node) -> Iterator[Node | None]:
    """The expressions directly inside an expression."""
    kind = node[0]
    if kind in (ir.ATTR, ir.STAR, ir.NOT, ir.YIELD):
        yield node[1]
    elif kind == ir.INDEX:
        yield from node[1:3]
    elif kind in (ir.SLICE, ir.CHOICE):
        yield from node[1:4]
    elif kind == ir.CALL:
        yield from (node[1], *node[2], *(value for _, value in node[3]))
    elif kind in (ir.BINARY, ir.COMPARE):
        yield from node[2:4]
    elif kind in (ir.UNARY, ir.WALRUS):
        yield node[2]
    elif kind in (ir.BOOL, ir.SEQUENCE):
        yield from node[2]
    elif kind == ir.DICT:
        yield from (part for pair in node[1] for part in pair)
    elif kind == ir.TEXT:
        yield from node[1]
    elif kind == ir.COMPREHENSION:
        yield from expressions((node[2],))


def walk(node: Node | None) -> Iterator[Node]:
    if node is not None:
        yield node
        for operand in operands(node):
            yield from walk(operand)


def names(node: Node | None) -> frozenset[str]:
    """Every identifier and attribute name in an expression."""
    return frozenset(label(part) for part in walk(node) if part[0] in (ir.NAME, ir.ATTR))


def statements(block: ir.Block) -> Iterator[Node]:
    """Every statement of a block, nested ones included."""
    for node in block:
        yield node
        kind = node[0]
        if kind in (ir.IF, ir.WHILE):
            yield from statements(node[3] + node[4])
        elif kind == ir.FOR:
            yield from statements(node[4] + node[5])
        elif kind == ir.WITH:
            yield from statements(node[3])
        elif kind == ir.TRY:
            handlers = tuple(inner for handler in node[3] for inner in handler[2])
            yield from statements(node[2] + handlers + node[4] + node[5])


def memoised(code: ir.Function) -> set[str]:
    """The fields and globals that a function both tests for None and assigns."""
    tested, assigned = set(), set()
    for node in statements(code.body):
        if node[0] == ir.ASSIGN:
            assigned |= {dotted(target) for target in node[2]}
        elif node[0] == ir.IF and node[2][0] == ir.COMPARE and node[2][3] == (ir.CONST, None):
            tested.add(dotted(node[2][2]))
    return {name.rpartition(".")[2] for name in tested & assigned - code.local_names if name}


_EXPRESSION_AT = {
    ir.EXPR: 2, ir.ASSIGN: 3, ir.AUGMENT: 4, ir.RETURN: 2, ir.ASSERT: 2, ir.IF: 2, ir.WHILE: 2,
    ir.FOR: 3, ir.COLLECT: 3,
}  # fmt: skip


def expressions(block: ir.Block) -> Iterator[Node]:
    """The expression that each statement of a block evaluates."""
    for node in statements(block):
        if node[0] in _EXPRESSION_AT and node[_EXPRESSION_AT[node[0]]] is not None:
            yield node[_EXPRESSION_AT[node[0]]]


def sole_value(block: ir.Block) -> Node | None:
    """What a block assigns or returns, if it does nothing else."""
    if len(block) != 1 or block[0][0] not in (ir.ASSIGN, ir.RETURN):
        return None
    value: Node | None = block[0][_EXPRESSION_AT[block[0][0]]]
    return value


def is_negative(node: Node | None) -> bool:
    if node is not None and node[0] == ir.NOT:
        return not is_negative(node[1])
    return (
        node is not None
        and node[0] == ir.COMPARE
        and node[1] in ("is not", "!=", "not in", ">", ">=")
    )


def has_call(node: Node) -> bool:
    return any(part[0] == ir.CALL for part in walk(node))
