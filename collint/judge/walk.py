"""Walks an effect tree from its leaves up, and finds each place where ranks can part."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from collint.domain.budgets import MAX_CONTEXTS_OF_A_FINDING
from collint.domain.effects import (
    BACKWARD,
    FORWARD,
    UNSEEN,
    Choice,
    Effect,
    Effects,
    Exit,
    Finally,
    Invoke,
    Loop,
    Operation,
)
from collint.domain.groups import meets
from collint.domain.guards import ALWAYS, Guard, is_consistent
from collint.domain.samples import EVERYONE
from collint.domain.variation import (
    COUNT,
    EXHAUSTED,
    FITTED,
    GAP,
    GIVEN,
    LEAST,
    PASS,
    SYNCED,
    TOKEN,
    UNKNOWN,
    Variation,
)
from collint.judge import stretches as s
from collint.judge.comparison import at_risk, difference, ranked
from collint.judge.partings import Certainty, Control, Kind, Parting
from collint.judge.protocols import Step, settle
from collint.judge.stretches import NOTHING, Reach, Stretch

_DEPTH = {"continue": 1, "break": 2, "return": 3, "exit": 3}
"""How much of what is ahead each exit skips."""
_ONCE, _WEAK = frozenset({"once"}), frozenset({"weak"})
_LAST = "last"
Judged = tuple[Stretch, list[Parting]]


class Ahead(NamedTuple):
    """What follows a place in its function."""

    rest: Stretch = NOTHING
    """Up to the end of this pass of the loop, or of the function."""
    passes: Stretch = NOTHING
    beyond: Stretch = NOTHING
    """After the loop."""
    loop: Loop | None = None


class Judge:
    def __init__(self, excluded: Collection[Guard] = ()) -> None:
        self._excluded = excluded
        self._functions: dict[int, tuple[Effects, Judged]] = {}
        self._stretches: dict[int, tuple[Effects, Stretch]] = {}

    def partings(self, effects: Effects) -> list[Parting]:
        found = (self._possible(each) for each in self._function(effects)[1])
        return [
            each._replace(via=None) for each in found if each and not each.variation.traits & GAP
        ]

    def _possible(self, parting: Parting, guard: Guard = frozenset()) -> Parting | None:
        """With only the collectives that can run under one configuration with it."""
        guard |= parting.guard
        whole = guard | parting.variation.guard
        reaches = tuple(
            r for r in parting.reaches if is_consistent(whole | r.guard, self._excluded)
        )
        return parting._replace(reaches=reaches, guard=guard) if reaches else None

    def stretch(self, effects: Effects) -> Stretch:
        if not effects:
            return NOTHING
        if id(effects) not in self._stretches:
            found, guard, tags = NOTHING, ALWAYS, frozenset[str]()
            for effect in effects:
                stretch = self._stretch_of(effect)
                found = s.then(found, s.under(stretch, guard, tags))
                guard |= self._passed(effect)
                if isinstance(effect, Choice) and effect.role == "cache" and stretch.exits:
                    tags = _WEAK  # The rest runs on first use only.
            self._stretches[id(effects)] = (effects, found)
        return self._stretches[id(effects)][1]

    def _passed(self, effect: Effect) -> Guard:
        """What holds after a test of the options, one of whose arms always leaves."""
        if not isinstance(effect, Choice) or effect.variation.varies or effect.role != "test":
            return ALWAYS
        if not self.stretch(effect.then).falls_through:
            return effect.condition.if_false
        return ALWAYS if self.stretch(effect.orelse).falls_through else effect.condition.if_true

    def _stretch_of(self, effect: Effect) -> Stretch:
        match effect:
            case Operation():
                return s.of_operation(effect)
            case Exit():
                return s.of_exit(effect)
            case Invoke():
                return s.called(self.stretch(effect.body), effect)
            case Choice():
                return s.either(*self._arms(effect))
            case Loop():
                passes = s.repeated(body := self.stretch(effect.body))
                is_server = effect.role == "while" and not body.exits
                return s.under(passes, frozenset(), frozenset({"serving"})) if is_server else passes
            case Finally():
                body = self.stretch(effect.body)
                both = s.then(
                    body._replace(exits=(), falls_through=True), self.stretch(effect.final)
                )
                return both._replace(exits=body.exits, falls_through=body.falls_through)
        return NOTHING

    def _arms(self, choice: Choice) -> tuple[Stretch, Stretch]:
        condition = choice.condition
        tags = _WEAK if choice.role == "cache" else _ONCE if condition.final else frozenset()
        if _is_within_every_share(choice.variation):
            tags |= {"joined"}
        return (
            s.under(self.stretch(choice.then), condition.if_true, tags),
            s.under(
                self.stretch(choice.orelse),
                condition.if_false,
                _ONCE if condition.final is False else frozenset(),
            ),
        )

    def _function(self, body: Effects) -> Judged:
        if id(body) not in self._functions:
            found = _fewest(self._sequence(body, Ahead()))
            controls = [Control(p.via or p.site, p.kind, p.variation, p.certainty) for p in found]
            for index, each in enumerate(found):
                if each.via is None and each.certainty < Certainty.UNPROVEN:
                    others = tuple(c for c in controls if c.site != each.site)
                    found[index] = each._replace(
                        collectives=tuple(self._collectives(body)), others=others
                    )
            self._functions[id(body)] = (body, (self.stretch(body), found))
        return self._functions[id(body)][1]

    def _collectives(self, effects: Effects) -> Iterator[Reach]:
        for effect in effects:
            if isinstance(effect, Operation | Invoke):
                yield from self._stretch_of(effect).reaches
            elif isinstance(effect, Choice):
                yield from self._collectives(effect.then + effect.orelse)
            elif isinstance(effect, Loop | Finally):
                yield from self._collectives(effect.body + getattr(effect, "final", ()))

    def _sequence(self, effects: Effects, ahead: Ahead) -> list[Parting]:
        steps: list[Step] = []
        self._steps(effects, ahead, steps)
        return settle(steps[::-1]) if any(partings for _, _, partings in steps) else []

    def _steps(self, effects: Effects, ahead: Ahead, steps: list[Step]) -> None:
        """Adds them from the last to the first."""
        for effect in reversed(effects):
            stretch = self._stretch_of(effect)
            if guard := self._passed(effect):
                ahead = ahead._replace(rest=s.under(ahead.rest, guard))
                for _, _, later in steps:
                    later[:] = filter(None, [self._possible(each, guard) for each in later])
            if isinstance(effect, Finally):
                self._steps(effect.final, ahead, steps)
                self._steps(effect.body, ahead, steps)
            else:
                found = self._partings_in(effect, ahead)
                following = next(iter(ahead.rest.reaches), None)
                found = [
                    p if p.instead or p.kind == "exit" else p._replace(instead=following)
                    for p in found
                ]
                if any(_leaves_one_rank(each) and each.via is None for each in found):
                    steps[:] = [(e, known, []) for e, known, _ in steps]
                steps.append((effect, stretch, found))
            ahead = ahead._replace(rest=s.then(stretch, ahead.rest))

    def _partings_in(self, effect: Effect, ahead: Ahead) -> list[Parting]:
        match effect:
            case Operation():
                return list(_of_operation(effect))
            case Invoke():
                found = self._function(effect.body)[1]
                return [_in_caller(each, ahead)._replace(via=effect.site) for each in found]
            case Choice():
                return self._choice(effect, ahead)
            case Loop():
                return self._loop(effect, ahead)
        return []

    def _choice(self, choice: Choice, ahead: Ahead) -> list[Parting]:
        own = self._own(choice, ahead) if choice.variation.level >= UNKNOWN else None
        found = [own] if own else []
        condition, ranks = choice.condition, choice.ranks
        sides = (
            (choice.then, condition.if_true, ranks),
            (choice.orelse, condition.if_false, ranks and EVERYONE & ~ranks),
        )
        for arm, guard, members in sides:
            if members is not None and members.bit_count() == 1 and "*" in choice.variation.axes:
                continue  # One rank cannot disagree with itself.
            for each in self._sequence(arm, ahead):
                inner = self._possible(each, guard) if guard else each
                if inner is None or (
                    own
                    and own.kind != "handler"
                    and own.certainty <= inner.certainty
                    and _is_within(inner, own)
                ):
                    continue
                if choice.variation.varies and choice.role == "test":
                    if inner.kind == "payload":
                        continue
                    inner = inner._replace(reached_by_all=False)
                found.append(inner)
        if own and any(_only_guards(own, each) for each in found[1:]):
            return found[1:]
        return found

    def _own(self, choice: Choice, ahead: Ahead) -> Parting | None:
        a, b = self._arms(choice)
        variation = choice.variation
        if a.fails or b.fails or (choice.condition.final is not None and variation.cause != "rank"):
            return None
        if variation.traits & EXHAUSTED and any(
            "vote" in each.tags for each in ahead.passes.reaches
        ):
            return None
        ours, theirs = (max((_DEPTH[e.kind] for e in side.exits), default=0) for side in (a, b))
        skipped = NOTHING
        for part in ahead[:3][min(ours, theirs) : max(ours, theirs)]:
            assert isinstance(part, Stretch)
            skipped = s.then(skipped, part._replace(exits=(), falls_through=True))
        if ahead.loop is not None and ours != theirs:
            skipped = s.only(
                skipped,
                lambda each: (
                    "joined" not in each.tags and ("once" not in each.tags or max(ours, theirs) > 2)
                ),
            )
        leaver = a if ours > theirs else b
        leaving = max(leaver.exits, key=lambda e: _DEPTH[e.kind]) if ours != theirs else None
        whole = [
            s.then(
                side._replace(exits=(), falls_through=True), NOTHING if side is leaver else skipped
            )
            for side in (a, b)
        ]
        if choice.role == "handler" and not variation.traits & EXHAUSTED and whole[1].reaches:
            whole[0] = NOTHING  # An error strikes midway, so nothing can make up for the rest.
        found = difference(whole[0], whole[1], variation)
        if found is None:
            return None
        is_skipped = leaving is not None and (leaver is a) != found.in_first
        kind: Kind = "handler" if choice.role == "handler" else "exit" if is_skipped else "branch"
        floor, detail = found.floor, ""
        if is_skipped and ahead.loop and found.reaches[0].operation.kind == "new_group":
            floor = max(floor, Certainty.WEAK)  # Nobody waits for the groups that it is not in.
        if _is_another_model(found.reaches[0], variation):
            floor = Certainty.UNPROVEN  # One rank may well have a model of its own.
        if choice.condition.unanimous == found.in_first:
            floor = max(
                floor, Certainty.WEAK
            )  # An option sends all ranks this way when it matters.
        if (
            kind == "handler"
            and not variation.traits & EXHAUSTED
            and not (ahead.rest.reaches or ahead.loop or ahead.beyond.reaches)
        ):
            floor, detail = Certainty.UNPROVEN, _LAST if floor <= Certainty.ASSUMED else ""
        instead = found.instead
        if is_skipped and leaving and leaving.kind == "break":
            instead = instead or next(iter(ahead.beyond.reaches), None)
        plain = choice._replace(then=(), orelse=())
        return Parting(
            kind,
            choice.site,
            variation,
            found.reaches,
            floor,
            plain,
            ahead.loop,
            leaving if is_skipped else None,
            found.in_first,
            instead,
            detail,
        )

    def _loop(self, loop: Loop, ahead: Ahead) -> list[Parting]:
        body, plain = self.stretch(loop.body), loop._replace(body=())
        passes = s.only(s.repeated(body), lambda each: "once" not in each.tags)
        beyond = s.then(
            ahead.rest._replace(exits=(), falls_through=True), s.then(ahead.passes, ahead.beyond)
        )
        found = self._sequence(loop.body, Ahead(NOTHING, passes, beyond, plain))
        if "endless" in loop.tags:
            found = [each for each in found if not self._spans_epochs(each, loop)]
        counted = s.only(passes, lambda each: each.operation.kind != UNSEEN)
        # A generator's own loops are judged where they are written.
        uneven = s.only(counted, lambda each: each.tags.isdisjoint(("joined", "pulled")))
        counted = s.only(counted, lambda each: each.operation.kind != "barrier")  # All are alike.
        kinds: tuple[tuple[Kind, Variation], ...] = (("length", loop.trips), ("order", loop.order))
        for kind, variation in kinds:
            reaches = list(at_risk(uneven if kind == "length" else counted, variation).reaches)
            if (
                not reaches
                or variation.level < GIVEN
                or (kind == "length" and self._stops_together(loop, ahead.rest))
            ):
                continue
            if variation.level == GIVEN and not _is_data(loop, reaches):
                continue
            best, floor = ranked(reaches, variation)
            own = Parting(kind, loop.site, variation, best, floor, loop=plain)
            if own.is_finding:
                found = [
                    each._replace(reached_by_all=False) if each.via and kind == "length" else each
                    for each in found
                    if not _follows_from(each, own)
                ]
            return [own, *found]
        return found

    def _stops_together(self, loop: Loop, after: Stretch) -> bool:
        """Whether the ranks tell each other that one has run out, or stop at a shared count."""
        body = self.stretch(loop.body)
        if any("vote" in each.tags for each in body.reaches):
            return True
        answers = any(each.operation.kind == "all_reduce" for each in after.reaches[:1])
        for choice in _exit_tests(loop.body):
            traits = choice.variation.traits
            if _is_within_every_share(choice.variation):
                return True
            if (
                not choice.variation.varies
                and traits & FITTED
                and traits & SYNCED
                and (traits & PASS or answers)
            ):
                return True
        return False

    def _spans_epochs(self, parting: Parting, outer: Loop) -> bool:
        """An uneven loop that is simply started again ends by the count of steps, on all ranks."""
        if parting.kind != "length" or parting.loop is None or parting.loop.role != "for":
            return False
        body = tuple(
            each
            for effect in outer.body
            for each in (
                effect.body
                if isinstance(effect, Invoke) and effect.site == parting.via
                else [effect]
            )
        )
        sites = {each.site for each in self._collectives(body)}
        for effect in body:
            if isinstance(effect, Loop) and effect.site == parting.site:
                inner = {each.site for each in self._collectives(effect.body)}
                is_bounded = any(True for _ in _exit_tests(outer.body))
                return sites <= inner and (
                    not is_bounded or any(True for _ in _exit_tests(effect.body))
                )
        return False


def _in_caller(parting: Parting, ahead: Ahead) -> Parting:
    """A handler that nothing follows in its own function matters once a caller runs it again."""
    if parting.detail == _LAST and ahead.loop is not None:
        return parting._replace(floor=Certainty.ASSUMED, detail="")
    return parting


def _is_within_every_share(test: Variation) -> bool:
    """Whether a test holds the number of the pass against a count that every rank reaches."""
    return not test.varies and test.traits & (LEAST | PASS) == LEAST | PASS


def _exit_tests(effects: Effects) -> Iterator[Choice]:
    """The tests in a loop's body that can end it."""
    for effect in effects:
        if isinstance(effect, Choice):
            arms = effect.then + effect.orelse
            if any(isinstance(each, Exit) and each.kind in ("break", "return") for each in arms):
                yield effect
            yield from _exit_tests(arms)
        elif isinstance(effect, Finally):
            yield from _exit_tests(effect.body)


def _is_data(loop: Loop, reaches: list[Reach]) -> bool:
    """Something unknown that is looped over is configuration, unless it is batches or a table."""
    is_fed = any(each.operation.kind in (FORWARD, BACKWARD) for each in reaches)
    return "layers" not in loop.tags and (is_fed or "passed-in" in loop.tags)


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


def _leaves_one_rank(parting: Parting) -> bool:
    """After this exit only one rank is left, so that nothing later is a parting of its own."""
    ranks = parting.choice.ranks if parting.choice else None
    if parting.kind != "exit" or ranks is None or not parting.is_finding:
        return False
    return (ranks if parting.issued_if else EVERYONE & ~ranks).bit_count() == 1


def _follows_from(inner: Parting, loop: Parting) -> bool:
    """A test in a loop that differs only because the items do in number or order."""
    ours, theirs = inner.variation, loop.variation
    is_positional = loop.kind == "order" or ours.traits & (COUNT | PASS | EXHAUSTED)
    return inner.kind != "length" and ours.witness[:1] == theirs.witness[:1] and bool(is_positional)


def _only_guards(test: Parting, loop: Parting) -> bool:
    """`if items:` round an uneven loop over them adds nothing to that loop."""
    inside = {each.operation.site for each in loop.reaches}
    is_covered = all(each.operation.site in inside for each in test.reaches)
    return loop.kind == "length" and loop.is_finding and is_covered and _follows_from(test, loop)


def _is_within(inner: Parting, outer: Parting) -> bool:
    return any(x.operation.site == y.operation.site for x in inner.reaches for y in outer.reaches)


def _fewest(partings: list[Parting]) -> list[Parting]:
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


def _is_another_model(reach: Reach, variation: Variation) -> bool:
    """That an unknown model is the wrapped one is a fair guess only in a loop that feeds it."""
    if "guessed" not in reach.tags or variation.traits & (EXHAUSTED | TOKEN):
        return False
    return variation.cause == "rank" or reach.operation.kind == FORWARD
