"""Guards: conjunctions of tests on the configuration, which all ranks share.

A fact that holds only under some options carries them, so that facts from options that exclude
each other are never put together.
"""

from __future__ import annotations

from ast import literal_eval
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from collint.domain.samples import OPERATORS
from collint.frontend.records import RecursiveTuple


class Premise(RecursiveTuple):
    """That a setting passes or fails a test."""

    subject: str
    """An access path without its root, since one config object goes by many names."""
    test: str
    """Such as `== 'fsdp'` or `> 1`. Empty for a test of its truth."""
    holds: bool
    unless: frozenset[Premise] = frozenset()
    """For the opposite of a conjunction, the premises that cannot all hold with it."""

    def negated(self) -> Premise:
        return Premise(self.subject, self.test, not self.holds)


Guard = frozenset[Premise]
ALWAYS: Guard = frozenset()


def is_consistent(guard: Guard, excluded: Iterable[Guard] = ()) -> bool:
    """`excluded` holds combinations that the program refuses to run with."""
    if len(guard) < 2:
        return True
    equal_to: dict[str, str] = {}
    for premise in guard:
        if premise.unless and premise.unless <= guard:
            return False
        if not premise.holds:
            continue
        if premise.negated() in guard:
            return False
        is_equality = premise.test.startswith("==")
        if is_equality and equal_to.setdefault(premise.subject, premise.test) != premise.test:
            return False
    for premise in guard if equal_to else ():
        known = equal_to.get(premise.subject)
        if known and _passes(known, premise.test) not in (None, premise.holds):
            return False
    return not any(each <= guard for each in excluded)


@cache
def _passes(equality: str, test: str) -> bool | None:
    """Whether a setting that equals a literal passes another test."""
    symbol, _, operand = test.partition(" ")
    literal = equality.removeprefix("== ")
    try:
        if symbol == "in":
            return literal in literal_eval(operand)
        if symbol in (">", ">="):
            return bool(OPERATORS[symbol](literal_eval(literal), literal_eval(operand)))
    except (SyntaxError, TypeError, ValueError):
        pass
    return None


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
    """The outcome that an option can give it on all ranks, as `sharded or rank == 0` has True."""

    def negated(self) -> Condition:
        final = None if self.final is None else not self.final
        unanimous = None if self.unanimous is None else not self.unanimous
        return Condition(self.if_false, self.if_true, final, not self.sense, unanimous)


NO_CONDITION = Condition()


def condition_on(subject: str, test: str = "") -> Condition:
    premise = Premise(subject, test, True)
    return Condition(frozenset({premise}), frozenset({premise.negated()}))
