"""Partings that make up for each other: taking turns, and stand-in calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from collint.domain.effects import FORWARD, UNSEEN, Effect, Invoke
from collint.domain.guards import Guard, is_consistent
from collint.domain.samples import EVERYONE
from collint.domain.variation import COUNT, FITTED, FOLDED, GAP, IMPLIED
from collint.domain.witness import Parted, Site
from collint.judge.comparison import is_of_the_job, unless_turned_off
from collint.judge.padding import Step, after_padding
from collint.judge.partings import Certainty, Parting


def settle(steps: Sequence[Step]) -> list[Parting]:
    """The partings of a sequence that nothing else in it makes up for."""
    found = [
        (index, left)
        for index, (_, _, partings) in enumerate(steps)
        for each in partings
        for left in after_padding(steps, index, each)
    ]
    # A manager that lets one rank go first has both its turns in one place, and they pair up.
    turns = {(_place(each), issuers(each)) for _, each in found if each.kind == "branch"}
    places = Counter(place for place, _ in turns)
    settled: set[int] = set()
    staggered = []
    for i in range(len(found)):
        for j in range(i + 1, len(found)):
            (start, first), (end, second) = found[i], found[j]
            if (
                start == end
                or (places[_place(second)] > 1 and _place(second) != _place(first))
                or first.leaves_at(steps[start][0])
                or second.variation.traits & GAP
                or not first.shares_a_collective(second)
            ):
                continue
            if _add_up(first, second):
                settled |= {i, j}
                staggered += _in_turn(first, second, steps[start][0], steps[start + 1 : end])
            elif _tops_up(second, first):
                settled |= {i, j}
                staggered.append(first._replace(floor=Certainty.UNPROVEN))
            elif _are_opposite(first, second) and (
                settled.isdisjoint((i, j)) or first.variation.cause != "rank"
            ):
                if _is_optional(first) or _is_optional(second):
                    settled.add(j if _is_optional(second) else i)  # The other is still at fault.
                    continue
                for index, one, other in ((i, first, second), (j, second, first)):
                    staggered += filter(None, [_in_part(one, other)])
                    if left := one.beyond(other):
                        found[index] = (found[index][0], left)  # Another may yet match that.
                    else:
                        settled.add(index)
                        settled |= _in_other_arms(found, index)
                if _are_strangers(first, second):
                    staggered.append(first._replace(floor=Certainty.UNPROVEN))
                elif first.site != second.site:
                    is_a_pair = sum(first.shares_a_collective(each) for _, each in found) == 2
                    staggered += _left_by_an_option(first, second, is_a_pair=is_a_pair)
                staggered += _in_turn(first, second, steps[start][0], steps[start + 1 : end])
                if i in settled:
                    break
            elif settled.isdisjoint((i, j)) and _may_be_halves(first, second):
                settled |= {i, j}
                staggered += (each._replace(floor=Certainty.UNPROVEN) for each in (first, second))
    return [each for i, (_, each) in enumerate(found) if i not in settled] + staggered


def _in_other_arms(found: Sequence[tuple[int, Parting]], index: int) -> set[int]:
    """The same turn, where the other arms of a test of the options take it."""
    step, own = found[index]
    return {
        i
        for i, (other_step, each) in enumerate(found)
        if other_step == step
        and issuers(own) is not None
        and (each.kind, issuers(each)) == (own.kind, issuers(own))
        and each.beyond(own) is None
        and not is_consistent(own.guard | each.guard)
    }


def _place(parting: Parting) -> Site:
    return parting.via or parting.site


def _is_optional(stand_in: Parting) -> bool:
    """A stand-in that an option can turn off makes up for nothing."""
    return _has_option(stand_in) and stand_in.variation.cause == "data"


def _has_option(parting: Parting) -> bool:
    return parting.choice is not None and parting.choice.condition.unanimous is not None


def _left_by_an_option(first: Parting, second: Parting, *, is_a_pair: bool) -> list[Parting]:
    """The turn that is still taken when an option turns off the other."""
    ours, theirs = _options_for(first), _options_for(second)
    if ours == theirs:
        is_alike = bool(ours) or _has_option(first) == _has_option(second)
        return [] if is_alike else [first._replace(floor=Certainty.UNPROVEN)]
    for one, own, needed in ((first, ours, theirs), (second, theirs, ours)):
        if is_a_pair and own < needed and (alone := unless_turned_off(one.reach, needed - own)):
            return [one._replace(reaches=(alone,))]
    return [first._replace(floor=Certainty.UNPROVEN)]


def _options_for(parting: Parting) -> Guard:
    """What must hold of the options for some ranks to issue its collective."""
    guard = parting.guard | parting.reach.guard
    if parting.choice is not None:
        condition = parting.choice.condition
        guard |= condition.if_true if parting.issued_if else condition.if_false
    return frozenset(each for each in guard if not is_of_the_job(each))


def _in_part(stand_in: Parting, partner: Parting) -> Parting | None:
    """A stand-in pass that drops a result leaves out the parameters which only that depends on."""
    reach = stand_in.reach
    is_trained = reach.operation.kind == FORWARD and "no-grad" not in reach.tags
    if not is_trained or "partly-used" not in reach.tags - partner.reach.tags:
        return None
    return Parting("graph", stand_in.site, stand_in.variation, (reach,), detail="partial")


def issuers(parting: Parting) -> int | None:
    """The ranks of the sample job that issue the collectives."""
    return parting.choice.ranks_on(parting.issued_if) if parting.choice else None


def _add_up(a: Parting, b: Parting) -> bool:
    """Loops over barriers before and after a rank's turn, which make as many on every rank."""
    ours, theirs = (e.loop.passes if e.loop and e.kind == "length" else None for e in (a, b))
    if not (ours and theirs) or a.reach.operation.kind != "barrier":
        return False
    return len({x + y for x, y in zip(ours, theirs, strict=True)}) == 1


def _tops_up(branch: Parting, loop: Parting) -> bool:
    """After items are dealt out, only the ranks beyond the remainder make one more call."""
    ranks = issuers(branch)
    if (loop.kind, branch.kind) != ("length", "branch") or not branch.variation.traits & FITTED:
        return False
    if ranks is None:
        return branch.variation.cause == "rank" and bool(branch.variation.traits & COUNT)
    longer = EVERYONE & ~ranks
    return longer & (longer + 1) == 0 and 1 < longer < EVERYONE >> 1


def _are_opposite(a: Parting, b: Parting) -> bool:
    if a.choice is None or b.choice is None or "handler" in (a.kind, b.kind):
        return False
    if any(each.loop and each.exit and each.exit.kind != "continue" for each in (a, b)):
        return False  # It skips any number of passes.
    ours, theirs = issuers(a), issuers(b)
    if ours is not None and theirs is not None:
        return ours ^ theirs == EVERYONE and a.variation.axes == b.variation.axes
    x, y = a.choice.condition, b.choice.condition
    if (a.site, a.issued_if, x) == (b.site, b.issued_if, y):
        return False  # One function has been called twice.
    if _picks_ranks(a) and _picks_ranks(b) and a.reach.operation.kind == "barrier":
        return True  # These take turns, though it is not known who goes first.
    return _test_one_thing_both_ways(a, b)


def _picks_ranks(parting: Parting) -> bool:
    """The remainder of a count that only some ranks keep picks passes instead."""
    return parting.variation.cause == "rank" and bool(
        ~parting.variation.traits & (IMPLIED | FOLDED)
    )


def _test_one_thing_both_ways(a: Parting, b: Parting) -> bool:
    assert a.choice is not None
    assert b.choice is not None
    x, y = a.choice.condition, b.choice.condition
    is_marked = any(type(step) is Parted and step.site == a.site for step in b.variation.witness)
    if is_marked and y.sense != b.issued_if:
        return True  # The second asks whether the first has left its mark.
    is_same_subject = bool((a.choice.names & b.choice.names) - {"self", "args", "config", "cfg"})
    return is_same_subject and (x.sense == a.issued_if) != (y.sense == b.issued_if)


def _are_strangers(a: Parting, b: Parting) -> bool:
    """Two tests of which nothing shows that they pick opposite ranks."""
    if a.choice is None or b.choice is None or a.site == b.site:
        return False
    return None in (issuers(a), issuers(b)) and not _test_one_thing_both_ways(a, b)


def _may_be_halves(a: Parting, b: Parting) -> bool:
    """Two unlike rank tests, of which one may pick a broadcast's sender and one its receivers."""
    return (issuers(a) is None) != (issuers(b) is None) and all(
        each.kind == "branch"
        and each.variation.cause == "rank"
        and all(reach.operation.kind == "broadcast" for reach in each.reaches)
        for each in (a, b)
    )


def _in_turn(
    first: Parting, second: Parting, effect: Effect, between: Sequence[Step]
) -> list[Parting]:
    """While some ranks wait at the first barrier, the others must not communicate."""
    if first.reach.operation.kind != "barrier" or not first.variation.varies:
        return []
    inside = [
        reach
        for _, stretch, partings in between
        for reach in stretch.reaches
        if reach.operation.kind not in ("barrier", UNSEEN)
        and reach.operation.group.role in ("world", "model")
        and not partings
    ]
    if not inside:
        return []
    site = effect.site if isinstance(effect, Invoke) else first.site
    reaches = tuple(sorted(inside, key=lambda each: each.doubt))
    floor = max(first.certainty, second.certainty)  # It rests on both turns.
    return [
        Parting(
            "branch", site, first.variation, reaches, floor, instead=first.reach, detail="staggered"
        )
    ]
