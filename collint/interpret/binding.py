"""Matches the arguments of a call to the parameters of a function."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.extent import SOME
from collint.domain.join import join, join_all
from collint.domain.values import Value
from collint.domain.variation import OUTSIDE, UNIFORM, UNKNOWN
from collint.frontend import nodes as n
from collint.frontend.names import last_name
from collint.index.symbols import Function
from collint.interpret import containers, tables
from collint.interpret.calls import Call
from collint.interpret.items import told_apart
from collint.interpret.outside import SCALAR_TYPES, guessed, is_opaque, optional_input, typed
from collint.interpret.subscripts import field_of

Arguments = tuple[Value | None, ...]
"""One for each parameter. None stands for its default."""


def bind(call: Call, function: Function, receiver: Value | None) -> Arguments:
    positional = call.args if receiver is None else [receiver, *call.args]
    keywords = dict(call.keywords)
    bound: list[Value | None] = []
    taken = 0
    for declared in function.code.parameters:
        value: Value | None
        if declared.kind == "*":
            value, taken = _rest(call, positional[taken:]), len(positional)
        elif declared.kind == "**":
            value = _other_keywords(call, keywords)
        elif declared.kind == "positional" and taken < len(positional):
            value, taken = positional[taken], taken + 1
        else:
            value = keywords.pop(declared.name, None) or _from_unknown(call, function, declared)
        if value is not None and "absent" in value.notes:
            default = declared.default
            usual = v.literal(default.value) if isinstance(default, n.Const) else v.PLAIN
            value = join(value.without("absent"), usual)
        if value is not None and declared.annotation is not None:
            value = typed(call.frame, value, declared.annotation, function.module, function.site)
        bound.append(value)
    return tuple(bound)


def cannot_bind(call: Call, function: Function, receiver: Value | None) -> bool:
    """Whether a call of a method, as it is written, raises a TypeError and never enters it."""
    node = call.node
    if node is None or receiver is None or function.decorators or call.name != function.name:
        return False
    if (call.more_args or call.more_keywords) or len(node.arguments) != len(call.args):
        return False
    if any(type(each) is n.Starred for each in node.arguments) or any(
        keyword is None for keyword, _ in node.keywords
    ):
        return False
    parameters, given = function.code.parameters, len(call.args) + 1
    positional = [each for each in parameters if each.kind == "positional"]
    if given > len(positional):
        return all(each.kind != "*" for each in parameters)
    return any(
        each.default is None and each.name not in call.keywords for each in positional[given:]
    )


def _rest(call: Call, known: list[Value]) -> Value:
    if call.more_args is None:
        return v.sequence(known, v.TUPLE)
    if not known:
        return v.many(call.more_args, SOME, v.TUPLE)
    return v.many(unplaced(call, join_all([*known, call.more_args]) or v.PLAIN), SOME, v.TUPLE)


def unplaced(call: Call, item: Value) -> Value:
    """One of several values, without its position. Only a batch is local in all its parts."""
    if item.content.cause == "data":
        return item
    return item._replace(content=item.content.doubted(call.site, "its position is not known"))


def _other_keywords(call: Call, keywords: dict[str, Value]) -> Value:
    named = v.mapping(keywords.items())
    if call.more_keywords is None:
        return named.noted("keywords")
    return tables.updated(call.more_keywords, named) if keywords else call.more_keywords


def _from_unknown(call: Call, function: Function, declared: n.Parameter) -> Value | None:
    frame, more, is_needed = call.frame, call.more_keywords, declared.default is None
    if call.more_args is not None and declared.kind == "positional" and (is_needed or not more):
        item = told_apart(frame, unplaced(call, call.more_args), declared.name)
        if isinstance(declared.default, n.Const) and declared.default.value is not None:
            missing = f"it is not known whether `*` reaches the option `{declared.name}`"
            return Value(item.content.doubted(call.site, missing))
        return item if is_needed else item._replace(literals=(OTHER, None))
    if more is None:
        return v.PLAIN if is_needed else None
    content = v.contents(more)
    if content.level >= variation.GIVEN and declared.default == n.Const(None):
        is_batch = content.cause == "data" or function.name.endswith("forward")
        optional = optional_input(frame, v.PLAIN, declared.name, function.site)
        if is_batch and optional is not v.PLAIN:
            return optional
    if content.varies and is_needed and "tokenized" in more.notes:
        return field_of(more, declared.name)
    if content.varies and is_needed and last_name(declared.annotation) in SCALAR_TYPES:
        return Value(content.doubted(call.site, f"`**` may give `{declared.name}` a setting"))
    if content.varies and is_needed:
        return unplaced(call, containers.any_value(more._replace(entries=None)))
    value = field_of(more._replace(kind=v.ANY, elem=None, entries=None), declared.name)
    if content.level >= UNKNOWN or not value.refs:
        given = UNIFORM if content.level == variation.SAME else OUTSIDE
        value = v.opaque(frame.new_object(call.site, "**").child(declared.name), given)
    return guessed(frame, value, declared.name, function.site) if is_opaque(value) else value
