"""Literals, displays, comprehensions and the other expressions with no module of their own."""

from __future__ import annotations

from collint.analysis.domain import containers
from collint.analysis.domain import facets as f
from collint.analysis.domain.values import (
    MAX_ENTRIES,
    MAX_ITEMS,
    NONE,
    OPAQUE,
    STRING,
    Value,
    constant,
    derived,
    join_all,
    join_optional,
)
from collint.analysis.interpreter.frame import YIELDED, Frame
from collint.analysis.interpreter.iteration import stream
from collint.analysis.interpreter.places import as_set, assign, set_item
from collint.analysis.interpreter.statements import COLLECTED, scope_of
from collint.analysis.interpreter.variables import load
from collint.frontend import ir
from collint.frontend.ir import Node

_KINDS = {"list": f.LIST, "set": f.SET, "dict": f.DICT, "generator": f.STREAM, "tuple": f.LIST}


def eval_const(frame: Frame, node: Node) -> Value:
    return constant(node[1])


def eval_name(frame: Frame, node: Node) -> Value:
    return load(frame, node[1])


def eval_star(frame: Frame, node: Node) -> Value:
    return containers.element(frame.eval(node[1]))


def eval_text(frame: Frame, node: Node) -> Value:
    if not node[1]:
        return STRING
    text = derived(*[frame.eval(part) for part in node[1]])
    flags = text.flags & (f.CAUSE | f.UNKNOWN)
    return Value(STRING.flags | flags, text.why) if flags else STRING


def eval_lambda(frame: Frame, node: Node) -> Value:
    return frame.module.functions[node[1]].closure(scope_of(frame)).value


def eval_walrus(frame: Frame, node: Node) -> Value:
    value = frame.eval(node[2])
    assign(frame, (ir.NAME, node[1]), value)
    return value


def eval_sequence(frame: Frame, node: Node) -> Value:
    _, kind, elements, line = node
    items = [frame.eval(part) for part in elements if part[0] != ir.STAR]
    if len(items) == len(elements) and len(items) <= MAX_ITEMS and kind != "set":
        return Value(f.LIST, items=tuple(items))
    elem = join_all(items)
    result = Value(_KINDS[kind], elem=elem and elem.without_const())
    for part in elements:
        if part[0] == ir.STAR:
            result = containers.extended(result, stream(frame, frame.eval(part[1]), line))
    return as_set(frame, result, line) if kind == "set" and len(elements) > 1 else result


def eval_dict(frame: Frame, node: Node) -> Value:
    result = Value(f.DICT, entries={})
    for key, expression in node[1]:
        value = frame.eval(expression)
        if key is None:
            result = containers.merged(result, value)
        elif key[0] != ir.CONST:
            result = set_item(frame, result, frame.eval(key), value, frame.function.code.line)
        elif result.entries is not None and len(result.entries) < MAX_ENTRIES:
            result.entries[key[1]] = value
        else:
            result.elem = join_optional(result.elem, value.without_const())
    return result


def eval_comprehension(frame: Frame, node: Node) -> Value:
    _, kind, loop, bound, line = node
    names = (COLLECTED, *bound)
    hidden = {name: frame.env[name] for name in names if name in frame.env}
    origins = {name: frame.origins[name] for name in bound if name in frame.origins}
    frame.env[COLLECTED] = Value(_KINDS[kind] if kind != "set" else f.LIST)
    frame.run((loop,))
    result = frame.env.get(COLLECTED, OPAQUE)
    if not frame.alive:  # It draws on an endless stream.
        frame.alive, result = True, result.plus(f.ENDLESS)
    for name in names:
        frame.env.pop(name, None)
        frame.origins.pop(name, None)
    frame.env.update(hidden)
    frame.origins.update(origins)
    return as_set(frame, result, line) if kind == "set" else result


def eval_yield(frame: Frame, node: Node) -> Value:
    _, expression, is_from, line = node
    value = NONE if expression is None else frame.eval(expression)
    so_far = frame.env.get(YIELDED)
    if so_far is None:
        return OPAQUE
    if is_from:
        value = stream(frame, value, line)
        so_far = containers.extended(so_far, value)
    else:
        so_far = containers.inserted(so_far, value)
    so_far.flags |= frame.mode & ~frame.context.mode & f.REGION_MODES
    frame.env[YIELDED] = so_far
    frame.yielded = join_optional(frame.yielded, so_far)
    if is_from and value.flags & f.ENDLESS:
        frame.alive = False
    return OPAQUE
