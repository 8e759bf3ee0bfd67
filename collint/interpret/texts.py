"""Strings that are put together. They may name a hook, a key or a module."""

from __future__ import annotations

from collint.domain import graph
from collint.domain import values as v
from collint.domain.budgets import MAX_LITERALS
from collint.domain.constants import OTHER
from collint.domain.patterns import pattern_of, with_pattern
from collint.domain.values import Value
from collint.frontend.limits import MAX_STRING_LENGTH


def filled(pieces: list[str], words: tuple[Value, ...]) -> Value:
    """A template, with a word between each two of its pieces."""
    pairs = zip(words, map(v.literal, pieces[1:]), strict=True)
    return joined_text((v.literal(pieces[0]), *(each for pair in pairs for each in pair)))


def joined_text(parts: tuple[Value, ...]) -> Value:
    """Strings put end to end, with the literals that this can give."""
    texts = [""]
    for part in parts:
        if part.refs or not part.literals or OTHER in part.literals:
            text = v.derived(parts, v.TEXT)._replace(graph=graph.DETACHED)
            return with_pattern(text, "".join(map(pattern_of, parts)))
        texts = [text + str(each) for text in texts for each in part.literals]
        if len(texts) > MAX_LITERALS or len(texts[0]) > MAX_STRING_LENGTH:
            return v.derived(parts, v.TEXT)
    return v.derived(parts, v.TEXT)._replace(literals=tuple(dict.fromkeys(texts)))
