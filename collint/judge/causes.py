"""Tells which partings only follow from another, so that one cause is reported once."""

from __future__ import annotations

from collint.domain.budgets import MAX_CONTEXTS_OF_A_FINDING
from collint.domain.effects import Effect, Loop
from collint.judge.partings import Parting


def leaves_one_rank(parting: Parting, effect: Effect) -> bool:
    """After this effect only one rank is left, so that nothing later is a parting of its own."""
    if parting.kind != "exit" or parting.choice is None:
        return False
    if isinstance(effect, Loop) and parting.exit and parting.exit.kind in ("break", "continue"):
        return False
    return parting.choice.has_one_rank_on(parting.issued_if) and parting.is_finding


def follows_from(inner: Parting, loop: Parting) -> bool:
    """A test in a loop that differs only because the items do in number or order."""
    ours, theirs = inner.variation, loop.variation
    if inner.choice is not None and inner.choice.ranks is not None:
        return False  # It picks ranks, whatever else it tests.
    is_positional = loop.kind == "order" or ours.is_positional
    return inner.kind != "length" and ours.witness[:1] == theirs.witness[:1] and is_positional


def only_guards(test: Parting, loop: Parting) -> bool:
    """`if items:` round an uneven loop over them adds nothing to that loop."""
    inside = {each.operation.site for each in loop.reaches}
    is_covered = all(each.operation.site in inside for each in test.reaches)
    return loop.kind == "length" and loop.is_finding and is_covered and follows_from(test, loop)


def is_within(inner: Parting, outer: Parting) -> bool:
    """Whether a test adds nothing to one round it, of which it is not the cause."""
    if any(step.site == inner.site for step in outer.variation.witness):
        return False
    if inner.choice and inner.choice.ranks and outer.variation.cause != "rank":
        return False  # It splits the ranks even where they all get here.
    return any(x.operation.site == y.operation.site for x in inner.reaches for y in outer.reaches)


def any_by_data(partings: list[Parting]) -> bool:
    return any(each.variation.may_be_by_data for each in partings)


def fewest(partings: list[Parting]) -> list[Parting]:
    """A few ways to reach each place, the most certain first."""
    by_place: dict[object, dict[object, Parting]] = {}
    for each in partings:
        ways = by_place.setdefault((each.site, each.kind), {})
        ways.setdefault(
            (
                each.certainty,
                each.guard,
                each.variation.guard,
                each.reach.guard,
                each.reach.key,
                each.reached_by_all,
                each.via,
            ),
            each,
        )
    return [
        each
        for ways in by_place.values()
        for each in sorted(ways.values(), key=lambda p: p.certainty)[:MAX_CONTEXTS_OF_A_FINDING]
    ]
