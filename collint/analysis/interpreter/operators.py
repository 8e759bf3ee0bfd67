"""Arithmetic and comparisons."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from collint.analysis.domain import containers
from collint.analysis.domain import facets as f
from collint.analysis.domain.values import (
    FALSE,
    FLAG,
    MAX_ITEMS,
    NO_CONST,
    TRUE,
    Value,
    constant,
    content,
    derived,
)
from collint.analysis.interpreter.conditions import negated
from collint.analysis.interpreter.frame import Frame
from collint.analysis.interpreter.places import as_set, mutate
from collint.analysis.program import syntax
from collint.frontend import ir
from collint.frontend.ir import Node

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_NEGATIONS = {"!=": "==", "is not": "is", "not in": "in"}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
_MANY = 1 << 20
_NEVER_NONE = f.SCALAR | f.CONTAINER | f.SUBGROUP | f.MODULE


def eval_binary(frame: Frame, node: Node) -> Value:
    _, symbol, first, second, line = node
    left, right = frame.eval(first), frame.eval(second)
    if symbol == "%" and right.flags & f.SIZE:
        # Code that works out the remainder of a length goes on to pad, cut or reject it.
        for part in syntax.walk(first):
            if part[0] == ir.CALL and part[1] == (ir.NAME, "len") and part[2]:
                mutate(frame, part[2][0], lambda value: value.plus(f.FITTED))
    result = binary(frame, symbol, left, right, line)
    return result.plus(f.FITTED) if symbol == "+" and repeats_its_start(first, second) else result


def repeats_its_start(items: Node, more: Node) -> bool:
    """`items + items[:n]` is how a sampler pads its indices to a multiple of the group size."""
    if more[0] != ir.INDEX or more[2][0] != ir.SLICE or more[2][1] is not None:
        return False
    return syntax.label(more[1]) in syntax.names(items)


def binary(frame: Frame, symbol: str, left: Value, right: Value, line: int) -> Value:
    either = left.flags | right.flags
    if either & f.CONTAINER:
        return _on_containers(frame, symbol, left, right, line)
    result = derived(left, right)
    flags = result.flags
    if left.flags & right.flags & f.SCALAR or (either & f.SCALAR and not flags & f.DATA):
        flags |= f.SCALAR | either & (f.NUMBER | f.TEXT)
    elif flags & (f.DATA | f.OUTPUT) and flags & f.RANK:
        flags = flags & ~f.RANK | f.DATA
    if either & (f.LENGTH | f.RAW) and not flags & f.SCALAR:
        flags |= either & (f.LENGTH | f.RAW)
        result.why = left.why if left.flags & f.LENGTH else right.why or left.why
    if symbol == "/":
        flags &= ~f.TOKEN  # A rate, such as an accuracy.
    if symbol in "&|^":
        flags |= either & (f.MASK | f.SCALAR)
    if either & f.ARITHMETIC:
        flags |= _shares(symbol, left.flags, right.flags)
    if symbol == "-" and right.flags & f.COUNT and not left.flags & f.VARYING:
        flags |= f.GAP | (f.LIMIT if left.flags & f.SHARE else 0)
    elif symbol == "-" and right.flags & f.VARYING and left.flags & f.AGREED:
        flags |= f.GAP
    result.flags = flags
    return result


def _shares(symbol: str, left: int, right: int) -> int:
    """Follow the arithmetic with which data is split among ranks."""
    either = left | right
    if symbol == "%":
        return f.REMAINDER if right & (f.SIZE | f.FITTED) else 0
    if symbol in ("/", "//"):
        if left & f.SIZE and not right & f.SIZE:
            return f.SIZE
        if not right & (f.SIZE | f.FITTED):
            return left & (f.SHARE | f.RAGGED)
        rounds_up = left & (f.RAGGED | f.RANK) and not left & (f.FITTED | f.INDEX)
        return f.SHARE | (f.RAGGED if rounds_up else 0) | (f.SIZE if left & f.SIZE else 0)
    if symbol == "*":
        if either & (f.SIZE | f.FITTED) and not either & f.RANK:
            return f.FITTED | (f.SIZE if left & right & f.SIZE else 0)
        return either & (f.SHARE | f.RAGGED)
    if symbol in "+-":
        if symbol == "-" and left & (f.SIZE | f.FITTED) and not right & f.FITTED:
            return f.REMAINDER
        if either & f.REMAINDER and not either & f.RANK:
            return f.FITTED
        if symbol == "+" and either & f.SIZE:
            return f.RAGGED
        return either & (f.SHARE | f.RAGGED) | left & right & f.FITTED
    return 0


def _on_containers(frame: Frame, symbol: str, left: Value, right: Value, line: int) -> Value:
    if symbol == "%":
        return derived(left, right, kind=f.SCALAR | f.TEXT)
    if symbol == "*":
        items, times = (left, right) if left.flags & f.CONTAINER else (right, left)
        result = containers.inserted(items, None)
        result.flags |= times.flags & (f.REMAINDER | f.LIMIT) | (times.flags & f.SIZE and f.FITTED)
        result.flags |= f.LIMIT if times.flags & f.GAP else 0
        if times.flags & f.VARYING:
            result.flags |= f.LENGTH
            result.why = frame.why(line, "so the number of items differs by rank", times.why)
        return result
    if (left.flags | right.flags) & f.DICT and symbol == "|":
        return containers.merged(left.plus(f.DICT), right)
    if symbol in "&|-^" and (left.flags | right.flags) & f.KEYED:
        return as_set(frame, containers.extended(left.plus(f.LIST), right), line)
    if left.items is not None and right.items is not None and symbol == "+":
        items_in_order = left.items + right.items
        if len(items_in_order) <= MAX_ITEMS and not (left.flags | right.flags) & f.STRUCTURE:
            return Value(left.flags, items=items_in_order, grown=left.grown + 1)
    if not left.flags & f.CONTAINER:
        left = containers.sequence(right.flags & f.CONTAINER, left, containers.element(left))
    return containers.extended(left, right)


def eval_unary(frame: Frame, node: Node) -> Value:
    operand = frame.eval(node[2])
    kind = operand.flags & (f.SCALAR | f.NUMBER | f.MASK | f.LENGTH | f.REMAINDER | f.SHARE)
    if node[1] == "-" and operand.flags & f.SHARE:
        kind |= f.RAGGED
    result = derived(operand, kind=kind)
    result.why = operand.why or result.why
    return result


def eval_compare(frame: Frame, node: Node) -> Value:
    symbol: str = _NEGATIONS.get(node[1]) or node[1]
    left, right = frame.eval(node[2]), frame.eval(node[3])
    if symbol == "in":
        result = _membership(left, right)
    elif right.const is None or left.const is None:
        result = _is_none(left if right.const is None else right)
    elif symbol == "is" and right.const is NO_CONST and not left.flags & right.flags & f.SCALAR:
        result = _is_none(left) if left.flags & f.EXHAUSTED else FLAG
    else:
        result = _ordering("==" if symbol == "is" else symbol, left, right)
    return result if symbol == node[1] else negated(result)


def _is_none(value: Value) -> Value:
    if value.const is not NO_CONST:
        return constant(value.const is None)
    if value.flags & f.NONE:
        return Value(f.SCALAR | containers.structure_cause(value), value.why)
    if not value.flags & f.NULLABLE and (value.refs or value.flags & _NEVER_NONE):
        return FALSE
    return FLAG


def _ordering(symbol: str, left: Value, right: Value) -> Value:
    if left.const is not NO_CONST and right.const is not NO_CONST:
        try:
            return constant(_COMPARISONS[symbol](left.const, right.const))
        except TypeError:
            return FLAG
    if left.const is not NO_CONST or right.flags & f.INDEX:
        symbol, left, right = _MIRRORED[symbol], right, left
    bound = right.const
    if type(bound) is str and bound.isdecimal():  # As read from the environment.
        bound = int(bound)
    compare = _COMPARISONS[symbol]
    is_world_size = type(bound) is int and left.flags & (f.WORLD | f.VARYING) == f.WORLD
    if is_world_size and bound <= 2 and compare(2, bound) == compare(_MANY, bound):
        return constant(compare(2, bound))
    if left.flags & f.INSTANT and bound in (0, -1):
        return FLAG  # It asks whether the time has been taken yet.
    if left.flags & f.MAYBE_KEY and right.flags & f.TEXT:
        return FLAG
    if (left.flags | right.flags) & f.SHAPE or (symbol == "==" and _vary_together(left, right)):
        return FLAG
    result = derived(left, right, kind=f.SCALAR)
    result.flags &= ~f.GRAD
    if not left.flags & right.flags & f.SCALAR:
        result.flags |= f.MASK
    if any(map(is_a_fair_share, (left, right))):
        result.flags |= f.LIMIT | (0 if result.flags & f.VARYING else f.AGREED)
    if not left.flags & f.INDEX:
        return result
    if type(bound) is int:
        main, second, last = (compare(rank, bound) for rank in (0, 1, _MANY))
        if main == second == last and bound <= 0:
            return constant(main)
        if second == last != main:
            result.flags |= f.IS_MAIN if main else f.NOT_MAIN
    elif right.flags & f.REMAINDER and symbol != "==":
        result.flags |= f.COUNT
    return result


def is_a_fair_share(value: Value) -> bool:
    """A total divided by the number of ranks and rounded down, which each of them can reach."""
    return value.flags & (f.SHARE | f.RAGGED | f.VARYING) == f.SHARE


def _vary_together(left: Value, right: Value) -> bool:
    """Two local sizes, or two paths with the rank in them, are equal on all ranks or on none."""
    if left.flags & f.COUNT and right.flags & f.COUNT:
        return True
    is_path = any(side.flags & f.RANK and side.flags & f.TEXT for side in (left, right))
    return is_path and right.const is NO_CONST


def _membership(item: Value, owner: Value) -> Value:
    if item.flags & f.INDEX and {part.const for part in owner.items or ()} in ({0}, {-1, 0}):
        return Value(f.SCALAR | item.flags & f.CAUSE | f.IS_MAIN, item.why)
    if item.const is not NO_CONST and owner.items and not owner.flags & f.STRUCTURE:
        options = [part.const for part in owner.items]
        if NO_CONST not in options:
            return TRUE if item.const in options else FLAG if owner.flags & f.LIST else FALSE
    if item.flags & f.VARYING and not item.flags & f.MAYBE_KEY:
        is_membership = item.flags & f.INDEX and not owner.items
        return derived(item, kind=f.SCALAR | (f.MEMBER if is_membership else 0))
    if type(item.const) is str:
        entry = owner.entry(item.const)
        if entry is not None:
            varying = entry.flags & f.ABSENT
            return (
                Value(f.SCALAR | containers.structure_cause(entry), entry.why) if varying else FLAG
            )
        if owner.flags & f.RAW or (owner.flags & f.TEXT and owner.flags & f.DATA):
            return Value(f.SCALAR | f.DATA | owner.flags & f.QUALIFIERS, owner.why)
        if owner.elem is None:
            return FLAG
    if owner.flags & f.LENGTH and owner.flags & f.CONTAINER:
        cause = containers.structure_cause(owner) | content(owner)[0] & f.TOKEN
        return Value(f.SCALAR | cause, owner.why)
    has_tokens = content(owner)[0] & f.TOKEN and not owner.flags & f.DICT
    if owner.flags & (f.LIST | f.SET) or (has_tokens and not item.flags & f.TEXT):
        return derived(owner, kind=f.SCALAR)
    return FLAG
