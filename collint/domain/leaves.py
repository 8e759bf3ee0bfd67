"""Changes to each leaf of a nested value."""

from __future__ import annotations

from collections.abc import Callable

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.values import Value
from collint.domain.variation import FITTED, GIVEN, RAGGED, UNIFORM, Variation
from collint.domain.witness import Site


def mapped(value: Value, change: Callable[[Value], Value]) -> Value:
    """The same structure with each leaf changed."""
    if not (value.items or value.entries or value.elem):
        return change(value)
    if value.kind < v.TUPLE:
        value = change(value)
        if value.notes.isdisjoint(("mixed", "tokenized")):
            return value
    return value._replace(
        items=value.items and tuple(mapped(item, change) for item in value.items),
        entries=value.entries and tuple((k, mapped(item, change)) for k, item in value.entries),
        elem=value.elem and mapped(value.elem, change),
    )


def localised(value: Value, local: Variation) -> Value:
    """The same structure, filled with this rank's own data."""

    def change(leaf: Value) -> Value:
        if leaf.constant is not OTHER or (leaf.refs and not leaf.literals):
            return leaf
        content = variation.join(
            leaf.content._replace(cause="data") if leaf.content.varies else UNIFORM, local
        )
        shape = leaf.extent
        if shape.length.level == GIVEN:
            shape = shape._replace(length=UNIFORM)
        if shape.is_padded:
            shape = shape._replace(inner=local.assuming("the items differ in length").plus(RAGGED))
        return leaf._replace(content=content, refs=(), sample=None, extent=shape)

    return mapped(value, change)


def own_sample(item: Value, local: Variation) -> Value:
    """An item of the data that only this rank has. Unless its length is known, that differs too."""
    shape = item.extent
    is_even = shape.length.traits & FITTED and not shape.length.varies
    if (shape.sample is None and not is_even and not shape.is_endless) or item.kind == v.DICT:
        ragged = local.assuming("its items differ in length").plus(RAGGED)
        own = ragged if item.kind != v.DICT else shape.length
        shape = shape._replace(length=variation.join(shape.length, own), inner=ragged)
    return localised(item._replace(extent=shape, refs=(), sample=None).noted("raw"), local)


def doubted(value: Value, site: Site, missing: str) -> Value:
    """The same value, of which nothing is known to vary any longer."""
    if not v.contents(value).varies:
        return value
    length = value.extent.length.doubted(site, missing)
    return value._replace(
        content=value.content.doubted(site, missing),
        choice=value.choice.doubted(site, missing),
        extent=value.extent._replace(length=length),
        sample=None,
        items=value.items and tuple(doubted(item, site, missing) for item in value.items),
        entries=value.entries and tuple((k, doubted(x, site, missing)) for k, x in value.entries),
        elem=value.elem and doubted(value.elem, site, missing),
    )


def overwritten(old: Value, new: Value, site: Site) -> Value:
    """What is known of an item that an agreed one may have replaced."""
    content = old.content.overwritten(new.content, site)
    return old if content is old.content else old._replace(content=content)
