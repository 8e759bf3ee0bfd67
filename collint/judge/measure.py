"""Works out what each part of an effect tree communicates."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from collint.domain.effects import (
    Choice,
    Effect,
    Effects,
    Exit,
    Finally,
    Invoke,
    Loop,
    Operation,
    exit_tests,
    suspends,
)
from collint.domain.guards import ALWAYS, Guard
from collint.domain.variation import (
    FITTED,
    GREATEST,
    LEAST,
    PASS,
    SYNCED,
    UNKNOWN,
    Variation,
)
from collint.judge import stretches as s
from collint.judge.stretches import NOTHING, Reach, Stretch

_ONCE, _WEAK, _GATED = frozenset({"once"}), frozenset({"weak"}), frozenset({"gated"})
_DRAINING = frozenset({"draining"})


class Ahead(NamedTuple):
    """What follows a place in its function."""

    rest: Stretch = NOTHING
    """Up to the end of this pass of the loop, or of the function."""
    passes: Stretch = NOTHING
    beyond: Stretch = NOTHING
    """After the loop."""
    loop: Loop | None = None


class Measure:
    def __init__(self) -> None:
        self._stretches: dict[int, tuple[Effects, Stretch]] = {}

    def stretch(self, effects: Effects) -> Stretch:
        if not effects:
            return NOTHING
        if id(effects) not in self._stretches:
            found, guard, tags = NOTHING, ALWAYS, frozenset[str]()
            for effect in effects:
                stretch = self.of_effect(effect)
                found = s.then(found, s.under(stretch, guard, tags))
                guard |= self.passed(effect)
                if isinstance(effect, Choice) and effect.role == "cache" and stretch.exits:
                    tags = _WEAK  # The rest runs on first use only.
                elif isinstance(effect, Choice) and {e.kind for e in stretch.exits} == {"continue"}:
                    tags |= _held_to_a_count(effect.variation)
            self._stretches[id(effects)] = (effects, found)
        return self._stretches[id(effects)][1]

    def passed(self, effect: Effect) -> Guard:
        """What holds after a test of the options, one of whose arms always leaves."""
        if not isinstance(effect, Choice) or effect.variation.varies or effect.role != "test":
            return ALWAYS
        if not self.stretch(effect.then).falls_through:
            return effect.condition.if_false
        return ALWAYS if self.stretch(effect.orelse).falls_through else effect.condition.if_true

    def survived(self, effects: Effects) -> Guard:
        """What holds in each run in which some effects do not end the job."""
        guard = ALWAYS
        for effect in effects:
            if isinstance(effect, Choice):
                sides = zip((effect.then, effect.orelse), effect.condition[:2], strict=True)
                ways = [g | self.survived(arm) for arm, g in sides if not self.stretch(arm).fails]
                guard |= ways[0].intersection(*ways) if ways else ALWAYS
            if self.of_effect(effect).exits:
                break
        return guard

    def of_effect(self, effect: Effect) -> Stretch:
        match effect:
            case Operation():
                return s.of_operation(effect)
            case Exit():
                return s.of_exit(effect)
            case Invoke():
                return s.called(self.stretch(effect.body), effect)
            case Choice():
                arms = map(self.stretch, (effect.then, effect.orelse))
                common = s.in_both(*arms) if effect.condition.if_true else ()
                return s.either(*self.arms(effect), common)
            case Loop():
                passes = s.repeated(body := self.stretch(effect.body))
                if passes.has_tag("vote") and not (passes.exits or suspends(effect.body)):
                    passes = without_votes(passes)  # They end this loop, and none round it.
                if effect.role == "while" and _ends_by_agreement(effect):
                    passes = s.under(passes, ALWAYS, _DRAINING)
                if "empty" in effect.tags:  # Only code out of sight can give it anything to do.
                    passes = s.under(passes, ALWAYS, _WEAK)
                if _runs_to_a_count(effect):
                    passes = s.under(passes, ALWAYS, frozenset({"to-a-count"}))
                is_server = effect.role == "while" and (not body.exits or _listens(effect, body))
                return s.under(passes, frozenset(), frozenset({"serving"})) if is_server else passes
            case Finally():
                body = self.stretch(effect.body)
                both = s.then(
                    body._replace(exits=(), falls_through=True), self.stretch(effect.final)
                )
                return both._replace(exits=body.exits, falls_through=body.falls_through)
        return NOTHING

    def arms(self, choice: Choice) -> tuple[Stretch, Stretch]:
        condition = choice.condition
        tags = _WEAK if choice.role == "cache" else _ONCE if condition.final else frozenset()
        then, orelse = self.stretch(choice.then), self.stretch(choice.orelse)
        held = _held_to_a_count(choice.variation)
        ours, theirs = (
            _GATED if is_unexplained(choice) and choice.usual != side else frozenset()
            for side in (True, False)
        )
        others = _ONCE if condition.final is False else theirs
        return (
            s.under(then, condition.if_true, tags | held | ours),
            s.under(orelse, condition.if_false, others if then.reaches else others | held),
        )

    def collectives(self, effects: Effects) -> Iterator[Reach]:
        for effect in effects:
            if isinstance(effect, Operation | Invoke):
                yield from self.of_effect(effect).reaches
            elif isinstance(effect, Choice):
                yield from self.collectives(effect.then + effect.orelse)
            elif isinstance(effect, Loop | Finally):
                yield from self.collectives(effect.body + getattr(effect, "final", ()))


def without_votes(stretch: Stretch) -> Stretch:
    """The same collectives, of which none tells who has data."""
    if not any(map(is_read, stretch.reaches)):
        return stretch
    plain = (r._replace(tags=r.tags - {"vote"}) if is_read(r) else r for r in stretch.reaches)
    return stretch._replace(reaches=tuple(plain))


def is_read(vote: Reach) -> bool:
    """Whether it is a vote with a result. A timed barrier raises an error instead."""
    return "vote" in vote.tags and vote.operation.kind != "monitored_barrier"


def is_within_every_share(test: Variation) -> bool:
    """Whether a test holds the number of the pass against a count that every rank reaches."""
    return not test.varies and test.traits & (LEAST | PASS) == LEAST | PASS


def may_be_within_every_share(test: Variation) -> bool:
    """The same, for a count that the ranks may have exchanged, and that may be their least."""
    if test.varies or test.traits & (SYNCED | GREATEST) != SYNCED:
        return False
    if test.level == UNKNOWN:
        return bool(test.traits & (LEAST | PASS))
    return bool(test.traits & FITTED and test.traits & PASS)


def _held_to_a_count(test: Variation) -> frozenset[str]:
    """The tags of what is only done in the passes that a test lets through.

    `capped` says that these may be as many on every rank, and `joined` that they are.
    """
    if is_within_every_share(test):
        return frozenset({"joined"})
    return frozenset({"capped"} if may_be_within_every_share(test) else ())


def _ends_by_agreement(loop: Loop) -> bool:
    """Whether a collective's result may end it, so that it can go on while others have work."""
    return "counted" not in loop.tags and any(
        each.variation.traits & SYNCED or is_unexplained(each) for each in exit_tests(loop.body)
    )


def _runs_to_a_count(loop: Loop) -> bool:
    """Whether it ends at a count that the ranks have exchanged, other than the least."""
    header = [each.variation for each in loop.body[:1] if isinstance(each, Choice)]
    limits = header if loop.role == "while" else [loop.trips]
    return any(each.traits & (SYNCED | LEAST) == SYNCED for each in limits)


def _listens(loop: Loop, body: Stretch) -> bool:
    """Whether each pass starts with a broadcast, which may tell it to end."""
    is_open = "counted" not in loop.tags
    return is_open and any(r.always and r.operation.kind == "broadcast" for r in body.reaches[:1])


def is_unexplained(choice: Choice) -> bool:
    """Whether nothing shows that a test can go either way, as one of an option or a pass can."""
    variation, condition = choice.variation, choice.condition
    is_option = condition.if_true or condition.if_false
    is_periodic = variation.traits & PASS or condition.final is not None
    return choice.role == "test" and not (variation.varies or is_option or is_periodic)
