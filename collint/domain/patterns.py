"""Names that are known in part, as `f"{stage}_step"` is. A value keeps its pattern as a note."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from collint.domain.values import Value

ANY_WORD = "*"
_LIKE = "like:"
_NAME = re.compile(r"[\w.*]{2,80}")


def with_pattern(text: Value, pattern: str) -> Value:
    """Nothing is kept of a message or a path."""
    if not _NAME.fullmatch(pattern):
        return text
    return text.noted(_LIKE + re.sub(r"\*+", ANY_WORD, pattern))


def pattern_of(text: Value) -> str:
    """Its spelling, with `ANY_WORD` for each part that is not known."""
    if isinstance(text.constant, str):
        return text.constant
    return next((each[len(_LIKE) :] for each in text.notes if each.startswith(_LIKE)), ANY_WORD)


def may_spell(text: Value, word: object) -> bool:
    """False only if it is known in part, and that rules the word out."""
    if not text.notes or not isinstance(word, str) or isinstance(text.constant, str):
        return True
    return fnmatchcase(word, pattern_of(text))


def joined_notes(a: frozenset[str], b: frozenset[str]) -> frozenset[str]:
    """Any other note holds if it does on either side, but a pattern must hold on both."""
    return a & b | {each for each in a ^ b if not each.startswith(_LIKE)}
