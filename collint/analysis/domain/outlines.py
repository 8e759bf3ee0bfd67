"""Describes a function's arguments ever more coarsely as the function collects contexts."""

from __future__ import annotations

from collint.analysis.domain import facets as f
from collint.analysis.domain.values import NO_CONST, OPAQUE, Value, content, trimmed

_LONGEST_LITERAL = 24


def _with_literals(value: Value) -> Value:
    const = value.const
    if const is NO_CONST:
        return trimmed(value)
    is_prose = type(const) is str and (len(const) > _LONGEST_LITERAL or " " in const)
    return value.without_const() if is_prose or type(const) is float else value


def _with_structure(value: Value) -> Value:
    const = value.const
    if const is None or const is True or const is False:
        return value
    return trimmed(value).without_const()


def _flat(value: Value) -> Value:
    if value.const is None or value.refs:
        return trimmed(value, 0)
    flags, why = content(value)
    flags = (value.flags | flags) & (f.VARIES | f.WRAPPING | f.BY_RANK | f.FILED | f.GUESS | f.AXIS)
    return Value(flags | OPAQUE.flags, value.why or why, how=value.how)


TIERS = ((_with_literals, 4), (_with_structure, 20), (_flat, 64))
"""Each way to describe an argument, and the number of contexts up to which it makes new ones."""
