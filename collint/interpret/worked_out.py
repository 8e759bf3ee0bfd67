"""A flag that is worked out from the options is one more option, however often it is tested."""

from __future__ import annotations

from collections.abc import Iterator
from zlib import crc32

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.guards import WORKED_OUT, condition_on
from collint.domain.values import Value
from collint.domain.variation import FITTED, GIVEN, LEAST, MOST, PLURAL
from collint.frontend import nodes as n
from collint.frontend.names import last_name, mentioned, walk
from collint.interpret.comparisons import setting_of
from collint.interpret.frame import Frame

_TESTS = (n.Compare, n.Not, n.BoolOp)
_TESTING_CALLS = ("bool", "any", "all", "startswith", "endswith")
_OF_SIZES = FITTED | PLURAL | LEAST | MOST
"""The number of ranks is as fixed as any option."""


def as_option(frame: Frame, node: n.Expression, value: Value) -> Value:
    """The value of an expression that is about to be stored or passed on."""
    if type(node) not in _TESTS and last_name(node) not in _TESTING_CALLS:
        return value
    known, content = value.condition, v.contents(value)
    is_flag = value.kind in (v.ANY, v.NUMBER, v.MASK) and value.constant is OTHER
    is_setting = content.level <= GIVEN and not content.traits & ~_OF_SIZES and known.final is None
    has_name = (known.if_true and known.if_false) or setting_of(value)
    if not is_flag or not is_setting or has_name or any(obj.is_built for obj in value.objects):
        return value
    if not (subject := frame.shape_of(node, _subject)):
        return value
    own = condition_on(subject)
    return value._replace(
        condition=known._replace(
            if_true=known.if_true | own.if_true, if_false=known.if_false | own.if_false
        )
    )


def _subject(frame: Frame, node: n.Expression) -> str:
    """What to call the flag. One that each pass of a loop works out anew is no option."""
    body = frame.function.code.body if frame.function else ()
    for loop in walk(body):
        is_inside = isinstance(loop, n.For | n.While) and any(each is node for each in walk(loop))
        if is_inside and not mentioned(node).isdisjoint(_changed_in(loop)):
            return ""
    return f"{WORKED_OUT}{frame.site(crc32(ascii(node).encode()))}"


def _changed_in(loop: object) -> Iterator[str]:
    for each in walk(loop):
        match each:
            case n.Assign(targets):
                yield from _names_of(targets)
            case n.Augment(target) | n.For(target=target):
                yield from _names_of((target,))
            case n.Walrus(name):
                yield name
            case n.Evaluate(n.Call(n.Attribute(receiver))) if receiver != n.Name("self"):
                yield last_name(receiver)


def _names_of(targets: tuple[n.Expression, ...]) -> Iterator[str]:
    for each in targets:
        yield from _names_of(each.elements) if isinstance(each, n.Display) else [last_name(each)]
