"""The length, order and shape of a container or tensor, apart from what it holds."""

from __future__ import annotations

from typing import NamedTuple

from collint.domain import samples, variation
from collint.domain.samples import Sample
from collint.domain.variation import UNIFORM, Variation
from collint.frontend.records import quickly_replaced


@quickly_replaced
class Extent(NamedTuple):
    length: Variation = UNIFORM
    """Of the number of items, the set of keys or the first dimension."""
    sample: Sample | None = None
    order: Variation = UNIFORM
    inner: Variation = UNIFORM
    """Of the other dimensions, or of the lengths of the parts."""
    is_endless: bool = False
    has_items: bool = False
    additions: int = 0
    """How often it has grown or shrunk. Two paths that disagree on this give different lengths."""

    def grown(self, count: Sample | None = 1) -> Extent:
        sample = samples.apply(samples.OPERATORS["+"], self.sample, count)
        has_items = self.has_items or count == 1
        return self._replace(sample=sample, has_items=has_items, additions=self.additions + 1)

    @property
    def is_padded(self) -> bool:
        """Whether it is as wide as its longest item, and not yet known to be one rank's."""
        return self.inner.level == variation.SAME and bool(self.inner.traits & variation.RAGGED)

    def as_seen(self) -> Extent:
        """A length from outside is a setting here, which may still have been fitted."""
        if self.length.level != variation.GIVEN:
            return self
        fitted = self.length.traits & variation.FITTED
        return Extent(UNIFORM.plus(fitted), self.sample) if fitted else SOME

    def resized(self) -> Extent:
        """With a length that is a function of this one's, as that of its batches is."""
        return self._replace(sample=None, length=self.length.minus(variation.FITTED))


SOME = Extent()
EMPTY = Extent(sample=0)
EVEN = Extent(Variation(variation.SAME, variation.FITTED))
"""Of something that is declared to be as long on every rank."""
ENDLESS = Extent(is_endless=True, has_items=True)


def exactly(count: int) -> Extent:
    return Extent(sample=count, has_items=count > 0)


def join(a: Extent, b: Extent) -> Extent:
    if a is b:
        return a
    return Extent(
        variation.join(a.length, b.length),
        samples.join(a.sample, b.sample),
        variation.join(a.order, b.order),
        variation.join(a.inner, b.inner),
        a.is_endless and b.is_endless,
        a.has_items and b.has_items,
        min(a.additions, b.additions),
    )
