"""Strings. Those made of literals are worked out, since they may name a hook or a module."""

from __future__ import annotations

import re

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.interpret.comparisons import of_a_word
from collint.interpret.special_methods import AS_TEXT, special
from collint.interpret.texts import filled
from collint.libraries.registry import handler

_FOLDED = (
    "lower", "upper", "strip", "split", "rsplit", "partition", "rpartition", "removeprefix",
    "startswith", "endswith",
)  # fmt: skip


def folded(call: Call) -> Value | None:
    """The result of a string's method, if all that goes in is a literal."""
    text, *arguments = (each.constant for each in call.operands or [v.PLAIN])
    if call.name not in _FOLDED or not isinstance(text, str) or OTHER in arguments:
        return None
    try:
        result = getattr(text, call.name)(*arguments)
    except (TypeError, ValueError):
        return None
    return (
        v.literal(result) if isinstance(result, str | bool) else v.sequence(map(v.literal, result))
    )


@handler
def do_text(call: Call) -> Value:
    subject = call.subject
    if call.name in AS_TEXT and (
        own := special(call.frame, subject, (call.name, "repr"), call.site)
    ):
        return own
    if call.name in ("str", "lower", "upper", "strip") and not subject.content.varies:
        if call.name == "str" and isinstance(subject.constant, str):
            return subject
        if subject.refs and subject.kind == v.ANY:
            return subject._replace(literals=(OTHER,))  # A setting keeps its name.
    known = folded(call) or _assembled(call)
    return known or Value(v.derived(call.operands, v.TEXT).content, v.TEXT)


@handler
def do_print(call: Call) -> Value:
    for each in call.args:
        special(call.frame, each, AS_TEXT, call.site)
    return v.NONE


def _assembled(call: Call) -> Value | None:
    text = call.receiver.constant if call.receiver else None
    if not isinstance(text, str):
        return None
    if call.name == "join" and (words := call.at(0).exact_items):
        return filled(["", *[text] * (len(words) - 1), ""], words)
    if call.name != "format":
        return None
    pieces = re.split(r"\{(\w*)\}", text)
    given = [
        call.get(name, int(name) if name.isdecimal() else None if name else position)
        for position, name in enumerate(pieces[1::2])
    ]
    is_plain = not any("{" in each for each in pieces[::2]) and all(given)
    return filled(pieces[::2], tuple(filter(None, given))) if is_plain else None


@handler
def do_match(call: Call) -> Value:
    """A pattern is found in some ranks' data, and not in the others'."""
    found = v.derived(call.operands)
    if found.content.cause != "data":
        return found
    return found._replace(literals=(OTHER, None), choice=found.content)


@handler
def do_affix(call: Call) -> Value:
    flag = folded(call) or Value(v.derived(call.operands).content, v.NUMBER)
    return of_a_word(flag, call.subject, call.name, call.at(0))


@handler
def do_partition(call: Call) -> Value:
    return folded(call) or v.derived(call.operands)
