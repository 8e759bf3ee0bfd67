"""Effects: the collectives that code issues, as a tree of sequence, choice and loop.

A sequence is a tuple. Trees hold no values, so they can be judged after all interpretation.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from collint.domain.graph import Cut
from collint.domain.groups import Group
from collint.domain.guards import ALWAYS, NO_CONDITION, Condition, Guard
from collint.domain.samples import EVERYONE, Table
from collint.domain.sharding import Sharding
from collint.domain.variation import GRADIENT, UNIFORM, UNKNOWN, Variation
from collint.domain.witness import Site
from collint.frontend.records import RecursiveTuple

FORWARD, BACKWARD, SWITCH, UNSEEN = "forward", "backward", "switch", "unseen"
"""Kinds of operation beside those that specs name. An `UNSEEN` one is a call that was not
followed, which may stand in for any other."""

ExitKind = Literal["continue", "break", "return", "exit", "raise"]
"""`exit` ends one process without an error, and `raise` ends the job."""
Holders = tuple[tuple[Site, str], ...]
"""For the place that wraps a model, the source of a variable or field that holds the model."""


class Mismatch(NamedTuple):
    """Something that all ranks must pass alike, and do not."""

    what: str
    variation: Variation


class Payload(NamedTuple):
    """What is reduced or backpropagated, where the analysis lost track of it on the way."""

    names: frozenset[str]
    content: Variation


class Operation(NamedTuple):
    kind: str
    """Two operations can pair up only if this is the same."""
    group: Group
    site: Site
    name: str
    assumption: str = ""
    guard: Guard = ALWAYS
    sharding: Sharding | None = None
    """What makes a call of a model communicate."""
    tags: frozenset[str] = frozenset()
    """Any of: `weak` (it may well not communicate), `once` (only in one pass of a loop), `no-grad`,
    `generate`, `decoder`, `joined` (it copes with uneven loops), `vote` (it tells who has data),
    `announcement` (its input is a constant), `measurement` (its input comes from local data),
    `countdown` (it tells who is at its last item), `foreign` (torch.distributed has no part in it),
    `starts` (it sets up the job's group), `first` (it does so for the first time),
    `partly-used` (some of its results are thrown away), `logged` (it is put off until the end of
    the epoch), `flushes` (it makes those that were put off),
    `sooner-or-later` (any one of many batches is enough for a rank to take part)."""
    mismatch: Mismatch | None = None
    cuts: tuple[Cut, ...] = ()
    payload: Payload | None = None
    part: str = ""
    """For a forward pass of a sharded layer, the field of the model that holds it."""

    @property
    def wrapper(self) -> Site | None:
        """For a pass of a model that is seen to be inside a wrapper, where that was made."""
        wrapping, is_pass = self.sharding, self.kind in (FORWARD, BACKWARD)
        is_seen = wrapping is not None and wrapping.api and "guessed" not in self.tags
        return wrapping.witness[-1].site if wrapping and is_seen and is_pass else None


class Exit(NamedTuple):
    kind: ExitKind
    site: Site
    guard: Guard = ALWAYS
    is_gated: bool = False
    """It lies behind a test that is not shown to let any run through."""


class Choice(RecursiveTuple):
    site: Site
    then: Effects
    orelse: Effects
    variation: Variation = UNIFORM
    ranks: int | None = None
    """The ranks of the sample job that take `then`."""
    condition: Condition = NO_CONDITION
    role: Literal["test", "handler", "dispatch", "cache"] = "test"
    """For a handler, `then` is the handler and `orelse` is what the error skips. A `cache` test
    makes something on first use."""
    names: frozenset[str] = frozenset()
    holders: Holders = ()
    write: Site | None = None
    """For a test of whether a file exists, where the function goes on to make or remove it."""
    usual: bool | None = None
    """For a guard clause, the side that goes on."""

    @property
    def is_open(self) -> bool:
        """Whether the ranks may take different sides."""
        return self.variation.level >= UNKNOWN or bool(self.variation.traits & GRADIENT)

    def ranks_on(self, side: bool) -> int | None:
        """The ranks of the sample job for which the test has this outcome."""
        return self.ranks if side or self.ranks is None else EVERYONE & ~self.ranks

    def has_one_rank_on(self, side: bool) -> bool:
        return (self.ranks_on(side) or 0).bit_count() == 1


class Loop(RecursiveTuple):
    site: Site
    body: Effects
    trips: Variation = UNIFORM
    order: Variation = UNIFORM
    role: Literal["for", "while", "map", "generate", "framework"] = "for"
    header: Site | None = None
    tags: frozenset[str] = frozenset()
    """Any of: `endless`, `async`, `loader`, `data` (its items are local data),
    `batches` (it reads something unknown that is named like a loader),
    `counted` (a `while` that counts its own passes), `empty` (nothing is seen to give it items),
    `whole-rounds` (its length may be a multiple of the number of ranks), `yields`,
    and whatever a library adds."""
    names: frozenset[str] = frozenset()
    holders: Holders = ()
    retries: frozenset[Site] = frozenset()
    """The `continue`s that leave a rank where it was: nothing is counted or sent before them."""
    passes: Table | None = None
    """The passes of each rank of the sample job, where arithmetic on the rank gives them."""


@dataclass(frozen=True, slots=True)
class Invoke:
    """A call that communicates. A `return` in `body` ends here.

    Calls share their bodies, so comparing those would take time exponential in the depth.
    """

    site: Site
    name: str
    body: Effects = field(compare=False)
    role: Literal["call", "manager", "pull", "guess", "part"] = "call"
    """A `guess` has the body of another call, or of one of many possible callees. Of a `part`, the
    caller throws some of the results away."""
    assumption: str = ""
    is_seen: bool = True
    """False if all its operations are `UNSEEN` ones."""


class Finally(RecursiveTuple):
    """`final` runs however `body` ends."""

    body: Effects
    final: Effects


class Suspend(NamedTuple):
    """The `yield` of a generator."""

    site: Site


Effect: TypeAlias = Operation | Exit | Choice | Loop | Invoke | Finally | Suspend
Effects: TypeAlias = tuple[Effect, ...]


def communicates(effects: Effects) -> bool:
    for effect in effects:
        if isinstance(effect, Operation | Invoke):
            return True
        if isinstance(effect, Choice):
            if communicates(effect.then) or communicates(effect.orelse):
                return True
        elif isinstance(effect, Loop | Finally) and communicates(_inside(effect)):
            return True
    return False


def is_seen_to_communicate(effects: Effects) -> bool:
    return any(
        (isinstance(each, Operation) and each.kind != UNSEEN)
        or (isinstance(each, Invoke) and each.is_seen)
        or (isinstance(each, Choice) and is_seen_to_communicate(each.then + each.orelse))
        or (isinstance(each, Loop | Finally) and is_seen_to_communicate(_inside(each)))
        for each in effects
    )


def broadcasts(effects: Effects) -> bool:
    return any(each.kind == "broadcast" and not each.sharding for each in _close_by(effects))


def announces(effects: Effects) -> bool:
    """Whether a constant is put to a vote. All that this can tell is that a rank has come here."""
    return any("announcement" in each.tags for each in _close_by(effects))


def reductions(effects: Effects) -> Iterator[Operation]:
    """The all-reduces of some code and of its near helpers, in loops too."""
    found = _close_by(effects, in_loops=True)
    return (each for each in found if each.kind == "all_reduce")


def _close_by(effects: Effects, depth: int = 0, *, in_loops: bool = False) -> Iterator[Operation]:
    """The operations of some code and of its near helpers."""
    for each in effects:
        if isinstance(each, Operation):
            yield each
        elif isinstance(each, Invoke) and depth < 3:
            yield from _close_by(each.body, depth + 1, in_loops=in_loops)
        elif isinstance(each, Choice):
            yield from _close_by(each.then + each.orelse, depth, in_loops=in_loops)
        elif isinstance(each, Loop) and in_loops:
            yield from _close_by(each.body, depth, in_loops=in_loops)


def ends_the_job(effects: Effects) -> bool:
    """Whether every path comes to an error or ends the process."""
    return any(
        (isinstance(each, Exit) and each.kind in ("raise", "exit"))
        or (isinstance(each, Choice) and ends_the_job(each.then) and ends_the_job(each.orelse))
        for each in effects
    )


def exit_tests(effects: Effects) -> Iterator[Choice]:
    """The tests in a loop's body that can end it."""
    for effect in effects:
        if isinstance(effect, Choice):
            arms = effect.then + effect.orelse
            if any(isinstance(each, Exit) and each.kind in ("break", "return") for each in arms):
                yield effect
            yield from exit_tests(arms)
        elif isinstance(effect, Finally):
            yield from exit_tests(effect.body)


def _inside(effect: Loop | Finally) -> Effects:
    return effect.body if isinstance(effect, Loop) else effect.body + effect.final


def suspends(effects: Effects) -> bool:
    return any(
        isinstance(effect, Suspend)
        or (isinstance(effect, Choice) and suspends(effect.then + effect.orelse))
        or (isinstance(effect, Loop | Finally) and suspends(_inside(effect)))
        for effect in effects
    )


def around_yield(effects: Effects) -> tuple[Effects, Effects]:
    """What a generator does before its `yield`, and what it does afterwards."""
    for index, effect in enumerate(effects):
        if not suspends((effect,)):
            continue
        before, rest = effects[:index], effects[index + 1 :]
        if isinstance(effect, Choice):
            (a, after_a), (b, after_b) = (
                around_yield(arm + rest) for arm in (effect.then, effect.orelse)
            )
            first = effect._replace(then=a, orelse=b)
            return (*before, first), (effect._replace(then=after_a, orelse=after_b),)
        if isinstance(effect, Loop | Finally):
            inner, after = around_yield(_inside(effect))
            return before + inner, after + rest
        return before, rest
    return effects, ()
