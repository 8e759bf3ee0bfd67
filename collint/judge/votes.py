"""Votes on who has data. One keeps the ranks in step only if they act on its result."""

from __future__ import annotations

from collections.abc import Iterator

from collint.domain.effects import Choice, Effects, Finally, Invoke, Loop
from collint.domain.variation import EXHAUSTED, SYNCED
from collint.judge.measure import is_unexplained, without_votes
from collint.judge.stretches import Stretch


def heeded(body: Stretch, loop: Loop) -> Stretch:
    """A loop's body, in which only the votes that can decide something count as votes."""
    plain = without_votes(body)
    if plain is body or any(_may_read_it(each, loop) for each in _tests(loop.body, set())):
        return body
    return plain


def _may_read_it(test: Choice, loop: Loop) -> bool:
    """A flag that is set from a result shows no trace of it."""
    traits, is_count = test.variation.traits, "counted" in loop.tags and test.site == loop.site
    return bool(traits & SYNCED) or (is_unexplained(test) and not (traits & EXHAUSTED or is_count))


def _tests(effects: Effects, seen: set[int]) -> Iterator[Choice]:
    for each in effects:
        if isinstance(each, Choice):
            yield each
            yield from _tests(each.then + each.orelse, seen)
        elif isinstance(each, Loop | Finally):
            yield from _tests(each.body, seen)
        elif isinstance(each, Invoke) and id(each.body) not in seen:
            seen.add(id(each.body))
            yield from _tests(each.body, seen)
