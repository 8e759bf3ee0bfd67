"""The join of two values."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from collint.domain import constants, extent, graph, sharding, variation
from collint.domain import values as v
from collint.domain.budgets import MAX_ITEMS, MAX_NESTING, MAX_REFERENCES
from collint.domain.guards import NO_CONDITION
from collint.domain.patterns import joined_notes
from collint.domain.samples import Sample
from collint.domain.values import Value
from collint.domain.variation import Variation
from collint.frontend.nodes import Constant

_LOST = Variation(variation.UNKNOWN)
"""The content of what has passed a cap."""


class Join:
    """The least upper bound. Subclasses add what the test that chose between the two tells."""

    def values(self, a: Value, b: Value, depth: int = 0) -> Value:
        if a is b or a == b:
            return a
        if a.base is not b.base and a[:-1] == b[:-1]:  # They differ in nothing else.
            return a if a.base else b
        if a.is_none or b.is_none:
            other = self.alone(b, False) if a.is_none else self.alone(a, True)
            literals = constants.join(other.literals, constants.ONLY_NONE)
            choice = variation.join(a.choice, b.choice)
            notes = a.notes | b.notes
            return self.finish(a, b, other._replace(literals=literals, choice=choice, notes=notes))
        refs = a.refs if a.refs == b.refs else tuple(dict.fromkeys(a.refs + b.refs))
        literals = constants.join(a.literals, b.literals)
        content = self.variations(a.content, b.content)
        if len(refs) > MAX_REFERENCES:
            refs, literals, content = (), constants.ANYTHING, variation.join(content, _LOST)
        items, entries, elem, key = None, None, None, None
        has_parts = a.elem or b.elem or a.entries or b.entries
        if (has_parts or a.kind >= v.SLICE or b.kind >= v.SLICE) and depth < MAX_NESTING:
            items, entries, elem, key = self._parts(a, b, depth + 1)
        elif depth >= MAX_NESTING and any(v.contents(x).varies for x in (*a.parts(), *b.parts())):
            content = variation.join(content, _LOST)
        joined = Value(
            content,
            _kind(a, b),
            literals,
            refs,
            a.sample if a.sample == b.sample else _sample(a, b),
            self.variations(a.choice, b.choice),
            self.extents(a.extent, b.extent),
            items,
            entries,
            elem,
            key,
            self.shardings(a.sharding, b.sharding),
            graph.join(a.graph, b.graph),
            a.condition if a.condition == b.condition else NO_CONDITION,
            a.dtype if a.dtype == b.dtype else "",
            a.notes if a.notes == b.notes else joined_notes(a.notes, b.notes),
            a.pull or b.pull,
            (a.base or b.base) if content.varies else None,
        )
        if joined.kind != v.TEXT and v.TEXT in (a.kind, b.kind):
            joined = joined.noted("text")
        if a.kind != b.kind and _is_mixed(a, b):
            joined = joined._replace(kind=v.ANY).noted("mixed")
        if items is None and elem is not None and (_has_unlike_fields(a) or _has_unlike_fields(b)):
            joined = joined.noted("flattened")
        return self.finish(a, b, joined)

    def _parts(
        self, a: Value, b: Value, depth: int
    ) -> tuple[tuple[Value, ...] | None, v.Entries | None, Value | None, Value | None]:
        if a.may_be_unseen != b.may_be_unseen:
            a, b = (a, _opened(b)) if a.may_be_unseen else (_opened(a), b)
        if a.items is not None and b.items is not None:
            items = self.items(a.items, b.items, depth)
            if items is not None:
                return items, None, None, None
        entries = None
        if a.entries is not None or b.entries is not None:
            ours, theirs = dict(a.entries or ()), dict(b.entries or ())
            entries = tuple(
                (name, self.entry(name, ours.get(name), theirs.get(name), depth))
                for name in {**ours, **theirs}
            )[:MAX_ITEMS]
        x, y = (join_all([*(each.items or ()), *filter(None, [each.elem])]) for each in (a, b))
        return None, entries, self._optional(x, y, depth), self._optional(a.key, b.key, depth)

    def _optional(self, a: Value | None, b: Value | None, depth: int) -> Value | None:
        return a or b if a is None or b is None else PLAIN_JOIN.values(a, b, depth)

    def entry(self, name: Constant, a: Value | None, b: Value | None, depth: int) -> Value:
        if a is not None and b is not None:
            return self.values(a, b, depth)
        return self.absent(a or b or v.PLAIN, a is not None)

    def items(
        self, a: tuple[Value, ...], b: tuple[Value, ...], depth: int
    ) -> tuple[Value, ...] | None:
        if len(a) != len(b):
            return None
        return tuple(self.values(x, y, depth) for x, y in zip(a, b, strict=True))

    def absent(self, value: Value, side: bool) -> Value:
        """An item that only one side has."""
        return self.alone(value, side).noted("absent")

    def alone(self, value: Value, side: bool) -> Value:
        return value

    def variations(self, a: Variation, b: Variation) -> Variation:
        return variation.join(a, b)

    def extents(self, a: extent.Extent, b: extent.Extent) -> extent.Extent:
        return extent.join(a, b)

    def shardings(self, a: sharding.Shardings, b: sharding.Shardings) -> sharding.Shardings:
        return sharding.join(a, b)

    def finish(self, a: Value, b: Value, joined: Value) -> Value:
        return joined


def _opened(value: Value) -> Value:
    """A container whose parts may just as well be something else."""
    return value._replace(
        items=value.items and tuple(join(each, v.PLAIN) for each in value.items),
        entries=value.entries and tuple((name, join(x, v.PLAIN)) for name, x in value.entries),
        elem=value.elem and join(value.elem, v.PLAIN),
    )


def _sample(a: Value, b: Value) -> Sample | None:
    """In `rank if distributed else 0`, the ranks differ only as the one side says.

    So does `world_size if distributed else 1` count them.
    """
    for size, single in ((a, b), (b, a)):
        if "size" in size.notes and single.constant == 1:
            return size.sample
    local, other = (a, b) if a.content.varies else (b, a)
    table = local.sample
    if local.content.cause != "rank" or other.content.varies or not isinstance(table, tuple):
        return None
    return table if "rank" in local.notes or {*table} <= {0, 1} else None


def _kind(a: Value, b: Value) -> int:
    """Scalars are below `ANY`, which is below both tensors and containers."""
    if a.kind == b.kind:
        return a.kind
    low, high = sorted((a.kind, b.kind))
    if high >= v.TUPLE:
        return high
    return v.TENSOR if low in v.TENSORS or high in v.TENSORS else v.ANY


def _is_mixed(a: Value, b: Value) -> bool:
    """Above those stands what is a list on one side and a table or a tensor on the other."""
    if "mixed" in a.notes or "mixed" in b.notes:
        return True
    if v.DICT in (a.kind, b.kind) and min(a.kind, b.kind) >= v.TUPLE:
        return True
    return max(a.kind, b.kind) >= v.TUPLE and min(a.kind, b.kind) in v.TENSORS


def _has_unlike_fields(value: Value) -> bool:
    """Whether only some of a tuple's items differ by rank, so that their positions matter."""
    fields = value.items or () if value.kind == v.TUPLE else ()
    return len({v.contents(each).varies for each in fields}) > 1


PLAIN_JOIN = Join()
join = PLAIN_JOIN.values


def join_all(values: Iterable[Value]) -> Value | None:
    listed = list(values)
    return reduce(join, listed) if listed else None
