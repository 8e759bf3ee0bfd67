"""Datasets: which methods keep their length, and which give the ranks unequal shares."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.extent import ENDLESS, Extent
from collint.domain.leaves import localised
from collint.domain.values import Value
from collint.domain.variation import FITTED, GIVEN, UNIFORM
from collint.interpret import containers
from collint.interpret.calls import Call
from collint.interpret.slices import capped
from collint.interpret.unknown_calls import call_unknown
from collint.libraries.python.iterators import filtered
from collint.libraries.python.system import of_file
from collint.libraries.registry import handler
from collint.libraries.torch.data import do_subset

_INDEXED, _DATASET = "map-style", "dataset"
_RUNS_OUT = "some rank has fewer items than it takes"


def _is_dataset(value: Value) -> bool:
    return _DATASET in value.notes or value.kind == v.STREAM


def _otherwise(call: Call) -> Value:
    """Tensors, pools and tables have methods of the same names."""
    receiver, call.receiver = call.subject, None
    return call_unknown(call, receiver)


@handler
def do_load_dataset(call: Call) -> Value:
    is_streamed = "stream" in call.spec.facets or call.flag("streaming")
    extent = _of_its_files(call)
    if is_streamed:
        stream = v.many(v.PLAIN.noted("raw"), extent, v.STREAM).noted(_DATASET)
        has_splits = call.spec.member == "load_dataset" and not call.given("split")
        return Value(kind=v.DICT, elem=stream).noted(_DATASET) if has_splits else stream
    dataset = v.opaque(call.frame.new_object(call.site, "dataset"))._replace(extent=extent)
    is_indexed = is_streamed is False and call.more_keywords is None
    return dataset._replace(notes=frozenset({_DATASET, _INDEXED} if is_indexed else {_DATASET}))


def _of_its_files(call: Call) -> Extent:
    """Ranks that load different files get different numbers of rows."""
    places = (call.get("path", 0), call.get("data_files"), call.get("data_dir"))
    named = v.derived(filter(None, places))
    is_own = call.spec.member.startswith("load") and named.content.varies
    return of_file(call, named).extent if is_own else Extent()


@handler
def do_dataset_of(call: Call) -> Value:
    """A dataset in memory, from its rows or from a dict of its columns."""
    given = call.get("mapping") or v.PLAIN
    rows = containers.any_value(given) if "dict" in call.spec.facets else given
    length = rows.extent.length if rows.extent.length.level > GIVEN else UNIFORM
    row = Value(v.contents(containers.element(rows))).noted("raw")
    return v.many(row, Extent(length))._replace(notes=frozenset({_DATASET, _INDEXED}))


@handler
def do_dataset_stream(call: Call) -> Value:
    dataset = call.subject
    return v.many(containers.element(dataset), dataset.extent, v.STREAM).noted(_DATASET)


@handler
def do_dataset_map(call: Call) -> Value:
    dataset = call.subject
    if not _is_dataset(dataset):
        return _otherwise(call)
    if call.spec.member in ("batch", "iter", "skip"):
        dataset = dataset._replace(extent=dataset.extent.resized())
    if dataset.kind != v.STREAM or call.spec.member == "shuffle":
        return dataset.fresh()
    item = Value(v.contents(containers.element(dataset)))
    return dataset._replace(
        elem=item if call.spec.member in ("batch", "iter") else item.noted("raw")
    )


@handler
def do_dataset_take(call: Call) -> Value:
    dataset = call.subject
    if not _is_dataset(dataset):
        return _otherwise(call)
    extent = capped(dataset, call.at(0), call.site)
    return dataset._replace(extent=extent._replace(length=extent.length.assuming(_RUNS_OUT)))


@handler
def do_dataset_filter(call: Call) -> Value:
    dataset = call.subject
    if dataset.kind not in (v.STREAM, v.LIST) or not call.at(0).refs:
        return dataset.fresh() if _is_dataset(dataset) else _otherwise(call)
    return filtered(call, dataset, call.invoke(call.at(0), containers.element(dataset)))


@handler
def do_dataset_repeat(call: Call) -> Value:
    dataset, times = call.subject, call.get("num_times") or v.NONE
    if dataset.kind != v.STREAM:
        return dataset.fresh() if _is_dataset(dataset) else _otherwise(call)
    if times.is_none:
        return dataset._replace(extent=ENDLESS)
    extent = dataset.extent.resized()
    if times.kind != v.NUMBER or None in times.literals:
        extent = extent._replace(length=extent.length.doubted(call.site, "None repeats it forever"))
    return dataset._replace(extent=extent)


@handler
def do_dataset_select(call: Call) -> Value:
    indices = call.get("indices") or v.PLAIN
    if call.subject.kind in v.TENSORS or indices.kind < v.TUPLE or len(call.args) > 1:
        return _otherwise(call)
    return do_subset(call)._replace(notes=frozenset({_DATASET, _INDEXED}))


@handler
def do_dataset_union(call: Call) -> Value:
    parts = call.get(call.spec.params[0]) or v.PLAIN
    one = containers.any_value(parts)
    return one._replace(extent=one.extent.resized()) if parts.kind in v.SEQUENCES else one


@handler
def do_split_by_rank(call: Call) -> Value:
    """Deals a dataset out among the ranks, with no padding."""
    dataset = call.subject if call.receiver else call.get("dataset", 0) or v.PLAIN
    if call.receiver and (call.get("index") or v.PLAIN).content.cause != "rank":
        return dataset.fresh() if _is_dataset(dataset) else _otherwise(call)
    local = variation.source("data", call.site, "each rank reads its own items")
    item = localised(containers.element(dataset), local).noted("raw")
    note, extent = f"{call.name} gives the ranks shares of different lengths", dataset.extent
    if not extent.is_endless and not extent.length.traits & FITTED:
        extent = Extent(variation.source("data", call.site, note))
    kind = v.LIST if _INDEXED in dataset.notes else v.STREAM
    return v.many(item, extent, kind)._replace(notes=dataset.notes & {_INDEXED} | {_DATASET})
