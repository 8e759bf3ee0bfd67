"""Walks an effect tree from its leaves up, and finds each place where ranks can part."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import takewhile

from collint.domain.effects import (
    UNSEEN,
    Choice,
    Effect,
    Effects,
    Finally,
    Invoke,
    Loop,
    Operation,
    broadcasts,
)
from collint.domain.groups import meets
from collint.domain.guards import Guard, is_consistent
from collint.domain.samples import EVERYONE
from collint.domain.variation import (
    GAP,
    GIVEN,
    KEYS,
    PASS,
    SIZED,
    SYNCED,
    Variation,
)
from collint.judge import stretches as s
from collint.judge.branches import of_choice
from collint.judge.causes import (
    any_by_data,
    fewest,
    follows_from,
    is_within,
    leaves_one_rank,
    only_guards,
)
from collint.judge.comparison import at_risk, ranked
from collint.judge.failures import unless_they_fail
from collint.judge.floors import in_caller
from collint.judge.loops import (
    dealt_evenly,
    ends_after_one_pass,
    has_limit,
    is_data,
    may_be_topped_up,
    may_stop_together,
    spans_epochs,
    stops_together,
    within_the_least,
)
from collint.judge.measure import Ahead, Measure
from collint.judge.padding import Step
from collint.judge.partings import Certainty, Control, Kind, Parting
from collint.judge.protocols import settle
from collint.judge.siblings import beside, by_their_words
from collint.judge.stretches import NOTHING, Stretch
from collint.judge.votes import heeded

Judged = tuple[Stretch, list[Parting]]


class Judge:
    def __init__(self, excluded: Collection[Guard] = ()) -> None:
        self._excluded = excluded
        self._functions: dict[int, tuple[Effects, Judged]] = {}
        self._measure = Measure()

    def partings(self, effects: Effects) -> list[Parting]:
        found = (self._possible(each) for each in self._function(effects)[1])
        kept = (each for each in found if each and not _only_pads(each))
        return [by_their_words(each)._replace(via=None) for each in kept]

    def _possible(self, parting: Parting, guard: Guard = frozenset()) -> Parting | None:
        """With only the collectives that can run under one configuration with it."""
        guard |= parting.guard
        whole = guard | parting.variation.guard
        reaches = tuple(
            r for r in parting.reaches if is_consistent(whole | r.guard, self._excluded)
        )
        return parting._replace(reaches=reaches, guard=guard) if reaches else None

    def _function(self, body: Effects) -> Judged:
        if id(body) not in self._functions:
            found = fewest(self._sequence(body, Ahead()))
            controls = [Control(p.via or p.site, p.kind, p.variation, p.certainty) for p in found]
            for index, each in enumerate(found):
                if each.via is None and each.certainty < Certainty.UNPROVEN:
                    others = tuple(c for c in controls if c.site != each.site)
                    found[index] = each._replace(
                        collectives=tuple(self._measure.collectives(body)), others=others
                    )
            self._functions[id(body)] = (body, (self._measure.stretch(body), found))
        return self._functions[id(body)][1]

    def _sequence(self, effects: Effects, ahead: Ahead) -> list[Parting]:
        steps: list[Step] = []
        self._steps(effects, ahead, steps)
        return settle(steps[::-1]) if any(partings for _, _, partings in steps) else []

    def _steps(self, effects: Effects, ahead: Ahead, steps: list[Step]) -> None:
        """Adds them from the last to the first."""
        for effect in reversed(effects):
            stretch = self._measure.of_effect(effect)
            if guard := self._measure.passed(effect):
                ahead = ahead._replace(rest=s.under(ahead.rest, guard))
                for _, _, later in steps:
                    later[:] = filter(None, [self._possible(each, guard) for each in later])
            if isinstance(effect, Finally):
                self._steps(effect.final, ahead, steps)
                self._steps(effect.body, ahead, steps)
            else:
                found = self._partings_in(effect, ahead)
                if found and not stretch.has_tag("starts") and ahead.rest.has_tag("first"):
                    # Until the job's group is first started, whatever asks for it finds none.
                    found = [each for each in found if each.kind == "exit" and each.via is None]
                following = next(iter(ahead.rest.reaches), None)
                found = [
                    p if p.instead or p.kind == "exit" else p._replace(instead=following)
                    for p in found
                ]
                if any(leaves_one_rank(each, effect) and each.via is None for each in found):
                    if any_by_data([each for _, _, later in steps for each in later]):
                        found = [each._replace(hides_data=True) for each in found]
                    steps[:] = [(e, known, []) for e, known, _ in steps]
                if found:
                    quiet = takewhile(lambda step: not step[1].reaches, reversed(steps))
                    after = (each for each, _, _ in quiet)
                    found = list(unless_they_fail(self._measure, found, effect, after))
                steps.append((effect, stretch, found))
            ahead = ahead._replace(rest=s.then(stretch, ahead.rest))

    def _partings_in(self, effect: Effect, ahead: Ahead) -> list[Parting]:
        match effect:
            case Operation():
                return list(_of_operation(effect))
            case Invoke():
                found = self._function(effect.body)[1]
                return [in_caller(each, ahead)._replace(via=effect.site) for each in found]
            case Choice():
                return self._choice(effect, ahead)
            case Loop():
                return self._loop(effect, ahead)
        return []

    def _choice(self, choice: Choice, ahead: Ahead) -> list[Parting]:
        own = of_choice(self._measure, choice, ahead) if choice.is_open else None
        found = [own] if own else []
        condition, ranks = choice.condition, choice.ranks
        sides = (
            (choice.then, choice.orelse, condition.if_true, ranks),
            (choice.orelse, choice.then, condition.if_false, ranks and EVERYONE & ~ranks),
        )
        for arm, other, guard, members in sides:
            if members is not None and members.bit_count() == 1 and "*" in choice.variation.axes:
                # One rank cannot disagree with itself, but a fix must not let in the others.
                if own and own.is_finding and any_by_data(self._sequence(arm, ahead)):
                    found[0] = own = own._replace(hides_data=True)
                continue
            for each in self._sequence(arm, ahead):
                inner = self._possible(each, guard) if guard else each
                if inner is None or (
                    own
                    and own.kind != "handler"
                    and own.certainty <= inner.certainty
                    and is_within(inner, own)
                ):
                    continue
                if inner.detail == "root" and not guard and broadcasts(other):
                    inner = inner._replace(floor=Certainty.UNPROVEN)  # Its owner may be alone here.
                if inner.detail == "shape" and not ~choice.variation.traits & (SYNCED | SIZED):
                    inner = inner._replace(floor=Certainty.UNPROVEN)  # It may compare the sizes.
                if choice.variation.varies and choice.role == "test":
                    if inner.kind == "payload":
                        continue
                    inner = inner._replace(reached_by_all=False)
                elif choice.role == "test" and not choice.variation.traits & PASS:
                    inner = beside(self._measure, inner, guard, other)
                found.append(inner)
        if own and any(only_guards(own, each) for each in found[1:]):
            return found[1:]
        return found

    def _loop(self, loop: Loop, ahead: Ahead) -> list[Parting]:
        body, plain = heeded(self._measure.stretch(loop.body), loop), loop._replace(body=())
        if loop.passes and (body.exits or len(body.order or ()) != 1):
            plain = plain._replace(passes=None)  # They do not count its collectives.
        passes = s.only(s.repeated(body), lambda each: "once" not in each.tags)
        beyond = s.then(
            ahead.rest._replace(exits=(), falls_through=True), s.then(ahead.passes, ahead.beyond)
        )
        found = self._sequence(loop.body, Ahead(NOTHING, passes, beyond, plain))
        found = [dealt_evenly(within_the_least(each, loop), loop) for each in found]
        if "endless" in loop.tags:
            found = [each for each in found if not spans_epochs(self._measure, each, loop)]
        counted = s.only(passes, lambda each: each.operation.kind != UNSEEN)
        # A generator's own loops are judged where they are written.
        uneven = s.only(counted, lambda each: each.tags.isdisjoint(("joined", "pulled")))
        counted = s.only(counted, lambda each: each.operation.kind != "barrier")  # All are alike.
        kinds: tuple[tuple[Kind, Variation], ...] = (("length", loop.trips), ("order", loop.order))
        ways = []
        for kind, variation in kinds:
            reaches = list(at_risk(uneven if kind == "length" else counted, variation).reaches)
            if (
                not reaches
                or variation.level < GIVEN
                or (kind == "length" and stops_together(loop, body, ahead.rest))
            ):
                continue
            if variation.level == GIVEN and not is_data(loop, reaches):
                continue
            best, floor = ranked(reaches, variation)
            if kind == "length" and "layers" in loop.tags and variation.traits & KEYS:
                floor = Certainty.UNPROVEN  # The stages of a pipeline each keep their own.
            if ends_after_one_pass(loop) or (
                kind == "length"
                and (may_be_topped_up(body, ahead.rest) or may_stop_together(loop, reaches))
            ):
                floor = Certainty.UNPROVEN
            detail = "limited" if kind == "length" and has_limit(loop) else ""
            ways.append(Parting(kind, loop.site, variation, best, floor, loop=plain, detail=detail))
        own = next((each for each in ways if each.is_finding), None)
        if own is None:
            return [*ways[:1], *found]
        kept = (each for each in found if not follows_from(each, own))
        is_uneven = own.kind == "length"
        return [
            own,
            *(e._replace(reached_by_all=False) if e.via and is_uneven else e for e in kept),
        ]


def _only_pads(parting: Parting) -> bool:
    """What a rank does about the calls that it lacks is no fault, unless it returns for that."""
    returns = parting.exit is not None and parting.exit.kind == "return"
    return bool(parting.variation.traits & GAP) and not returns


def _of_operation(operation: Operation) -> Iterator[Parting]:
    reaches = s.of_operation(operation).reaches if operation.mismatch or operation.cuts else ()
    if operation.mismatch is not None:
        what, variation = operation.mismatch
        yield Parting("payload", operation.site, variation, reaches, detail=what)
    for cut in operation.cuts:
        floor = Certainty.PROVEN if meets(cut.variation, operation.group) else Certainty.UNPROVEN
        yield Parting(
            "graph",
            cut.site,
            cut.variation,
            reaches,
            floor,
            detail="total" if cut.is_total else "partial",
        )
