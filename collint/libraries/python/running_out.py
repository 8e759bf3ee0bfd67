"""Taking one item at a time, and how the reader learns that there are no more."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.join import join
from collint.domain.values import Value
from collint.domain.variation import EXHAUSTED, GIVEN, UNIFORM, Variation
from collint.frontend import nodes
from collint.interpret import containers
from collint.interpret.calls import Call
from collint.interpret.generators import errors_at_its_end
from collint.interpret.iteration import iterable
from collint.libraries.registry import handler

_STOPS = frozenset({"StopIteration", "StopAsyncIteration"})


def has_ended(call: Call, source: Value) -> Variation:
    """Whether this call finds that the items have run out."""
    length = source.extent.length
    if length.level != GIVEN:
        return length.through(call.site, "the items run out on some ranks first").plus(EXHAUSTED)
    if source.kind == v.STREAM and source.refs:
        return variation.unknown(call.site, "where these items come from is not known", EXHAUSTED)
    return UNIFORM


@handler
def do_next(call: Call) -> Value:
    frame = call.frame
    source = iterable(frame, call.at(0), call.site)
    frame.effects += source.pull
    item = containers.element(source).fresh()
    if source.extent.is_endless:
        return item
    ended = has_ended(call, source)
    written = call.node and call.node.arguments[0]
    is_new = isinstance(written, nodes.Call | nodes.Comprehension)  # It gives its first item.
    if len(call.args) < 2:
        if not is_new:
            frame.may_raise(errors_at_its_end(source) or _STOPS, ended, call.site)
        return item
    if is_new:
        ended = source.extent.length if isinstance(written, nodes.Comprehension) else UNIFORM
    default = call.args[1]
    either = join(item, default)
    if default.is_none:
        return either._replace(choice=variation.join(either.choice, ended))
    return either._replace(content=variation.join(either.content, ended), choice=ended)


@handler
def do_read_line(call: Call) -> Value:
    """The line is empty at the end of the file."""
    file = call.subject
    ended = has_ended(call, file) if "file" in file.notes else UNIFORM
    return Value(variation.join(file.content, ended), v.TEXT, (OTHER,), choice=ended)
