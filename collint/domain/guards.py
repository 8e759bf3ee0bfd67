"""Guards: conjunctions of tests on the configuration, which all ranks share.

A fact that holds only under some options carries them, so that facts from options that exclude
each other are never put together.
"""

from __future__ import annotations

from ast import literal_eval
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from operator import contains
from typing import Any, NamedTuple

from collint.domain.samples import OPERATORS
from collint.frontend.records import RecursiveTuple


class Premise(RecursiveTuple):
    """That a setting passes or fails a test."""

    subject: str
    """An access path without its root, since one config object goes by many names."""
    test: str
    """Such as `== 'fsdp'`, `contains 'fsdp'` or `> 1`. Empty for a test of its truth."""
    holds: bool
    unless: frozenset[Premise] = frozenset()
    """For the opposite of a conjunction, the premises that cannot all hold with it."""

    def negated(self) -> Premise:
        return Premise(self.subject, self.test, not self.holds)


Guard = frozenset[Premise]
ALWAYS: Guard = frozenset()
NEVER: Guard = frozenset(Premise("<never>", "", holds) for holds in (True, False))
WORKED_OUT = "<flag>"
"""Starts the subject of a flag that has no name but the place that works it out."""
SAID = "<said>"
"""The subject of what a test's words say of the wrapping."""
_BOUNDS = (">", ">=")
_TESTS: dict[str, Callable[[Any, Any], object]] = {
    **{symbol: OPERATORS[symbol] for symbol in _BOUNDS},
    "contains": contains,
    "startswith": str.startswith,
    "endswith": str.endswith,
}


def is_consistent(guard: Guard, excluded: Iterable[Guard] = ()) -> bool:
    """`excluded` holds combinations that the program refuses to run with."""
    if len(guard) < 2:
        return True
    known: dict[str, list[Premise]] = {}
    for premise in guard:
        alike = known.setdefault(premise.subject, [])
        if alike and any(_excludes(premise, each) or _excludes(each, premise) for each in alike):
            return False
        alike.append(premise)

    def follows(claim: Premise) -> bool:
        if any(follows(each.negated()) for each in claim.unless):
            return True
        return any(
            _outcome(each, claim.test) is claim.holds for each in known.get(claim.subject, ())
        )

    refused = chain((each.unless for each in guard if each.unless), excluded)
    return not any(all(map(follows, each)) for each in refused)


def _excludes(known: Premise, other: Premise) -> bool:
    return _outcome(known, other.test) not in (None, other.holds)


@cache
def _outcome(known: Premise, test: str) -> bool | None:
    """How a test of a setting comes out, given a premise about it. None if that is open."""
    holds = known.holds
    if known.test == test:
        return holds
    (ours, _, given), (symbol, _, asked) = known.test.partition(" "), test.partition(" ")
    try:
        if ours in ("==", "in") and holds:
            spellings = [given] if ours == "==" else literal_eval(given)
            outcomes = {_passes(each, symbol, asked) for each in spellings}
            return outcomes.pop() if len(outcomes) == 1 else None
        if ours in _BOUNDS and symbol in _BOUNDS:
            is_stricter = (literal_eval(given), ours == ">") >= (literal_eval(asked), symbol == ">")
            return holds if is_stricter == holds else None
        if ours in _BOUNDS and holds and not test:
            return None if OPERATORS[ours](0, literal_eval(given)) else True
    except (SyntaxError, TypeError, ValueError):
        pass
    return None


def _passes(spelling: str, symbol: str, asked: str) -> bool | None:
    """The outcome of a test for one literal."""
    if symbol in ("==", "in"):
        return spelling in ([asked] if symbol == "==" else literal_eval(asked))
    value = literal_eval(spelling)
    if not symbol:
        return bool(value)
    return bool(_TESTS[symbol](value, literal_eval(asked))) if symbol in _TESTS else None


def not_all(guard: Guard) -> Guard:
    """That at least one of these premises fails."""
    spelt = " and ".join(sorted(f"{each.subject} {each.test} {each.holds}" for each in guard))
    return frozenset({Premise(spelt, "", holds=False, unless=guard)})


class Condition(NamedTuple):
    """What the truth of a flag tells."""

    if_true: Guard = ALWAYS
    if_false: Guard = ALWAYS
    final: bool | None = None
    """The outcome that it has in the last pass of a loop, and in no other."""
    sense: bool = True
    """False if it is the opposite of the plain test of its subject, as `x is None` is."""
    unanimous: bool | None = None
    """The outcome that one operand can give it on all ranks, as `sharded or rank == 0` has True."""
    is_overridden: bool = False
    """Whether that operand is an option, which may give this outcome for a whole job."""
    is_by_data: bool = False
    """Whether some operand may differ for another reason than the rank."""

    def negated(self) -> Condition:
        final = None if self.final is None else not self.final
        unanimous = None if self.unanimous is None else not self.unanimous
        kept = (self.is_overridden, self.is_by_data)
        return Condition(self.if_false, self.if_true, final, not self.sense, unanimous, *kept)


NO_CONDITION = Condition()


def condition_on(subject: str, test: str = "") -> Condition:
    premise = Premise(subject, test, True)
    return Condition(frozenset({premise}), frozenset({premise.negated()}))


def after_a_failure(handler: object) -> Condition:
    """What a flag tells that the handler at this place sets."""
    return condition_on(f"{WORKED_OUT}{handler}")
