"""Built-in functions of numbers."""

from __future__ import annotations

import math
from collections.abc import Callable

from collint.domain import graph, samples, variation
from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.values import Value
from collint.domain.variation import COUNT, GAP, LEAST, SYNCED, Variation
from collint.interpret import containers
from collint.interpret.arithmetic import as_tensor, binary, elementwise, sample_of
from collint.interpret.calls import Call
from collint.interpret.comparisons import compare
from collint.interpret.iteration import consume, length
from collint.interpret.special_methods import special
from collint.interpret.truth import flag_of, truth
from collint.libraries.python.iterators import each_item
from collint.libraries.registry import handler

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ROUNDINGS: dict[str, Callable[[float], float]] = {
    "int": int,
    "ceil": math.ceil,
    "floor": math.floor,
    "round": round,
    "abs": abs,
}


@handler
def do_len(call: Call) -> Value:
    return length(call.frame, call.receiver or call.at(0), call.site)


@handler
def do_number(call: Call) -> Value:
    given = special(call.frame, call.subject, (call.name,), call.site) or call.subject
    if call.name == "abs" and given.graph.modules:
        return elementwise((given,))
    if call.name == "item":
        given = as_tensor(given, call.site)
    if given.refs and given.kind == v.ANY and not given.content.varies and call.name != "item":
        return given._replace(literals=(OTHER,))  # A setting keeps its name.
    if isinstance(given.constant, int) and call.name in ("int", "float", "item"):
        return v.literal(int(given.constant))
    sample = samples.apply(_ROUNDINGS.get(call.name, lambda each: each), given.sample)
    notes = given.notes & {"rank", "size", "world", "instant", "length", "greatest"}
    is_rounded_down = call.name in ("int", "floor") and isinstance(given.sample, float)
    content = v.contents(given).minus(variation.NAMED | variation.MOST * is_rounded_down)
    return Value(content, v.NUMBER, sample=sample, condition=given.condition, notes=notes)


@handler
def do_of_number(call: Call) -> Value:
    return Value(v.derived(call.operands).content, v.NUMBER)


@handler
def do_divmod(call: Call) -> Value:
    return v.sequence(
        (binary(op, call.at(0), call.at(1), call.site) for op in ("//", "%")), v.TUPLE
    )


@handler
def do_comparison(call: Call) -> Value:
    return compare(_COMPARISONS[call.spec.member], call.at(0), call.at(1), call.site)


@handler
def do_bool(call: Call) -> Value:
    return flag_of(truth(call.frame, call.at(0), call.site))


@handler
def do_fold(call: Call) -> Value:
    """`sum`, `any`, `all`, `min` and `max`."""
    if len(call.args) > 1 and call.name in ("min", "max"):
        return _extreme(call, call.args)
    source = containers.as_list(consume(call.frame, call.at(0), call.site))
    if (key := call.given("key")) is not None:
        score = v.contents(each_item(call, source, lambda item: call.invoke(key, item)))
        if score.cause == "data" and not v.contents(containers.element(source)).varies:
            return Value(score.through(call.site, "each rank picks by its own scores"), v.NUMBER)
    items = source.exact_items
    if items and call.name in ("min", "max"):
        return _extreme(call, list(items))
    item, count = containers.element(source), source.extent.length
    if call.name == "sum" and item.kind in v.SEQUENCES:
        total = variation.join(count, item.extent.length)
        return item._replace(
            items=None,
            elem=containers.element(item),
            extent=item.extent._replace(length=total, sample=None),
        )
    content = (
        truth(call.frame, item, call.site).variation
        if call.name in ("any", "all")
        else v.contents(item)
    )
    if count.cause == "rank" and call.name == "sum" and item.content.traits & variation.PASS:
        return _offset(count, source.extent.sample)
    if count.varies and call.name == "sum":
        content = variation.join(content, count.plus(COUNT))
    if content.traits & SYNCED:
        content = content.extreme(call.name)
    elif call.name == "min" and "length" in item.notes and not content.varies:
        content = content.plus(LEAST | variation.SIZED)  # It may be that of the shortest share.
    elif call.name == "max" and "length" in item.notes and count.traits & variation.FITTED:
        content = content.plus(0 if content.varies else variation.SIZED)  # Or of the longest.
    kind = (
        item.kind
        if item.kind in (v.TENSOR, v.TEXT) and call.name not in ("any", "all")
        else v.NUMBER
    )
    if call.name in ("any", "all"):
        return Value(content, kind)
    start = call.get("start", 1) or v.PLAIN
    traced = v.derived((item, start)).graph
    return Value(variation.join(content, start.content), kind, graph=traced)


def _offset(count: Variation, items: samples.Sample | None) -> Value:
    """Where a rank's part starts, if the size of each part depends on its place."""
    start = samples.apply(lambda before: before * samples.RANKS + min(before, 1), items)
    return Value(count, v.NUMBER, sample=start)


def _extreme(call: Call, options: list[Value]) -> Value:
    best = v.derived(options)
    content, sample = best.content, sample_of(options[0])
    for each in options[1:]:
        sample = samples.apply(samples.OPERATORS[call.name], sample, sample_of(each))
    if content.varies and not isinstance(sample, tuple):
        sample = None
        agreed = [
            e for e in options if not e.content.varies and e.content.traits & variation.SYNCED
        ]
        if agreed or content.traits & GAP:
            content = content.doubted(call.site, f"{call.name}() may pick the agreed number")
    extreme = Value(content, v.NUMBER, sample=sample, graph=_graph_of_either(call, options, best))
    return extreme.noted("capped") if call.name == "min" else extreme


def _graph_of_either(call: Call, options: list[Value], best: Value) -> graph.Graph:
    """Unlike torch's, Python's `max` returns one of its arguments, and drops the other's graph."""
    is_shown = all(each.kind != v.ANY or each.graph.modules for each in options)
    if len(options) != 2 or not is_shown or best.content.cause != "data":
        return best.graph
    return graph.split(options[0].graph, options[1].graph, call.site, best.content)
