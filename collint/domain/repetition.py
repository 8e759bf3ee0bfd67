"""What the number of passes of a loop does to the values that it leaves."""

from __future__ import annotations

from collint.domain import graph, variation
from collint.domain import values as v
from collint.domain.effects import Loop
from collint.domain.extent import SOME
from collint.domain.join import join_all
from collint.domain.leaves import localised
from collint.domain.merging import Test
from collint.domain.splitting import are_helpers_of_some_ranks
from collint.domain.values import Value
from collint.domain.variation import (
    COUNT,
    EXHAUSTED,
    FITTED,
    GAP,
    IMPLIED,
    RAGGED,
    UNIFORM,
    UNKNOWN,
)
from collint.domain.witness import Grown


class Repeat:
    """Adds what the number of passes of a loop does to whatever grows in it."""

    def __init__(self, test: Test, loop: Loop, *, counts: bool, is_endless: bool = False) -> None:
        self.site, self.order, self.is_endless = test.site, loop.order, is_endless
        self.trips = test.variation.through(
            test.site, "it grows in each pass of this loop", kind=Grown
        )
        steps = (
            test.variation.witness
            if loop.role == "while" and not test.variation.traits & EXHAUSTED
            else ()
        )
        self.counted = {step for step in steps if isinstance(step, Grown)}
        """The inner loops whose passes this one counts, to know when to stop."""
        self.is_to_a_quota = loop.role == "for" and "endless" in loop.tags
        self.is_over_layers = "layers" in loop.tags
        self.upstream = 0
        """The modules that had run before the loop."""
        self.counts = counts
        """Whether numbers count too. Where the loop communicates, it is the finding itself."""

    def grown(self, new: Value, old: Value) -> Value:
        if self.is_over_layers and new.graph.cuts:
            new = new._replace(graph=graph.over_layers(new.graph, old.graph, self.upstream))
        elif new.graph.cuts:
            new = new._replace(graph=graph.over_terms(new.graph, old.graph))
        if new.entries and new.entries is not old.entries:
            known, default = dict(old.entries or ()), "defaulting" in old.notes and old.elem
            starts = ((k, x, known.get(k) or default) for k, x in new.entries)
            entries = ((k, self.grown(x, start) if start else x) for k, x, start in starts)
            new = new._replace(entries=tuple(entries))
        if new.items and new.items != old.items and new.extent.additions != old.extent.additions:
            new = new._replace(
                items=None,
                elem=join_all(
                    each._replace(choice=UNIFORM).without("absent") for each in new.items
                ),
            )
        if new.elem and new.elem.kind > v.TUPLE and new.elem.extent.sample == 0:
            # These are bins, and what is put in one that was picked at run time is not seen.
            bins = new.elem._replace(items=None, entries=None, extent=SOME)
            new = new._replace(elem=bins)
        if new.extent.additions == old.extent.additions or new.is_none or old.is_none:
            return new
        trips, extent = self.trips, new.extent
        if new.kind < v.TUPLE:
            if self.counts and trips.level >= UNKNOWN:
                is_counter = new.kind == v.NUMBER and new.content.level < UNKNOWN
                count = trips.plus(COUNT) if is_counter else trips
                return new._replace(content=variation.join(new.content, count))
            return new
        if new.kind == v.DICT and new.elem is None:
            return new  # Its keys are literals, however often they are set.
        if extent.length.cause == "data":
            trips = trips.minus(FITTED)  # What the data keeps of an even share is not even.
        length = variation.join(extent.length, trips.minus(EXHAUSTED)).over_all_bins(self.site)
        length = length.plus(IMPLIED if trips.traits & RAGGED else 0)
        if are_helpers_of_some_ranks(new, length):
            length = length.doubted(self.site, "some ranks may have items that do not communicate")
        is_dealt = extent.length.cause == "rank" and extent.length.traits & FITTED
        if trips.traits & GAP or (is_dealt and trips.traits & FITTED):
            length = length.doubted(self.site, "this loop may even it out").plus(trips.traits)
        if self.is_to_a_quota or not self.counted.isdisjoint(extent.length.witness):
            length = length.doubted(self.site, "this loop may go on until there are enough")
        has_items = old.extent.has_items or (extent.has_items and trips.level < UNKNOWN)
        order = variation.join(extent.order, self.order)
        extent = extent._replace(length=length, sample=None, order=order, has_items=has_items)
        if new.elem is not None and new.extent.length.cause == "rank" and new.kind != v.DICT:
            own = new.extent.length.through(self.site, "so each rank has its own items", "data")
            new = new._replace(elem=localised(new.elem, own.minus(FITTED)))
        if self.is_endless:
            extent = extent._replace(length=UNIFORM, is_endless=True)
        return new._replace(extent=extent)
