"""Strings that are put together. They may name a hook, a key or a module."""

from __future__ import annotations

import re

from collint.domain import graph
from collint.domain import values as v
from collint.domain.budgets import MAX_LITERALS
from collint.domain.constants import OTHER
from collint.domain.values import Value
from collint.frontend.limits import MAX_STRING_LENGTH

ANY_WORD = "*"
_LIKE = "like:"
_DOTTED = re.compile(r"\w*\.[\w.*]*")


def filled(pieces: list[str], words: tuple[Value, ...]) -> Value:
    """A template, with a word between each two of its pieces."""
    pairs = zip(words, map(v.literal, pieces[1:]), strict=True)
    return joined_text((v.literal(pieces[0]), *(each for pair in pairs for each in pair)))


def joined_text(parts: tuple[Value, ...]) -> Value:
    """Strings put end to end, with the literals that this can give."""
    texts = [""]
    for part in parts:
        if part.refs or not part.literals or OTHER in part.literals:
            return _in_part(parts)
        texts = [text + str(each) for text in texts for each in part.literals]
        if len(texts) > MAX_LITERALS or len(texts[0]) > MAX_STRING_LENGTH:
            return v.derived(parts, v.TEXT)
    return v.derived(parts, v.TEXT)._replace(literals=tuple(dict.fromkeys(texts)))


def _in_part(parts: tuple[Value, ...]) -> Value:
    """What is known of a dotted name is kept, since it may be imported."""
    text = v.derived(parts, v.TEXT)._replace(graph=graph.DETACHED)
    pattern = "".join(map(pattern_of, parts))
    is_kept = len(pattern) <= MAX_STRING_LENGTH and _DOTTED.fullmatch(pattern)
    return text.noted(_LIKE + re.sub(r"\*+", ANY_WORD, pattern)) if is_kept else text


def pattern_of(text: Value) -> str:
    """Its spelling, with `ANY_WORD` for each part that is not known."""
    if isinstance(text.constant, str):
        return text.constant
    known = [each.removeprefix(_LIKE) for each in text.notes if each.startswith(_LIKE)]
    return known[0] if len(known) == 1 else ANY_WORD
