"""Compares the collectives of two sides of a test, for each process group."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from collint.domain.effects import UNSEEN
from collint.domain.groups import meets
from collint.domain.guards import Premise, is_consistent
from collint.domain.variation import Variation
from collint.judge.partings import Certainty
from collint.judge.stretches import Reach, Stretch, only, parts_of

_OF_THE_JOB = re.compile(
    "dist|dp|gpu|parallel|world|rank|node|proc|multi|deepspeed|group|environ", re.I
)
"""An option with such a name may only say that there are other ranks."""
OTHER_WEIGHTS = "other-weights"
"""The tag of a pass for which the other side has only one of another layer or model."""


class Difference(NamedTuple):
    reaches: tuple[Reach, ...]
    in_first: bool
    floor: Certainty
    instead: Reach | None


def at_risk(stretch: Stretch, variation: Variation) -> Stretch:
    """The collectives whose members may disagree on something, in a run where it varies."""

    def is_at_risk(reach: Reach) -> bool:
        if variation.varies and meets(variation, reach.operation.group) is False:
            return False
        return is_consistent(reach.guard | variation.guard)

    return only(stretch, is_at_risk)


def ranked(reaches: list[Reach], variation: Variation) -> tuple[tuple[Reach, ...], Certainty]:
    """The best evidence first. It is unproven if no group is known to be split."""
    shown = [
        each for each in reaches if variation.varies and meets(variation, each.operation.group)
    ]
    floor = Certainty.PROVEN if shown else Certainty.UNPROVEN
    return tuple(sorted(shown or reaches, key=lambda each: each.doubt)), floor


def difference(a: Stretch, b: Stretch, variation: Variation) -> Difference | None:
    a, b = at_risk(a, variation), at_risk(b, variation)
    found = [_surplus(a, b, variation, in_first=True), _surplus(b, a, variation, in_first=False)]
    best = min(filter(None, found), key=lambda d: (d.floor, d.reaches[0].doubt[:3]), default=None)
    if best is not None or (
        a.counts == b.counts and (a.order is None or b.order is None or a.order == b.order)
    ):
        return best
    for ours, theirs, in_first in ((a, b, True), (b, a, False)):
        if optional := _unless_asked(ours, theirs, variation, in_first=in_first):
            return optional
    seen = [each for each in a.reaches if each.operation.kind != UNSEEN]
    if not seen:
        return None
    reaches, floor = ranked(seen, variation)
    floor = floor if _are_swapped(a, b) else Certainty.UNPROVEN
    return Difference(reaches, True, floor, next(iter(b.reaches), None))


def _are_swapped(a: Stretch, b: Stretch) -> bool:
    """Calls that were not followed are no evidence, wherever they stand among the collectives."""
    if a.order is None or b.order is None:
        return False
    ours, theirs = ([key for key in each if key[0] != UNSEEN] for each in (a.order, b.order))
    return ours != theirs


def _unless_asked(
    ours: Stretch, theirs: Stretch, variation: Variation, *, in_first: bool
) -> Difference | None:
    """What one side always issues, and the other only under some option."""
    if any(each.operation.kind == UNSEEN for each in theirs.reaches):
        return None
    for reach in (each for each in ours.reaches if each.always):
        guards = [each.guard for each in theirs.reaches if each.key == reach.key]
        needed = guards[0].intersection(*guards) - reach.guard - variation.guard if guards else ()
        if (assumed := unless_turned_off(reach, needed)) is not None:
            reaches, floor = ranked([assumed], variation)
            return Difference(reaches, in_first, floor, None)
    return None


def is_of_the_job(premise: Premise) -> bool:
    return _OF_THE_JOB.search(premise.subject.partition("@")[0]) is not None


def unless_turned_off(reach: Reach, needed: Collection[Premise]) -> Reach | None:
    """A collective whose partner needs these premises, if they are all options of the user's."""
    is_nameless = any(p.unless or p.subject[0] == "<" or "@" in p.subject for p in needed)
    if not needed or is_nameless or any(map(is_of_the_job, needed)):
        return None
    name = min(each.subject for each in needed)
    return reach._replace(assumption=f"`{name}` can turn the other side's off")


def _surplus(
    ours: Stretch, theirs: Stretch, variation: Variation, *, in_first: bool
) -> Difference | None:
    """What one side surely has more of than the other."""
    extra = [
        each
        for each in ours.reaches
        if each.operation.kind != UNSEEN
        and (each.key not in theirs.counts or ours.counts[each.key][0] > theirs.counts[each.key][1])
    ] or _other_weights(ours, theirs)
    if not extra:
        return None
    reaches, floor = ranked(extra, variation)
    is_served = any(
        each.operation.kind == "broadcast" and "serving" in each.tags
        for each in ([e for e in extra if "gated" not in e.tags] or extra)
    )
    is_steered = not any(each.always for each in extra) and _may_steer(ours, theirs, variation)
    common = {each.operation for each in ours.reaches if each.operation.kind == UNSEEN}
    others = [each for each in theirs.reaches if each.operation not in common]
    unmatched = tuple(e for e in reaches if not any(_may_stand_in(other, e) for other in others))
    if is_served or is_steered or not unmatched:
        floor = Certainty.UNPROVEN
    reaches = unmatched or reaches
    return Difference(
        reaches, in_first, floor, next((r for r in theirs.reaches if r.key != reaches[0].key), None)
    )


def _may_steer(ours: Stretch, theirs: Stretch, test: Variation) -> bool:
    """What one side broadcasts may tell the other what to do, if the rank picks the sides."""
    sends = (any(k.startswith("broadcast") for k, _ in side.counts) for side in (ours, theirs))
    return test.cause in ("rank", "") and all(sends)


def _other_weights(ours: Stretch, theirs: Stretch) -> list[Reach]:
    """The parameters of one layer or model cannot be gathered or reduced in place of another's."""
    if theirs.is_capped:
        return []
    layers = parts_of(theirs)

    def is_other(reach: Reach) -> bool:
        part, wrapper = reach.operation.part, reach.operation.wrapper
        wrappers = {each.operation.wrapper for each in theirs.reaches if each.key == reach.key}
        is_other_layer = bool(part) and layers.isdisjoint(("", part))
        return is_other_layer or (wrapper is not None and wrappers.isdisjoint((None, wrapper)))

    found = (each for each in ours.reaches if each.always and is_other(each))
    return [each._replace(tags=each.tags | {OTHER_WEIGHTS}) for each in found]


def _may_stand_in(other: Reach, reach: Reach) -> bool:
    """A call that was not followed may be anything, and an unknown group may be any group."""
    if other.operation.kind == UNSEEN:
        return "starts" not in other.tags
    roles = (other.operation.group.role, reach.operation.group.role)
    is_unknown = "other" in roles or "model" in roles
    return is_unknown and other.operation.kind == reach.operation.kind and other.key != reach.key
