"""Pure operations on dicts and sets, whose keys decide their length."""

from __future__ import annotations

from collint.domain import constants, variation
from collint.domain import values as v
from collint.domain.budgets import MAX_ITEMS
from collint.domain.constants import OTHER, closed
from collint.domain.extent import Extent
from collint.domain.join import join, join_all
from collint.domain.leaves import doubted, mapped, overwritten
from collint.domain.values import Value
from collint.domain.variation import FITTED, KEYS, UNIFORM, Variation
from collint.domain.witness import Site
from collint.interpret.containers import (
    any_key,
    any_value,
    as_list,
    concatenated,
    element,
    keyed,
    part_of,
    present,
)

_POOLED = "this may add the other ranks' keys"


def with_entry(value: Value, key: Value, item: Value, site: Site) -> Value:
    """A dict after `value[key] = item`."""
    name, extent, entries = key.constant, value.extent, value.entries or ()
    if name is not OTHER and len(entries) < MAX_ITEMS:
        if value.entry(name) is None:
            is_new = value.elem is None or ("defaulting" in value.notes and value.key is None)
            extent = extent.grown() if is_new else extent._replace(has_items=True)
        return value._replace(entries=tuple({**dict(entries), name: item}.items()), extent=extent)
    names = closed(key.literals)
    if names and all(map(value.entry, names)):
        chosen = ((each, join(old, item) if each in names else old) for each, old in entries)
        return value._replace(entries=tuple(chosen))
    value = value if names else _unsettled(value, item, site)
    return with_key(value, key, site)._replace(elem=join(value.elem, item) if value.elem else item)


def _unsettled(table: Value, new: Value, site: Site) -> Value:
    """A table of defaults, once `new` may have been stored under any of its keys."""
    if not table.entries:
        return table
    given = new.content.doubted(site, "which key this sets is not known")
    content = given if given.level >= variation.UNKNOWN else UNIFORM

    def entry(old: Value) -> Value:
        if old.refs or OTHER in old.literals:
            return _unsettled(old, v.PLAIN, site) if old.kind == v.DICT else old
        literals = constants.join(old.literals, constants.ANYTHING)
        either = variation.join(old.content, content)
        return old._replace(content=either, literals=literals, sample=None)

    return table._replace(entries=tuple((name, entry(old)) for name, old in table.entries))


def _under_other_keys(table: Value) -> Value | None:
    """What it holds besides its entries, if anything."""
    if table.kind != v.DICT:
        return any_value(table)
    return table.elem or (part_of(table) if table.may_be_unseen else None)


def with_key(value: Value, key: Value, site: Site) -> Value:
    """A dict or set that may have gained a key which is not a literal."""
    known = join(value.key, key) if value.key else key
    return value._replace(key=known, extent=_after_key(value, key, site))


def _after_key(value: Value, key: Value, site: Site) -> Extent:
    extent, local = value.extent, v.contents(key)
    is_new = value.elem is None and value.key is None
    if not local.varies:
        grown = extent.grown() if is_new else extent
        return grown._replace(sample=None, length=topped_up(grown.length, key, site))
    local = local.through(site, "each rank adds its own keys")
    is_sure = (is_new and not value.entries) or "defaulting" in value.notes
    if not is_sure or local.traits & variation.OUTPUT:
        local = local.doubted(site, "these keys may be new, or may all be there already")
    return extent._replace(length=variation.join(extent.length, local.plus(KEYS)), sample=None)


def topped_up(length: Variation, added: Value, site: Site) -> Variation:
    """The size of a dict that gains keys which the ranks may have pooled."""
    if not length.varies or not _is_pooled(added):
        return length
    return length.doubted(site, _POOLED).plus(variation.SYNCED)


def _is_pooled(key: Value) -> bool:
    content = v.contents(key)
    return bool(content.traits & variation.SYNCED) and not content.varies


def updated(value: Value, other: Value) -> Value:
    """A dict after `value.update(other)`."""
    entries = dict(value.entries or ())
    for name, item in other.entries or ():
        is_optional = "absent" in item.notes and name in entries
        entries[name] = join(entries[name], present(item)) if is_optional else item
    rest = _under_other_keys(other)
    is_raw = other.kind != v.DICT and "raw" in other.notes
    length = UNIFORM if is_raw else other.extent.length
    is_larger = rest is not None or len(entries) > len(value.entries or ())
    extent = value.extent._replace(
        length=variation.join(value.extent.length, length),
        order=variation.join(value.extent.order, other.extent.order),
        sample=len(entries) if rest is None and value.elem is None else None,
        has_items=value.extent.has_items or other.extent.has_items,
        additions=value.extent.additions + (is_larger and value.elem is None),
    )
    return value._replace(
        kind=v.DICT,
        entries=tuple(entries.items())[:MAX_ITEMS],
        elem=join_all(filter(None, (value.elem, rest))),
        key=join_all(filter(None, (value.key, other.key))),
        extent=extent,
    )


def overlaid(value: Value, other: Value, site: Site) -> Value:
    """The same, where keys of `other` that are not known may replace what is there."""
    rest = _under_other_keys(other)
    if rest is not None and (value.elem or value.entries):
        value = _unsettled(mapped(value, lambda old: overwritten(old, rest, site)), rest, site)
    both = updated(value, other)
    length = topped_up(topped_up(both.extent.length, any_key(value), site), any_key(other), site)
    return both._replace(extent=both.extent._replace(length=length))


def united(a: Value, b: Value, site: Site) -> Value:
    """A set of the members of both."""
    both = as_set(concatenated(as_list(a), as_list(b), site), site)
    if not any(_is_pooled(element(each)) for each in (a, b)):
        return both
    unsure = doubted(both, site, _POOLED)
    return mapped(unsure, lambda key: key._replace(content=key.content.plus(variation.SYNCED)))


def as_set(value: Value, site: Site) -> Value:
    """Strings, modules and parameters come out in an order that differs between processes."""
    member = element(value)
    local = v.contents(member).through(site, "each rank has its own distinct values")
    length = keyed(variation.join(value.extent.length, local if local.varies else UNIFORM))
    length = length.plus(local.traits & (variation.SYNCED | FITTED))
    return v.many(member, Extent(length, order=hash_order(member, site)), v.SET)


def hash_order(member: Value, site: Site) -> Variation:
    if "hashed-by-address" in member.notes:
        note = "a set of modules or parameters is ordered by their addresses in each process"
        return variation.source("order", site, note).plus(variation.ADDRESS)
    if member.kind in (v.NUMBER, *v.TENSORS) or member.constant is not OTHER:
        return UNIFORM
    if member.items:
        orders = (hash_order(each, site) for each in member.items)
        return variation.join_all(*(each for each in orders if each.varies))
    note = "a set of strings has a different order in each process"
    if member.kind == v.TEXT or "text" in member.notes:
        return variation.source("order", site, note)
    return variation.unknown(site, "if its members are strings, their order differs by process")
