"""What iterating over a value yields, and whether the number of items varies."""

from __future__ import annotations

from collint.analysis.domain import containers
from collint.analysis.domain import facets as f
from collint.analysis.domain.merging import settle
from collint.analysis.domain.values import NUMBER, OPAQUE, Value, join
from collint.analysis.interpreter.calls import call_special
from collint.analysis.interpreter.context import Mishap
from collint.analysis.interpreter.frame import Frame
from collint.analysis.program.symbols import Instance

_MAX_DELEGATION = 3


def stream(frame: Frame, value: Value, line: int, depth: int = 0) -> Value:
    """A value with no class of its own whose extent and items are those of `value`."""
    instances = [ref for ref in value.refs if isinstance(ref, Instance)]
    if not instances or depth > _MAX_DELEGATION or value.flags & f.STREAM:
        return value
    found = None
    for instance in instances:
        one = _own_stream(frame, instance.value, line, depth)
        if one is not None:
            found = one if found is None else _either(found, one)
    if found is None:
        return value
    if value.flags & f.EVEN:
        return found.minus(f.LENGTH).plus(f.EVEN)
    if value.flags & f.LENGTH:
        return found.minus(f.ENDLESS).plus(f.LENGTH | value.flags & f.GUESS, value.why)
    return found


def _either(a: Value, b: Value) -> Value:
    """A finite alternative outranks an endless one."""
    both = join(a, b)
    return both if a.flags & b.flags & f.ENDLESS else both.minus(f.ENDLESS)


def _own_stream(frame: Frame, value: Value, line: int, depth: int) -> Value | None:
    iterator = call_special(frame, value, "__iter__", line)
    if iterator is not None and iterator.refs != value.refs:
        return stream(frame, iterator, line, depth + 1)
    outer, frame.failures = frame.failures, {}
    item = call_special(frame, value, "__next__", line)
    failures, frame.failures = frame.failures, outer
    if item is not None:
        failure = failures.get(Mishap.EXHAUSTED)
        flags = f.STREAM | (f.LENGTH if failure else f.UNKNOWN)
        return Value(flags, failure and failure.why, elem=item)
    size = call_special(frame, value, "__len__", line)
    if size is None:
        return None
    item = call_special(frame, value, "__getitem__", line, (NUMBER,)) or OPAQUE
    if size.flags & f.VARYING:
        return Value(f.LIST | f.LENGTH | size.flags & f.GUESS, size.why, elem=item)
    return Value(f.LIST | size.flags & (f.UNKNOWN | f.FITTED), elem=item)


def length(frame: Frame, value: Value, line: int) -> Value:
    if value.refs and not value.flags & (f.STREAM | f.EVEN | f.LENGTH):
        size = call_special(frame, value, "__len__", line)
        if size is not None:
            return settle(size.without_const(), NUMBER)
    return containers.count(value)
