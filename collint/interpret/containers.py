"""The items and the length of any container, and pure operations on sequences."""

from __future__ import annotations

from collint.domain import samples, variation
from collint.domain import values as v
from collint.domain.budgets import MAX_ITEMS
from collint.domain.extent import SOME, Extent
from collint.domain.join import join, join_all
from collint.domain.objects import ELEMENT, Object
from collint.domain.samples import Sample
from collint.domain.sharding import Shardings
from collint.domain.values import Value
from collint.domain.variation import COUNT, FITTED, GAP, GIVEN, KEYS, OUTSIDE, UNIFORM, Variation
from collint.domain.witness import Site


def part_of(value: Value, name: str = ELEMENT) -> Value:
    """Some item or attribute of a value whose parts are not known."""
    inner = value.extent.inner
    unknown = [obj.child(name) for obj in value.objects if obj.cls is None or name == ELEMENT]
    if unknown:
        return v.opaque(unknown[0], value.content)._replace(
            refs=tuple(unknown),
            graph=value.graph,
            sharding=_inherited(value),
            notes=value.notes & {"stored"},
        )
    if "tokenized" in value.notes and value.dtype and name != ELEMENT:
        return Value(value.content, v.TENSOR, extent=value.extent, dtype=value.dtype)
    length = inner if name == ELEMENT or "raw" in value.notes else value.extent.length
    return Value(
        value.content,
        v.TENSOR if value.kind in v.TENSORS else v.TEXT if value.kind == v.TEXT else v.ANY,
        extent=SOME if length is inner is UNIFORM else Extent(length, inner=inner),
        sharding=_inherited(value),
        graph=value.graph,
        notes=value.notes & {"raw"},
    )


def _inherited(value: Value) -> Shardings:
    """The parts of a sharded state dict are sharded. A wrapper's attributes are not wrapped."""
    return tuple(each for each in value.sharding if not each.api) if value.sharding else ()


def any_value(value: Value) -> Value:
    """One of the items of a sequence, or of the values of a dict."""
    known = join_all(value.parts())
    if known is None:
        return part_of(value)
    return known._replace(choice=UNIFORM).without("absent") if "absent" in known.notes else known


def any_key(value: Value) -> Value:
    named = [v.literal(name) for name, _ in value.entries or ()]
    return join_all([*named, *filter(None, [value.key])]) or v.STRING


def element(value: Value) -> Value:
    """What a loop over the value gets."""
    if value.kind == v.DICT:
        return any_key(value)
    item = any_value(value)
    is_unseen = value.elem is None and not value.items and "stored" not in value.notes
    if is_unseen and value.extent.length.level == GIVEN:
        return item._replace(content=variation.join(item.content, OUTSIDE))
    if value.kind == v.ANY and item.content.cause == "data":  # One sample of a batch.
        length = item.extent.length.plus(variation.WIDTH)
        return item._replace(extent=item.extent._replace(length=length))
    return item.viewing(value) if value.kind == v.TENSOR else item


def size_of(value: Value) -> Sample | None:
    if value.extent.sample is not None:
        return value.extent.sample
    if value.extent.length.level >= variation.UNKNOWN:
        return None
    objects = value.objects
    return samples.arbitrary(objects[0].sample, "len") if objects else samples.SOME_LENGTH


def length_of(value: Value) -> Value:
    items, length = value.exact_items, value.extent.length
    if items is not None and value.kind == v.TUPLE:
        return v.literal(len(items))
    if (
        value.kind == v.ANY
        and value.content.traits & variation.OUTPUT
        and value.content.varies
        and not length.varies
    ):
        site = value.content.witness[-1].site
        length = variation.unknown(site, "how much a model puts out may depend on its input")
    elif "rows-or-heads" in value.notes and length.varies:
        length = length.doubted(length.witness[-1].site, "the model may return a list of outputs")
    elif value.content.cause == "data" and any(map(_is_in_an_item, value.objects)):
        length = value.content.assuming("its items differ in length").plus(variation.RAGGED)
    counted = length.plus(COUNT) if length.level >= variation.UNKNOWN else length
    if "share" in value.notes:
        counted = counted.plus(variation.SIZED)
    notes = frozenset({"length", "positive"} if value.extent.has_items else {"length"})
    return Value(counted, v.NUMBER, sample=size_of(value), notes=notes)


def _is_in_an_item(obj: Object) -> bool:
    """Whether it is one of an unknown list, or a field of that."""
    return obj.name == ELEMENT or (obj.parent is not None and obj.parent.name == ELEMENT)


def extent_of(count: Value, site: Site, note: str) -> Extent:
    """The extent of something that has `count` items."""
    length = count.content.through(site, note).minus(variation.PASS)
    return Extent(length, count.sample if count.kind == v.NUMBER else _named_sample(count))


def _named_sample(count: Value) -> Sample | None:
    objects = count.objects
    return objects[0].sample if len(objects) == 1 else None


def loosened(value: Value) -> Value:
    """The same sequence, without the positions of its items."""
    if value.items is None:
        return value
    return value._replace(items=None, elem=join_all(value.items) and any_value(value))


def as_list(value: Value, kind: int = v.LIST) -> Value:
    """A new container with the items of an iterable."""
    extent = value.extent._replace(additions=0, sample=size_of(value))
    if value.kind == v.DICT:
        extent = extent._replace(length=keyed(extent.length))
        if value.entries and value.elem is None:
            keys = (_presence(v.literal(name), item) for name, item in value.entries)
            return Value(kind=kind, extent=extent, items=tuple(keys))
    elif value.items is not None:
        return Value(kind=kind, extent=extent, items=value.items)
    notes = value.notes & {"loader"}
    return Value(kind=kind, extent=extent, elem=element(value), notes=notes)


def keyed(length: Variation) -> Variation:
    return length.plus(KEYS) if length.varies else length


def _presence(value: Value, of: Value) -> Value:
    return value._replace(choice=of.choice).noted("absent") if "absent" in of.notes else value


def pairs_of(value: Value) -> Value:
    """What `items()` gives."""
    keys = as_list(value._replace(kind=v.DICT))
    if keys.items is not None and value.entries:
        pairs = (
            _presence(v.sequence((v.literal(name), present(item)), v.TUPLE), item)
            for name, item in value.entries
        )
        return keys._replace(items=tuple(pairs))
    if value.kind != v.DICT and "raw" in value.notes:
        keys = keys._replace(extent=SOME)
    return keys._replace(elem=v.sequence((any_key(value), any_value(value)), v.TUPLE))


def present(value: Value) -> Value:
    return value._replace(choice=UNIFORM).without("absent") if "absent" in value.notes else value


def appended(value: Value, item: Value) -> Value:
    kind = value.kind if value.kind >= v.TUPLE else v.LIST
    extent = value.extent.grown()
    if value.items is not None and len(value.items) < MAX_ITEMS:
        return value._replace(items=(*value.items, item), extent=extent)
    value = loosened(value)
    elem = join(value.elem, item) if value.elem else item
    return value._replace(kind=kind, elem=elem, extent=extent)


def concatenated(a: Value, b: Value, site: Site) -> Value:
    kind = a.kind if a.kind >= v.TUPLE else v.LIST
    sample = samples.apply(samples.OPERATORS["+"], size_of(a), size_of(b))
    length = variation.join(a.extent.length, b.extent.length)
    if isinstance(a.extent.sample, tuple) and isinstance(sample, int):
        length = UNIFORM  # The parts make up for each other.
    elif b.extent.length.traits & GAP or a.extent.length.traits & GAP:
        length = variation.unknown(
            site, "it is padded to a length that may be agreed", GAP | FITTED
        )
    elif _are_halves(a.extent.length, b.extent.length):
        length = length.doubted(site, "one part may have what the other lacks")
    elif _is_padding(a, b):
        length = length.doubted(site, "it may be padded to a fixed length")
    elif a.extent.sample != 0 and b.items is None and a.elem is not None and a.elem is b.elem:
        length = length.plus(FITTED)  # Only padding adds a list's own items to it.
    extent = Extent(
        length,
        sample,
        variation.join(a.extent.order, b.extent.order),
        variation.join(a.extent.inner, b.extent.inner),
        a.extent.is_endless or b.extent.is_endless,
        a.extent.has_items or b.extent.has_items,
        a.extent.additions + 1,
    )
    if extent.is_endless:
        extent = extent._replace(length=UNIFORM, sample=None)
    if a.items is not None and b.items is not None and len(a.items + b.items) <= MAX_ITEMS:
        return Value(kind=kind, extent=extent, items=a.items + b.items)
    elem = join_all(element(each) for each in (a, b) if each.extent.sample != 0)
    if elem and a.extent.length.varies and b.items and b.items[-1].is_none:
        ended = a.extent.length.through(site, "this marks the end of each rank's items")
        elem = elem._replace(choice=ended.plus(variation.EXHAUSTED))
    return Value(kind=kind, extent=extent, elem=elem)


def _are_halves(a: Variation, b: Variation) -> bool:
    """Two selections from one rank's share."""
    are_filtered = a.varies and b.varies and a.traits & b.traits & variation.IMPLIED
    return bool(are_filtered) and a is not b and a.witness[:1] == b.witness[:1]


def _is_padding(kept: Value, added: Value) -> bool:
    """Copies of one filler, as many as a local length leaves room for."""
    count = added.extent.length
    is_filler = added.elem is not None and not v.contents(added.elem).varies
    return is_filler and kept.extent.length.varies and count.varies and bool(count.traits & COUNT)
