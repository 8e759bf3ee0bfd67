"""Indexing. Picking by a local index and masking by local content give local lengths."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.budgets import MAX_ITEMS
from collint.domain.constants import OTHER, closed
from collint.domain.extent import Extent
from collint.domain.graph import LISTED, UNTRACED
from collint.domain.join import join_all
from collint.domain.leaves import localised, own_sample
from collint.domain.merging import Test
from collint.domain.objects import Object
from collint.domain.samples import is_arbitrary
from collint.domain.splitting import merger
from collint.domain.values import Value
from collint.domain.variation import FITTED, GIVEN, UNIFORM
from collint.domain.witness import Site
from collint.interpret import containers
from collint.interpret.arithmetic import as_tensor
from collint.interpret.containers import any_value, part_of
from collint.interpret.frame import Frame
from collint.interpret.items import told_apart
from collint.interpret.references import objects_in
from collint.interpret.slices import sliced

_SURELY_OWN = variation.DEALT | variation.RAGGED
"""An index that is only assumed to be local, but comes from the rank's share or a sample's size."""


def make_slice(start: Value, stop: Value, step: Value) -> Value:
    return Value(kind=v.SLICE, items=(start, stop, step))


def item_of(frame: Frame, value: Value, key: Value, site: Site) -> Value:
    """`value[key]`, where no `__getitem__` of the project or of a spec applies."""
    if key.kind == v.SLICE and key.items:
        return sliced(frame, value, *key.items, site=site)
    if key.kind == v.TUPLE and key.items and value.kind != v.DICT:
        return _by_dimension(frame, value, key.items, site).viewing(value)
    if key.kind == v.TUPLE and key.elem and key.elem.kind == v.TENSOR and value.kind < v.TUPLE:
        key = key.elem  # One tensor of indices for each dimension, as `where` gives.
    if key.kind == v.MASK and key.content.level == GIVEN and "stored" in value.notes:
        return value  # Rows of a file that all ranks read are no batch from outside.
    if key.kind == v.MASK and key.content.level >= GIVEN and value.kind < v.TUPLE:
        return masked(value, key, site)
    names = None if key.refs else closed(key.literals)
    if names and (found := [_named(value, name, site) for name in names]) and all(found):
        known = join_all(filter(None, found)) or v.PLAIN
        return picked(known, value, key, site) if key.content.varies else known
    if value.kind == v.SHAPE:
        return dimension(value, key)
    local = v.contents(key)
    if key.kind in (*v.TENSORS, v.LIST) and value.kind < v.TUPLE and key.sample is None:
        content = variation.join(value.content, local.through(site, "it is picked by this", "data"))
        return Value(content, v.TENSOR, extent=key.extent, graph=value.graph)
    if local.varies:
        return picked(any_value(value), value, key, site)
    if isinstance(key.constant, str) and (value.kind < v.TUPLE or "file" in value.notes):
        return field_of(value, key.constant)
    is_lost = value.kind == v.DICT and value.elem is None and isinstance(key.constant, str)
    if is_lost and not value.refs and "raw" not in value.notes and not frame.machine.script:
        return Value(variation.unknown(site, "this key was set out of sight"))
    if value.entries and value.elem is None and key.constant is OTHER:
        return _one_of(value, site)
    if key.constant is not OTHER and value.elem is not None:
        return told_apart(frame, _by_name(value.elem, key.constant, value, site), key.constant)
    if key.constant is OTHER:
        item = any_value(value)
    else:
        item = told_apart(frame, any_value(value._replace(entries=None)), key.constant)
    return item.viewing(value) if value.kind == v.TENSOR else item


def field_of(value: Value, name: str) -> Value:
    found = part_of(value, name)
    if "file" in value.notes:  # A rank's own checkpoint has the same step and epoch as the others.
        return Value(variation.OUTSIDE, extent=v.EXTERNAL.extent)
    if "tokenized" in value.notes:
        return found._replace(extent=value.extent)
    if value.entries and found.graph.modules:
        # A table that is handed from layer to layer holds the labels as well as their outputs.
        found = found._replace(graph=found.graph._replace(modules=UNTRACED | LISTED))
    return found.noted("field") if "raw" in value.notes else found


def _by_name(elem: Value, name: object, table: Value, site: Site) -> Value:
    """A literal key of a table whose keys were not kept. The rest of the table says little."""
    size = table.extent.sample
    if isinstance(size, int) and size > MAX_ITEMS and not is_arbitrary(size):
        return elem._replace(content=elem.content.doubted(site, "its position is not known"))
    if table.kind != v.DICT or not isinstance(name, str) or "defaulting" in table.notes:
        return elem
    missing = "it is one of several values whose keys are not known"
    if elem.content.cause in ("rank", "clock") and not elem.content.traits & variation.OUTPUT:
        return elem._replace(content=elem.content.doubted(site, missing), sample=None)
    return elem


def _one_of(table: Value, site: Site) -> Value:
    """Any of the entries. If some are the same on every rank, the one meant may be among those."""
    item = any_value(table)
    if all(each.content.varies for each in table.parts()):
        return item
    return item._replace(content=item.content.doubted(site, "the key is not known"))


def _where_present(table: Value, item: Value, site: Site) -> Value:
    """A lookup expects its key. An unknown table may have had it before one side set it."""
    present = item._replace(choice=UNIFORM).without("absent")
    if table.kind != v.ANY or table.elem is None or present.constant is OTHER:
        return present
    return merger(Test(site, item.choice)).values(present, table.elem)


def _named(value: Value, name: object, site: Site) -> Value | None:
    for key, item in value.entries or ():
        if key == name:
            return _where_present(value, item, site) if "absent" in item.notes else item
    items = value.exact_items
    if items and isinstance(name, int) and -len(items) <= name < len(items):
        return items[name]
    return None


def dimension(shape: Value, which: Value) -> Value:
    if which.constant == 0:
        return containers.length_of(shape._replace(kind=v.TENSOR))
    inner = shape.extent.inner
    if which.constant is OTHER:
        inner = variation.join(inner, shape.extent.length)
    return Value(inner.plus(variation.COUNT) if inner.varies else inner, v.NUMBER)


def picked(item: Value, container: Value, key: Value, site: Site) -> Value:
    """An item that each rank chooses by its own index."""
    index = v.contents(key)
    if index.cause == "data" and _is_built(item) and item.objects[0].holder in container.objects:
        choice = index.through(site, "this picks one of several layers")
        return item._replace(choice=choice.assuming("the ranks pick differently")).noted("picked")
    if item.refs and not item.literals:
        is_mixed = len(item.refs) > 1 and any(type(ref) is not Object for ref in item.refs)
        return (
            item._replace(choice=index.through(site, "this picks the callee")) if is_mixed else item
        )
    if item.constant is not OTHER:
        return item
    local = index.through(site, "each rank picks its own item", "data").minus(FITTED)
    is_known = container.elem is not None or container.items or container.entries
    is_guess = index.level == variation.ASSUMED and not index.traits & _SURELY_OWN
    if is_guess and index.cause == "data" and item.kind not in v.TENSORS:
        local = local.doubted(site, "it is picked by something that may be local")
    if item.kind == v.NUMBER:
        counted = variation.COUNT if item.content.traits & FITTED else 0
        return Value(local.plus(counted | item.content.traits & variation.SPREAD), v.NUMBER)
    if (
        index.cause == "rank"
        and (
            not is_known
            or (any(objects_in(item)) and not _is_a_share(item, container))
            or None in item.literals
            or v.DICT in (container.kind, item.kind)
        )
        and item.kind not in v.TENSORS
        and "share" not in item.notes
    ):
        missing = local.doubted(
            site, "each rank picks its own item, from a table that is not known"
        )
        return item._replace(
            content=missing,
            extent=Extent(missing),
            refs=(),
            sample=None,
            items=None,
            entries=None,
            elem=None,
        )
    shape = item.extent
    if "share" in item.notes:
        uneven = index.through(site, "the last pieces can be shorter", "data").minus(FITTED)
        uneven = uneven.plus(variation.RAGGED | variation.IMPLIED)  # Mostly it does divide.
        if "columns" in item.notes:
            shape = shape._replace(inner=variation.join(shape.inner, uneven))
        else:
            shape = shape._replace(length=variation.join(shape.length, uneven))
        return localised(item._replace(extent=shape).without("share").without("columns"), local)
    if container.kind in v.TENSORS or (container.kind == v.DICT and item.kind in v.TENSORS):
        return item._replace(content=variation.join(item.content, local))
    if shape.sample == 0 and item.kind == v.LIST and index.cause == "data":
        filled = local.assuming("the ranks fill these bins at different rates")
        filled = filled.plus(variation.BINNED)
        return item._replace(items=None, extent=Extent(filled))
    return own_sample(item, local)


def _is_a_share(item: Value, container: Value) -> bool:
    """Whether it is one of a list for each rank, which hold things from out of sight."""
    is_for_each_rank = item.kind == v.LIST and container.extent.length.traits & FITTED
    return bool(is_for_each_rank) and not any(obj.is_built for obj in objects_in(item))


def _is_built(item: Value) -> bool:
    return bool(item.objects) and not item.literals and all(obj.is_built for obj in item.objects)


def masked(value: Value, mask: Value, site: Site) -> Value:
    local = as_tensor(mask, site).content
    if local.cause == "data" and not local.traits & variation.IMPLIED:
        local = local._replace(witness=local.witness[:1])  # The size has its own, short story.
    kept = local.through(site, "how much this keeps depends on the data")
    content = variation.join(value.content, kept)
    kept = kept.plus(variation.SELECTED if kept.cause == "data" else 0)
    if kept.cause == "rank" and value.extent.length.traits & FITTED:
        kept = kept.doubted(site, "it may keep an equal share of a length that suits the ranks")
    extent = Extent(kept.minus(FITTED) if kept.level > GIVEN else UNIFORM)
    return Value(content, v.TENSOR, extent=extent, graph=value.graph, dtype=value.dtype)


def _by_dimension(frame: Frame, value: Value, keys: tuple[Value, ...], site: Site) -> Value:
    tensor = value._replace(kind=v.TENSOR, refs=(), items=None, elem=None)
    first = item_of(frame, tensor, keys[0], site) if not keys[0].is_none else tensor
    inner, content = value.extent.inner, variation.join(first.content, v.contents(value))
    for key in keys[1:]:
        if key.kind == v.SLICE and key.items:
            row = tensor._replace(extent=Extent(inner))
            inner = sliced(frame, row, *key.items, site=site).extent.length
        elif key.kind == v.MASK:
            inner = masked(tensor, key, site).extent.length
        elif not key.is_none:
            inner = UNIFORM
        content = variation.join(content, v.contents(key))
    length = first.extent.length if keys[0].kind != v.NUMBER else inner
    extent = Extent(length, inner=inner if keys[0].kind != v.NUMBER else UNIFORM)
    return Value(content, v.TENSOR, extent=extent, graph=value.graph, dtype=value.dtype)
