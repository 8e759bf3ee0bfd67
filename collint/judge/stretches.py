"""What a stretch of code communicates: which collectives, how many, and how it can end."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import inf
from typing import NamedTuple

from collint.domain.budgets import MAX_REACHES
from collint.domain.effects import FORWARD, UNSEEN, Exit, Invoke, Operation
from collint.domain.guards import WORKED_OUT, Guard, is_consistent
from collint.domain.witness import Site
from collint.frontend.records import quickly_replaced

Key = tuple[str, frozenset[str]]
"""The kind of an operation and the axes of its group. Only operations with one key can pair up."""


class Hop(NamedTuple):
    site: Site
    name: str


@quickly_replaced
class Reach(NamedTuple):
    """A collective, and the calls that lead to it."""

    operation: Operation
    trail: tuple[Hop, ...] = ()
    guard: Guard = frozenset()
    assumption: str = ""
    always: bool = True
    """No test on the way can skip it."""
    tags: frozenset[str] = frozenset()

    @property
    def key(self) -> Key:
        return (self.operation.kind, self.operation.group.axes)

    @property
    def site(self) -> Site:
        """Where the outermost function starts on the way to it."""
        return self.trail[0].site if self.trail else self.operation.site

    @property
    def depends_on_state(self) -> bool:
        """Whether a test on the way is of something that the program works out, and no option."""
        return "gated" in self.tags or any(e.subject.startswith(WORKED_OUT) for e in self.guard)

    @property
    def doubt(self) -> tuple[object, ...]:
        """Sorts the best evidence first."""
        is_unseen = self.operation.kind == UNSEEN
        return (
            is_unseen,
            "weak" in self.tags,
            bool(self.assumption),
            "once" in self.tags,
            "gated" in self.tags,
            len(self.guard),
            len(self.trail),
        )


@quickly_replaced
class Stretch(NamedTuple):
    reaches: tuple[Reach, ...] = ()
    counts: dict[Key, tuple[float, float]] = {}  # noqa: RUF012 (never changed)
    """The least and the most of each kind. It holds even what `reaches` has no room for."""
    order: tuple[Key, ...] | None = ()
    """All its operations in order, if they are the same on every path."""
    exits: tuple[Exit, ...] = ()
    """One of each kind, other than errors."""
    falls_through: bool = True

    @property
    def fails(self) -> bool:
        """Every path ends the job."""
        return not self.falls_through and not self.exits

    @property
    def is_capped(self) -> bool:
        """Whether `reaches` may lack some, and so have the surest first instead of the earliest."""
        return len(self.reaches) >= MAX_REACHES

    def has_tag(self, tag: str) -> bool:
        return any(tag in each.tags for each in self.reaches)


NOTHING = Stretch()
_TAGS = {"pull": "pulled", "guess": "weak", "part": "partly-used"}


def of_operation(operation: Operation) -> Stretch:
    reach = Reach(operation, (), operation.guard, operation.assumption, True, operation.tags)
    own = operation.sharding.premises if operation.sharding else frozenset()
    least = 0 if operation.guard - own or "weak" in operation.tags else 1
    return Stretch((reach,), {reach.key: (least, 1)}, (reach.key,) if least else None)


def of_exit(leaving: Exit) -> Stretch:
    return Stretch(exits=() if leaving.kind == "raise" else (leaving,), falls_through=False)


def _best(reaches: Iterable[Reach]) -> tuple[Reach, ...]:
    distinct: dict[object, Reach] = {}
    for each in reaches:
        operation = each.operation
        known = (operation.group.role, operation.part, operation.wrapper)
        place = operation.site if operation.kind == UNSEEN else known
        distinct.setdefault((each.key, each.guard, each.assumption, each.tags, place), each)
    kept = tuple(distinct.values())
    return (
        kept
        if len(kept) <= MAX_REACHES
        else tuple(sorted(kept, key=lambda r: r.doubt)[:MAX_REACHES])
    )


def _exits(a: Stretch, b: Stretch) -> tuple[Exit, ...]:
    found = {each.kind: each for each in a.exits}
    for each in b.exits:
        known = found.get(each.kind, each)
        is_gated = known.is_gated and each.is_gated
        found[each.kind] = known._replace(guard=known.guard & each.guard, is_gated=is_gated)
    return tuple(found.values())


def then(a: Stretch, b: Stretch) -> Stretch:
    if b is NOTHING or not a.falls_through:
        return a
    if a is NOTHING:
        return b
    b = maybe(b) if a.exits else b
    counts = dict(a.counts)
    for key, (least, most) in b.counts.items():
        known = counts.get(key, (0, 0))
        counts[key] = (known[0] + least, known[1] + most)
    is_ordered = (
        a.order is not None and b.order is not None and len(a.order + b.order) <= MAX_REACHES
    )
    order = (a.order or ()) + (b.order or ()) if is_ordered else None
    return Stretch(_best(a.reaches + b.reaches), counts, order, _exits(a, b), b.falls_through)


def in_both(a: Stretch, b: Stretch) -> tuple[Reach, ...]:
    """What two arms always issue, and so needs none of the options that choose between them."""
    theirs = {(e.key, e.guard, e.assumption, e.tags) for e in b.reaches if e.always}
    return tuple(
        e for e in a.reaches if e.always and (e.key, e.guard, e.assumption, e.tags) in theirs
    )


def either(a: Stretch, b: Stretch, both: tuple[Reach, ...] = ()) -> Stretch:
    if a.fails or b.fails:
        return b if a.fails else a
    counts = {}
    for key in {**a.counts, **b.counts}:
        ours, theirs = a.counts.get(key, (0, 0)), b.counts.get(key, (0, 0))
        counts[key] = (min(ours[0], theirs[0]), max(ours[1], theirs[1]))
    shared = parts_of(a) & parts_of(b) | {""}
    both = tuple(each for each in both if each.key in a.counts and each.key in b.counts)
    reaches = (
        each
        if counts[each.key][0] and each.operation.part in shared
        else each._replace(always=False)
        for each in a.reaches + b.reaches + both
    )
    order = a.order if a.order == b.order else None
    return Stretch(_best(reaches), counts, order, _exits(a, b), a.falls_through or b.falls_through)


def parts_of(stretch: Stretch) -> set[str]:
    return {each.operation.part for each in stretch.reaches if each.operation.kind == FORWARD}


def maybe(stretch: Stretch) -> Stretch:
    if not stretch.counts:
        return stretch
    counts = {key: (0.0, most) for key, (_, most) in stretch.counts.items()}
    reaches = tuple(each._replace(always=False) for each in stretch.reaches)
    return stretch._replace(reaches=reaches, counts=counts, order=None)


def repeated(body: Stretch) -> Stretch:
    """Any number of passes."""
    counts = dict.fromkeys(body.counts, (0.0, inf))
    exits = tuple(each for each in body.exits if each.kind in ("return", "exit"))
    return Stretch(maybe(body).reaches, counts, None if counts else (), exits)


def called(body: Stretch, call: Invoke) -> Stretch:
    hop = Hop(call.site, call.name)
    if (tag := _TAGS.get(call.role)) is not None:
        body = under(body, frozenset(), frozenset({tag}))
    if call.role in ("guess", "part"):
        return body  # These mark a call, and are none themselves.
    reaches = (
        each._replace(trail=(hop, *each.trail), assumption=each.assumption or call.assumption)
        for each in map(_as_seen_by_a_caller, body.reaches)
    )
    return Stretch(tuple(reaches), body.counts, body.order)


def _as_seen_by_a_caller(reach: Reach) -> Reach:
    """Marks a barrier on which its own file decides, unlike one that only a caller's test skips."""
    is_at_home = reach.operation.kind == "barrier" and reach.site.path == reach.operation.site.path
    is_decided = is_at_home and reach.depends_on_state
    return reach._replace(tags=reach.tags | {"self-gated"}) if is_decided else reach


def under(stretch: Stretch, guard: Guard, tags: frozenset[str] = frozenset()) -> Stretch:
    """What is left of it in a run with these options."""
    is_gated = "gated" in tags
    if stretch.exits and (guard or is_gated):
        exits = (
            each._replace(guard=each.guard | guard, is_gated=each.is_gated or is_gated)
            for each in stretch.exits
        )
        stretch = stretch._replace(exits=tuple(exits))
    if not stretch.reaches or not (guard or tags):
        return stretch
    marked = (
        each._replace(guard=each.guard | guard, tags=each.tags | tags) for each in stretch.reaches
    )
    return only(stretch._replace(reaches=tuple(marked)), lambda each: is_consistent(each.guard))


def only(stretch: Stretch, is_kept: Callable[[Reach], bool]) -> Stretch:
    kept = tuple(filter(is_kept, stretch.reaches))
    if len(kept) == len(stretch.reaches):
        return stretch
    keys = {each.key for each in kept}
    thinned = {each.key for each in stretch.reaches if each not in kept}
    counts = {
        k: (0 if k in thinned else low, high)
        for k, (low, high) in stretch.counts.items()
        if k in keys
    }
    return stretch._replace(reaches=kept, counts=counts, order=None if kept else ())
