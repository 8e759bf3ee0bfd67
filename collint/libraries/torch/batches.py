"""What is known of a batch once it has left its loader.

Its tensors hold the rank's own data. How a dataset or a collator arrives at its flags, keys and
lengths is too often the same for all samples of a step to prove anything.
"""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.extent import Extent
from collint.domain.graph import DETACHED
from collint.domain.values import Value
from collint.domain.variation import (
    DEALT,
    FITTED,
    IMPLIED,
    OUTPUT,
    RAGGED,
    UNIFORM,
    UNKNOWN,
    Variation,
)
from collint.domain.witness import Site
from collint.interpret.calls import Call

_MISSING = "whether the ranks' batches are alike in this is not known"


def ragged(local: Variation) -> Variation:
    return _shortened(local).assuming("its items differ in length").plus(RAGGED)


def _shortened(local: Variation) -> Variation:
    """The source and the latest step. What the dataset did in between is no evidence."""
    witness = tuple(dict.fromkeys((*local.witness[:1], *local.witness[-1:])))
    return local._replace(witness=witness).minus(IMPLIED)


def handed_on(call: Call, item: Value, *, is_collated: bool) -> Value:
    """A sample that could not be read stays None, and so does a batch with no other sample.

    The inputs that only some batches are known to have stay optional too.
    """
    optional = call.frame.machine.program.specs.listed["@optional-inputs"]
    batch = _delivered(item, call.site, is_collated=is_collated)
    pairs = zip(batch.entries or (), item.entries or (), strict=True)
    entries = tuple(
        (key, _as_present_as(old, new) if key in optional else new)
        for (key, new), (_, old) in pairs
    )
    return _as_present_as(item, batch._replace(entries=batch.entries and entries))


def _as_present_as(old: Value, new: Value) -> Value:
    return new._replace(choice=_shortened(old.choice) if old.choice.varies else old.choice)


def made_from(batch: Value, sample: Value) -> Value:
    """A collator works on one rank's samples. Even one that is out of sight shares nothing."""
    local = v.contents(sample)
    is_lost = batch.kind == v.ANY and batch.content.level == UNKNOWN and not batch.literals[1:]
    return Value(local.minus(RAGGED)) if is_lost and local.varies else batch


def transformed(sample: Value) -> Value:
    """What a dataset calls on a sample is no model, whose output would be sure to differ."""
    return sample._replace(
        content=sample.content.minus(OUTPUT),
        graph=DETACHED,
        items=sample.items and tuple(map(transformed, sample.items)),
        entries=sample.entries and tuple((key, transformed(each)) for key, each in sample.entries),
        elem=sample.elem and transformed(sample.elem),
    )


def _delivered(batch: Value, site: Site, *, is_collated: bool) -> Value:
    """A list of dicts is taken to hold the samples themselves."""
    choice = batch.choice.doubted(site, _MISSING)
    if batch.kind < v.TUPLE:
        return _leaf(batch._replace(choice=choice), site, is_collated=is_collated)
    is_collated &= not (batch.elem is not None and batch.elem.kind == v.DICT != batch.kind)

    def inner(part: Value) -> Value:
        return _delivered(part, site, is_collated=is_collated)

    length = batch.extent.length.doubted(site, _MISSING)
    if not is_collated and batch.kind == v.LIST and batch.extent.length.varies:
        length = ragged(batch.extent.length)
    return batch._replace(
        choice=choice,
        extent=batch.extent._replace(length=length, inner=UNIFORM),
        items=batch.items and tuple(map(inner, batch.items)),
        entries=batch.entries and tuple((key, inner(each)) for key, each in batch.entries),
        elem=batch.elem and inner(batch.elem),
    )


def _leaf(leaf: Value, site: Site, *, is_collated: bool) -> Value:
    content, extent = leaf.content, leaf.extent
    if not content.varies:
        padding = extent.inner if is_collated and extent.is_padded else UNIFORM
        return leaf._replace(extent=Extent(extent.length.doubted(site, _MISSING), inner=padding))
    if leaf.kind in v.SCALARS and (
        content.traits & IMPLIED or (is_collated and content.traits in (0, DEALT))
    ):
        return leaf._replace(content=content.doubted(site, _MISSING), sample=None)
    if is_collated:
        width = extent.inner if extent.inner.traits & RAGGED and leaf.kind in v.TENSORS else UNIFORM
        extent = Extent(inner=width)
    elif (
        leaf.kind in (v.ANY, v.TENSOR)
        and extent.sample is None
        and not extent.length.traits & FITTED
    ):
        extent = Extent(ragged(content), inner=ragged(content) if leaf.kind == v.ANY else UNIFORM)
    return leaf._replace(content=_shortened(content), extent=extent)


def collated(leaf: Value) -> Value:
    """What the default collate function makes of a part of a sample."""
    if leaf.kind >= v.TUPLE:
        return leaf
    batch = Value(v.contents(leaf), v.TENSOR if leaf.kind in (v.NUMBER, *v.TENSORS) else v.ANY)
    return batch._replace(choice=leaf.choice).noted("absent") if "absent" in leaf.notes else batch
