"""Puts together the two values that the sides of a test leave, and adds what the test tells."""

from __future__ import annotations

from typing import NamedTuple

from collint.domain import extent, graph, samples, sharding, variation
from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.groups import Group
from collint.domain.guards import ALWAYS, NO_CONDITION, Condition, Guard, condition_on
from collint.domain.join import Join
from collint.domain.leaves import doubted
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.variation import (
    FITTED,
    GAP,
    PASS,
    SAME,
    SYNCED,
    UNIFORM,
    UNKNOWN,
    Variation,
)
from collint.domain.witness import Site
from collint.frontend.nodes import Expression
from collint.frontend.records import quickly_replaced

FLAGS = frozenset({"True", "False"})
"""As they are spelt, since 1 and 0 are equal to them."""
VOTED = "the ranks have voted on it"
_ONE_SIDED = "it is agreed only on one side of this test"


@quickly_replaced
class Test(NamedTuple):
    """What is known about the test of a branch."""

    site: Site
    variation: Variation = UNIFORM
    outcome: bool | None = None
    """Where it is the same in every run."""
    ranks: int | None = None
    """The ranks of the sample job that pass it."""
    condition: Condition = NO_CONDITION
    is_dispatch: bool = False
    """It picks among callees, and so does not ask whether the run is distributed."""
    deciding: Expression | None = None
    """The one operand of an `and` or `or` whose outcome is open."""
    readers: bool | None = None
    """The side that all but one rank take, if they read a file or a store there."""

    def negated(self) -> Test:
        return Test(
            self.site,
            self.variation,
            None if self.outcome is None else not self.outcome,
            None if self.ranks is None else samples.EVERYONE & ~self.ranks,
            self.condition.negated(),
        )

    def and_then(self, inner: Test) -> Test:
        """The test that both pass. Only one of them can name the ranks."""
        lead = inner if inner.variation.level >= self.variation.level else self
        ranks = lead.ranks
        if self.ranks is not None and inner.ranks is not None:
            ranks = self.ranks & inner.ranks or None
        if_true = self.condition.if_true | inner.condition.if_true
        varied = variation.join(self.variation, inner.variation).under(if_true)
        is_plain = inner.condition is NO_CONDITION and inner.variation is UNIFORM
        final = self.condition.final if is_plain else None
        if_false = self.condition.if_false if inner.outcome else ALWAYS
        return Test(lead.site, varied, None, ranks, Condition(if_true, if_false, final))


class Choose(Join):
    """All ranks take the same side. What only one side has holds under that side's premises."""

    def __init__(self, test: Test) -> None:
        self.test = test

    def values(self, a: Value, b: Value, depth: int = 0) -> Value:
        is_option = not (self.test.variation.varies or self.test.is_dispatch)
        if is_option and (_is_synced(a) or _is_synced(b)):
            a, b = self._beside(a, b), self._beside(b, a)
        if is_option and "clock" in (a.content.cause, b.content.cause):
            condition = self.test.condition
            a, b = (
                self._unless_set(a, b, condition.if_true),
                self._unless_set(b, a, condition.if_false),
            )
        joined = super().values(a, b, depth)
        is_set = a.constant is not OTHER or b.constant is not OTHER
        if is_set and any(map(self.test.variation.is_vote_on, (joined.content, joined.choice))):
            return doubted(joined, self.test.site, VOTED)
        return joined

    def _beside(self, value: Value, other: Value) -> Value:
        """Code that communicates under a test nearly always tests whether it is distributed."""
        if not _is_synced(other) or v.contents(other).varies:
            return value
        return doubted(value, self.test.site, _ONE_SIDED)

    def _unless_set(self, value: Value, other: Value, guard: Guard) -> Value:
        """A rank's clock that stands in for a time which is not set, as in a job of one rank."""
        time, is_asked_for = other.content, any(each.test or each.holds for each in guard)
        is_stored = time.level == UNKNOWN or (guard and time.level == SAME)
        is_a_time = is_stored and other.constant is OTHER and not time.traits & PASS
        if value.content.cause != "clock" or is_asked_for or not is_a_time:
            return value
        return doubted(value, self.test.site, "the clock only stands in for this")

    def alone(self, value: Value, side: bool) -> Value:
        condition = self.test.condition
        guard = condition.if_true if side else condition.if_false
        is_local = value.content.varies or value.extent.length.varies or value.choice.varies
        if not guard or not (value.sharding or is_local):
            return value
        return value._replace(
            content=value.content.under(guard),
            choice=value.choice.under(guard),
            extent=value.extent._replace(length=value.extent.length.under(guard)),
            sharding=tuple(each.under(guard) for each in value.sharding),
        )

    def variations(self, a: Variation, b: Variation) -> Variation:
        if a.varies == b.varies:
            both = variation.join(a, b)
            return both if both.varies else both.plus((a.traits | b.traits) & SYNCED)
        local, other = (a, b) if a.varies else (b, a)
        if other.traits & (SYNCED | GAP) and not self.test.is_dispatch:
            return local.doubted(self.test.site, _ONE_SIDED).plus(other.traits)
        condition = self.test.condition
        return local.under(condition.if_true if a.varies else condition.if_false).plus(other.traits)

    def extents(self, a: extent.Extent, b: extent.Extent) -> extent.Extent:
        if a is b:
            return a
        length = self.variations(a.length, b.length)
        is_optional = self.test.condition.if_true and not self.test.variation.traits & FITTED
        if is_optional and not a.length.traits & b.length.traits & FITTED:
            length = length.minus(FITTED)  # Padding that can be off excuses nothing.
        elif a != b:
            length = length.plus(self.test.variation.traits & FITTED)
        return extent.join(a, b)._replace(
            length=length,
            inner=self.variations(a.inner, b.inner),
            additions=max(a.additions, b.additions),
        )

    def shardings(self, a: sharding.Shardings, b: sharding.Shardings) -> sharding.Shardings:
        if a == b:
            return a
        condition = self.test.condition
        ours = tuple(each if each in b else each.under(condition.if_true) for each in a)
        theirs = tuple(each if each in a else each.under(condition.if_false) for each in b)
        return sharding.join(ours, theirs)

    def items(
        self, a: tuple[Value, ...], b: tuple[Value, ...], depth: int
    ) -> tuple[Value, ...] | None:
        """A list that one side has added to keeps its items apart."""
        short, long = sorted((a, b), key=len)
        if len(a) == len(b) or long[: len(short)] != short:
            return super().items(a, b, depth)
        return short + tuple(self.absent(item, long is a) for item in long[len(short) :])

    def finish(self, a: Value, b: Value, joined: Value) -> Value:
        local, other = (a, b) if a.choice.varies else (b, a)
        if (
            local.choice.varies
            and not other.choice.varies
            and classes_of(other) - classes_of(local)
        ):
            missing = "only one of the classes that it can have is chosen by rank"
            joined = joined._replace(choice=joined.choice.doubted(self.test.site, missing))
        if joined.graph.cuts:
            joined = joined._replace(graph=graph.either(a.graph, b.graph))
        if ("unwrapped" in a.notes) != ("unwrapped" in b.notes):
            # A test that chooses between a wrapper and its module asks whether there is one.
            inner = a if "unwrapped" in a.notes else b
            return joined._replace(sharding=inner.sharding)
        if self.test.condition.final is not None and a.refs != b.refs:
            return joined.noted("by-pass")
        if {repr(a.constant), repr(b.constant)} == FLAGS and self.test.variation.level < UNKNOWN:
            joined = joined._replace(content=joined.content.plus(self.test.variation.traits))
        if joined.condition is NO_CONDITION and self.test.condition.if_true:
            truths = [_truth(each) for each in (a, b)]
            if truths in ([True, False], [False, True]):
                condition = self.test.condition
                return joined._replace(condition=condition if truths[0] else condition.negated())
            if _are_two_callees(a, b):
                return joined._replace(condition=self.test.condition).noted("callee-by-option")
        return self._overruled(a, b, joined)

    def _overruled(self, a: Value, b: Value, joined: Value) -> Value:
        """An option that one side turns off can be on only in the runs of the other."""
        if a.constant is not False and b.constant is not False:
            return joined
        joined = joined.noted("cleared")
        kept, side = (b, self.test.negated()) if a.constant is False else (a, self.test)
        if len(kept.objects) != 1 or kept.objects[0].is_built or kept.content.varies:
            return joined
        own = condition_on(kept.objects[0].setting)
        return joined._replace(condition=own._replace(if_true=own.if_true | side.condition.if_true))


def _are_two_callees(a: Value, b: Value) -> bool:
    is_one_each = all(len(e.refs) == 1 and not e.literals and not e.objects for e in (a, b))
    return is_one_each and a.refs != b.refs


def _is_synced(value: Value) -> bool:
    return bool((value.elem or value).content.traits & SYNCED or value.content.traits & SYNCED)


def _truth(value: Value) -> bool | None:
    if value.constant is not OTHER:
        return bool(value.constant)
    return True if value.refs and not value.literals else None


def classes_of(value: Value) -> set[object]:
    """What decides how a call of the value, or of its methods, goes."""
    if value.literals and OTHER in value.literals:
        return set()
    kinds = (ref.cls if type(ref) is Object else ref for ref in value.refs)
    return {each for each in kinds if not isinstance(each, str | Group | None)}
