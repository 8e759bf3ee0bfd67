"""Puts together what the sides of a test leave, where the ranks take different sides."""

from __future__ import annotations

from collint.domain import extent, graph, samples, variation
from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.guards import Condition
from collint.domain.leaves import doubted
from collint.domain.merging import FLAGS, Choose, Test, classes_of
from collint.domain.values import Value
from collint.domain.variation import (
    COUNT,
    FITTED,
    GAP,
    IMPLIED,
    MATCHED,
    OUTPUT,
    PASS,
    PROVEN,
    SYNCED,
    UNKNOWN,
    Variation,
)
from collint.domain.witness import Parted
from collint.frontend.nodes import Constant

_EVENED = "this may even out the ranks' shares"
_SENT = "one side of this test sends it to the other"


class Split(Choose):
    """Ranks take different sides, so what the sides disagree on differs between them."""

    def __init__(self, test: Test) -> None:
        super().__init__(test)
        self.implied = test.variation.through(
            test.site, "the ranks take different sides here", kind=Parted
        ).plus(IMPLIED)
        self.doubt = test.variation.doubted(test.site, "each side of this test sets it")
        is_by_pass = test.variation.traits & PASS and test.condition.unanimous is None
        is_repeated = test.ranks is None or is_by_pass
        is_membership = test.variation.cause == "rank" and is_repeated
        self.assigned = self.doubt if is_membership else self.implied
        """Code that sets up groups runs such a test for each, and every rank passes one of them."""
        self.before: Value | None = None
        """The value ahead of the test, where that is known."""

    def values(self, a: Value, b: Value, depth: int = 0) -> Value:
        if (kept := self._only_doubted(a, b)) is not None:
            return kept
        if self.test.variation.cause == "rank" and self._receives(a, b):
            return doubted(Shared(self.test).values(a, b, depth), self.test.site, _SENT)
        if self._fetches(a, b):
            return self._as_read(Shared(self.test).values(a, b, depth))
        joined = super().values(a, b, depth)
        if self._catches_up(a, b):
            return doubted(joined, self.test.site, "the other ranks may catch up with it here")
        if joined.extent.length.varies and self._evens_out(a, b):
            length = joined.extent.length.doubted(self.test.site, _EVENED)
            return joined._replace(extent=joined.extent._replace(length=length, sample=None))
        return joined

    def entry(self, name: Constant, a: Value | None, b: Value | None, depth: int) -> Value:
        table = self.before
        self.before = table and (table.entry(name) or table)
        joined = super().entry(name, a, b, depth)
        self.before = table
        return joined

    def _only_doubted(self, a: Value, b: Value) -> Value | None:
        """A local tensor that one side has merely shown to an unknown call, as to a logger."""
        kept, other = (a, b) if a is self.before else (b, a)
        is_lost = kept.content.varies and other.content.level == UNKNOWN
        is_shown = is_lost and kept is self.before and not other.content.traits & SYNCED
        return kept if is_shown and other._replace(content=kept.content) == kept else None

    def _catches_up(self, a: Value, b: Value) -> bool:
        """Whether all but one rank change a container that an earlier rank test has left uneven."""
        old = self.before
        if old is None or old.kind <= v.TUPLE or (a is old) == (b is old):
            return False
        changers = (self.test if b is old else self.test.negated()).ranks or 0
        length = old.extent.length
        is_by_a_guard = length.cause == "rank" and length.traits & (IMPLIED | PASS) == IMPLIED
        return is_by_a_guard and changers.bit_count() == samples.RANKS - 1

    def _evens_out(self, a: Value, b: Value) -> bool:
        """Whether a share is changed on just the ranks whose count is off, or may be."""
        if a.kind == v.DICT and self.before is not None:
            return any(_is_filled(each, self.before) for each in (a, b))
        traits, varied = self.test.variation.traits, [e.extent.length.varies for e in (a, b)]
        is_padded = traits & GAP and a.kind == b.kind == v.TENSOR
        if a is b or a.kind == v.DICT or not (all(varied) or is_padded):
            return False
        is_by_remainder = traits & FITTED and (
            self.test.variation.cause == "rank" or traits & COUNT
        )
        return bool(traits & GAP or (is_by_remainder and not traits & PASS))

    def _receives(self, a: Value, b: Value) -> bool:
        """One side takes what another rank has sent, and the sender keeps its own."""
        if self.before is None:
            return False
        ours, theirs = map(_is_received, (a, b))
        if v.contents(self.before).varies:
            return ours or theirs or any(_is_filled(each, self.before) for each in (a, b))
        # In a loop, what the sender keeps may have been agreed too, in the pass before.
        sides = ((self.test, ours, theirs, b), (self.test.negated(), theirs, ours, a))
        return variation.EVERY_AXIS in self.test.variation.axes and any(
            takes
            and (kept is self.before or not both)
            and (side.ranks or 0).bit_count() == samples.RANKS - 1
            for side, takes, both, kept in sides
        )

    def _fetches(self, a: Value, b: Value) -> bool:
        """The other ranks may have read what one has worked out and left for them."""
        if self.test.readers is None:
            return False
        read, own = (a, b) if self.test.readers else (b, a)
        is_new = read is not self.before and read.constant is OTHER
        return is_new and not own.is_none and not v.contents(read).varies

    def _as_read(self, joined: Value) -> Value:
        site, missing = self.test.site, "the other ranks may have read what one has written"
        return doubted(joined, site, missing)._replace(content=variation.unknown(site, missing))

    def variations(self, a: Variation, b: Variation) -> Variation:
        if self.test.variation.varies:
            return variation.join(a, b)
        return super().variations(a, b)

    def absent(self, value: Value, side: bool) -> Value:
        test, traced = self.test, value.graph
        if test.variation.varies and test.variation.cause == "data":
            traced = graph.where_present(traced, test.site, test.variation)
        choice = variation.join(value.choice, self.implied)
        return value._replace(choice=choice, graph=traced).noted("absent")

    def finish(self, a: Value, b: Value, joined: Value) -> Value:
        test = self.test
        if test.condition.final is not None and a.refs != b.refs:
            return joined.noted("by-pass")
        if self._fills_in(a, b):
            choice = joined.choice.doubted(test.site, "the ranks that had none may get one here")
            joined = joined._replace(choice=choice)
        if a.is_none or b.is_none:
            return self._nullable(a, b, joined)
        joined = self._padded(a, b, joined)
        if joined.entries and {a.kind, b.kind} == {v.ANY, v.DICT} and not (a.entries and b.entries):
            missing = "the table on the other side of this test may have the same keys"
            entries = (
                (name, item._replace(choice=item.choice.doubted(test.site, missing)))
                for name, item in joined.entries
            )
            joined = joined._replace(entries=tuple(entries))
        if joined.kind >= v.TUPLE:
            return self._flagged(a, b, joined)._replace(extent=self._length(a, b, joined))
        ours, theirs = classes_of(a), classes_of(b)
        if (ours and theirs and ours.isdisjoint(theirs)) or self._tells_by_object(a, b):
            return joined._replace(choice=variation.join(joined.choice, self.assigned))
        if not joined.literals:
            return joined
        if joined.kind == v.TEXT and (a.constant == "") != (b.constant == ""):
            joined = joined._replace(choice=variation.join(joined.choice, self.assigned))
        is_set = OTHER not in (a.literals[:1] or (OTHER,)) or OTHER not in b.literals
        is_set |= _are_unlike_flags(a, b)
        is_counted = self._is_counted(a, b)
        is_kept = any(each is self.before and each.kind != v.ANY for each in (a, b))
        if a.kind != b.kind and a.content == b.content and a.content.traits & SYNCED:
            is_kept = False  # One side has only converted it, as `item()` does.
        is_flag = all(isinstance(each.constant, bool) for each in (a, b))
        differs = (
            self.implied
            if is_flag or is_counted
            else self.assigned
            if is_set or is_kept
            else self.doubt
        )
        ragged = [each.extent.length.varies or each.extent.inner.varies for each in (a, b)]
        if ragged[0] != ragged[1] and test.variation.cause == "rank":
            length, inner = (
                size.doubted(test.site, "the other ranks may know its size")
                for size in (joined.extent.length, joined.extent.inner)
            )
            joined = joined._replace(extent=joined.extent._replace(length=length, inner=inner))
        if _are_of_unlike_sizes(a, b):
            length = variation.join(joined.extent.length, self.implied)
            joined = joined._replace(extent=joined.extent._replace(length=length))
        sample = None
        if test.ranks is not None:
            table = samples.table_of(test.ranks)
            sample = samples.apply(lambda t, x, y: x if t else y, table, a.sample, b.sample)
        joined = joined._replace(content=variation.join(joined.content, differs), sample=sample)
        if joined.kind == v.ANY and any(each.constant is True for each in (a, b)):
            joined = joined.noted("raised")
        if test.ranks is not None and sample is None:
            joined = _short_circuited(test, a, b, _short_circuited(test.negated(), b, a, joined))
        if test.variation.varies and (dtypes := _unlike_dtypes(a, b)):
            note = f"it is {dtypes[0]} on one side of this test and {dtypes[1]} on the other"
            joined = joined._replace(dtype=test.variation.through(test.site, note))
        is_by_data = test.variation.varies and test.variation.cause == "data"
        if is_by_data and not self._counts_passes() and a.graph != b.graph:
            cut = graph.split(a.graph, b.graph, test.site, test.variation)
            if all(map(_shows_its_graph, (a, b))):
                joined = joined._replace(graph=cut)
        return joined

    def _tells_by_object(self, a: Value, b: Value) -> bool:
        """One side gives a sentinel, or each makes its own instance of one class."""
        if _is_a_marker(a) != _is_a_marker(b):
            return True
        made = [*a.objects, *b.objects]
        is_alike = len({obj.cls for obj in made}) == 1 and all(obj.is_built for obj in made)
        is_apart = not (a.literals or b.literals) and {*a.refs}.isdisjoint(b.refs)
        return is_alike and is_apart and self.test.variation.varies

    def _fills_in(self, a: Value, b: Value) -> bool:
        """Whether a rank test gives an object to ranks that an earlier one has left with None."""
        old, test = self.before, self.test if b is self.before else self.test.negated()
        if old is None or old.choice.cause != "rank" or test.variation.cause != "rank":
            return False
        new, holders = a if b is old else b, samples.true_ranks(old.sample)
        is_all = holders is None or test.ranks is None or holders | test.ranks == samples.EVERYONE
        return (a is old) != (b is old) and None in old.literals and not new.is_none and is_all

    def _counts_passes(self) -> bool:
        """A tensor that is merely held against the number of the pass says what the data is."""
        return self._picks_a_pass() and not self.test.variation.traits & MATCHED

    def _picks_a_pass(self) -> bool:
        """Whether the whole test is of where a loop stands, and not of a model's output."""
        is_positional = self.test.variation.traits & (PASS | OUTPUT) == PASS
        return is_positional and self.test.condition.unanimous is None

    def _flagged(self, a: Value, b: Value, joined: Value) -> Value:
        """One side sets a flag in a list of flags, at a place that is not known."""
        flags = joined.elem
        if joined.kind != v.LIST or flags is None or set(map(repr, flags.literals)) != FLAGS:
            return joined
        ours, theirs = ({x for each in side.parts() for x in each.literals} for side in (a, b))
        if ours == theirs or a.extent.additions != b.extent.additions:
            return joined
        is_of_rows = self.implied.traits & OUTPUT  # Other flags are often handed on to the rest.
        content = variation.join(flags.content, self.implied if is_of_rows else self.doubt)
        return joined._replace(elem=flags._replace(content=content))

    def _padded(self, a: Value, b: Value, joined: Value) -> Value:
        """A size is tested, and one side gives the same data another, as `if short: pad` does."""
        test, merged = self.test, joined.extent
        if joined.kind >= v.TUPLE or not (merged.length.varies or merged.inner.varies):
            return joined
        asked = {step.site for step in test.variation.witness}

        def size(ours: Variation, theirs: Variation, both: Variation) -> Variation:
            local, other = (ours, b) if ours.varies else (theirs, a)
            is_remade = ours.varies != theirs.varies and other.content.level >= UNKNOWN
            if is_remade and local.witness[-1].site in asked:
                return both.doubted(test.site, "the other side of this test may pad it to match")
            return both

        length = size(a.extent.length, b.extent.length, merged.length)
        inner = size(a.extent.inner, b.extent.inner, merged.inner)
        return joined._replace(extent=merged._replace(length=length, inner=inner))

    def _is_counted(self, a: Value, b: Value) -> bool:
        """One side adds more than the other, which does not work out a total of its own."""
        fewer, more = sorted((a, b), key=lambda each: each.extent.additions)
        if fewer.extent.additions == more.extent.additions:
            return False
        if self.before is None or fewer is self.before or fewer.constant is not OTHER:
            return True
        return fewer.extent.additions > self.before.extent.additions

    def _nullable(self, a: Value, b: Value, joined: Value) -> Value:
        ranks = self.test.ranks
        if ranks is not None and a.is_none:
            ranks ^= samples.EVERYONE
        joined = joined._replace(choice=variation.join(joined.choice, self.assigned))
        return joined._replace(sample=None if ranks is None else samples.table_of(ranks))

    def _length(self, a: Value, b: Value, joined: Value) -> extent.Extent:
        ours, theirs, merged = a.extent, b.extent, joined.extent
        if merged.is_endless or (a.kind == v.TUPLE and joined.items is not None):
            return merged
        is_known = ours.sample is not None and theirs.sample is not None
        if is_known:
            differs = ours.sample != theirs.sample or _keys(a) != _keys(b)
        else:
            differs = self._is_added_to(a, b) or 0 in (ours.sample, theirs.sample)
        if not differs:
            return self._with_new_keys(a, b, merged)
        if self.test.variation.traits & GAP:
            return merged._replace(length=self.test.variation)
        is_replaced = a.kind == v.DICT and not is_known and ours.has_items and theirs.has_items
        is_unsure = is_replaced or are_helpers_of_some_ranks(joined, self.implied)
        is_unsure &= "defaulting" not in joined.notes  # One factory makes all its values.
        return merged._replace(
            length=variation.join(merged.length, self.doubt if is_unsure else self.implied)
        )

    def _is_added_to(self, a: Value, b: Value) -> bool:
        """One side adds to a container, and the other adds less or starts it afresh."""
        old = self.before
        fewer, more = sorted((a, b), key=lambda each: each.extent.additions)
        if old is None or fewer.extent.additions == more.extent.additions:
            return False
        if fewer is old and not {*old.refs} <= {*more.refs}:
            return False  # It is another container, which may have an item for each of these.
        if fewer is old or more is old or fewer.extent.additions > old.extent.additions:
            return True
        return more.extent.additions > old.extent.additions and fewer.exact_items is not None

    def _with_new_keys(self, a: Value, b: Value, merged: extent.Extent) -> extent.Extent:
        """One side sets a key that is no literal, and so may be there already or come later.

        A test of each item of a loop, as of each class, decides for that item's key alone.
        """
        if not (a.kind == b.kind == v.DICT and a.key != b.key and self.test.variation.varies):
            return merged
        keys = self.implied if self._picks_a_pass() and None in (a.key, b.key) else self.doubt
        return merged._replace(length=variation.join(merged.length, keys))


def _shows_its_graph(value: Value) -> bool:
    """Something unknown may have been through a model. A batch as it comes has not."""
    content = value.content
    is_batch = content.cause == "data" and content.level == PROVEN and not content.traits & OUTPUT
    return bool(value.graph.modules) or value.kind != v.ANY or is_batch


def _is_a_marker(value: Value) -> bool:
    """A bare `object()`, which is there to be told from everything else."""
    return len(value.refs) == 1 and any(obj.name == "object" for obj in value.objects)


def _are_unlike_flags(a: Value, b: Value) -> bool:
    """Whether both are tensors that are filled with a literal, and not with the same."""
    is_known = a.kind == b.kind == v.TENSOR and None not in (a.sample, b.sample)
    return is_known and a.sample != b.sample


def _are_of_unlike_sizes(a: Value, b: Value) -> bool:
    """Whether both are tensors whose lengths the source spells out, and those differ."""
    sizes = {each.extent.sample for each in (a, b) if each.kind == v.TENSOR}
    return len(sizes) == 2 and not any(map(samples.is_arbitrary, sizes))


def _unlike_dtypes(a: Value, b: Value) -> tuple[object, object] | None:
    ours, theirs = (e.dtype or (v.SOME_FLOAT if e.graph.modules else "") for e in (a, b))
    may_match = v.SOME_FLOAT in (ours, theirs) and all("float" in str(e) for e in (ours, theirs))
    return (ours, theirs) if ours and theirs and ours != theirs and not may_match else None


def _is_received(value: Value) -> bool:
    """Empty buffers count too, if their keys or their number were sent."""
    content = v.contents(value)
    traits = content.traits | (value.key.content.traits if value.key else 0)
    traits |= value.extent.length.traits if value.kind >= v.TUPLE else 0
    return not content.varies and bool(traits & SYNCED)


def _is_filled(new: Value, old: Value) -> bool:
    """Whether a table has been given keys that were sent."""
    return new is not old and bool(new.extent.length.traits & ~old.extent.length.traits & SYNCED)


def _short_circuited(test: Test, settled: Value, other: Value, joined: Value) -> Value:
    """Some ranks answer False and the others an agreed flag, as they would with `and`."""
    outcome = settled.constant
    is_flag = other.kind in (v.NUMBER, v.MASK) and not other.refs and other.sample is None
    if not isinstance(outcome, bool) or not is_flag or other.content.level >= UNKNOWN:
        return joined
    assert test.ranks is not None
    ranks = test.ranks if outcome else samples.EVERYONE & ~test.ranks
    condition = Condition(unanimous=outcome, is_overridden=not other.content.traits & PASS)
    return joined._replace(sample=samples.table_of(ranks), condition=condition)


def are_helpers_of_some_ranks(value: Value, length: Variation) -> bool:
    """Hooks, meters and the like, which seldom communicate. What is dealt out in turn is data."""
    if length.cause != "rank" or (length.traits & PASS and length.traits & FITTED):
        return False
    return any(obj.is_built for part in value.parts() for obj in part.objects)


def _keys(value: Value) -> set[object]:
    return {name for name, _ in value.entries or ()}


class Shared(Choose):
    """One side of a rank test sends and the other receives, so what they set is probably equal."""

    def values(self, a: Value, b: Value, depth: int = 0) -> Value:
        if a is b:
            return a
        joined = super().values(a, b, depth)
        site, missing = self.test.site, _SENT
        extent = joined.extent._replace(length=joined.extent.length.doubted(site, missing))
        content, choice = (each.doubted(site, missing) for each in (joined.content, joined.choice))
        if a.content.cause == b.content.cause == "data":
            content = joined.content  # What both sides go on to split is each rank's own.
        return joined._replace(content=content, choice=choice, extent=extent, sample=None)


def merger(test: Test) -> Choose:
    return Split(test) if test.variation.level >= UNKNOWN else Choose(test)
