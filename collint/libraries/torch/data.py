"""Datasets, samplers and loaders: how many batches each rank gets, and whether they are its own."""

from __future__ import annotations

from functools import partial

from collint.domain import samples, variation
from collint.domain import values as v
from collint.domain.constants import ANYTHING
from collint.domain.extent import SOME, Extent
from collint.domain.leaves import doubted, localised, mapped
from collint.domain.values import Value
from collint.domain.variation import FITTED, GIVEN, SAME, UNIFORM, Variation
from collint.interpret import containers
from collint.interpret.calls import Call, call_method
from collint.interpret.frame import BASE
from collint.interpret.iteration import (
    SELECTED_SOURCE,
    UNKNOWN_DATASET,
    UNKNOWN_SAMPLER,
    has_method,
    length,
)
from collint.interpret.odd_batches import COLLATING
from collint.libraries.python.iteration_tools import do_batched
from collint.libraries.python.iterators import stream_of
from collint.libraries.python.randomness import draw
from collint.libraries.registry import handler
from collint.libraries.torch.batches import collated, handed_on, made_from, transformed

_FITTED_COUNT = Value(Variation(SAME, FITTED), v.NUMBER)


def as_object(call: Call, stream: Value, fields: dict[str, Value] | None = None) -> Value:
    """An object of a library that yields the items of a stream."""
    made = call.new(call.spec.object or None, fields)
    extent = stream.extent._replace(sample=containers.size_of(stream._replace(refs=made.refs)))
    return stream._replace(refs=made.refs, literals=(), kind=v.STREAM, extent=extent)


def own_share(call: Call, source: Value, note: str) -> Value:
    """As many items on each rank, and different ones. A source that is uneven stays so."""
    rank = (call.get("rank") or v.PLAIN).content
    axes = rank.axes if rank.varies else variation.WHOLE_JOB
    local = variation.source("data", call.site, note, axes=axes)
    whole = source.extent.length.as_common(call.site)
    even = (
        Variation(SAME, variation.SIZED)
        if whole.level <= GIVEN
        else whole.through(call.site, "each rank divides its own length")
    )
    item = localised(containers.element(source), local)
    return v.many(item, Extent(even), v.STREAM)._replace(
        notes=source.notes & {"loader"}, pull=source.pull
    )


@handler
def do_even_sampler(call: Call) -> Value:
    dataset = call.get("dataset", 0) or v.PLAIN
    count = length(call.frame, dataset, call.site).content.minus(variation.COUNT)
    indices = own_share(
        call, v.many(v.FLAG, Extent(count)), "the sampler gives each rank its own items"
    )
    return as_object(call, indices, {"dataset": dataset, "num_samples": _FITTED_COUNT})


@handler
def do_rounded_sampler(call: Call) -> Value:
    """It pads the shares, unless the argument that the spec's `when` names is False."""
    sampler, option = do_even_sampler(call), call.spec.when
    if call.constant(option) is not False:
        return sampler
    note = f"with {option}=False, some ranks can get one more item"
    return sampler._replace(extent=Extent(variation.source("data", call.site, note)))


@handler
def do_total_size(call: Call) -> Value:
    return Value(Variation(SAME, FITTED), v.NUMBER, sample=samples.SOME_LENGTH * samples.RANKS)


@handler
def do_base_items(call: Call) -> Value:
    """A sampler yields `num_samples` items, which a subclass sets to do without padding."""
    items, count = call.field(BASE) or call.subject._replace(refs=()), call.field("num_samples")
    if count is None or not count.content.varies:
        return items
    own = count.content.through(call.site, "the sampler yields this many items", "data")
    return items._replace(extent=Extent(own.minus(FITTED | variation.COUNT)))


@handler
def do_loader(call: Call) -> Value:
    frame, dataset = call.frame, call.get("dataset") or v.PLAIN
    sampler = call.given("batch_sampler") or call.given("sampler")
    is_stream = dataset.kind == v.STREAM or any(
        has_method(frame, obj, "__iter__") for obj in dataset.objects
    )
    if sampler is None or (is_stream and None in sampler.literals):
        source = stream_of(call, dataset)
        order = _shuffled(call) if call.flag("shuffle") else UNIFORM
        item = _picked(call, containers.element(source), order)
        source = source if sampler is None else _or_by_sampler(call, source, dataset, sampler)
    else:
        source = stream_of(call, sampler)
        index = containers.element(source)
        index = containers.element(index) if index.kind >= v.TUPLE else index
        if (other := call.given("sampler")) and other is not sampler:  # An option picks one.
            index = v.derived((index, containers.element(stream_of(call, other))))
        item = _item_at(call, dataset, Value(v.contents(index), v.NUMBER))
    item = handed_on(call, transformed(item), is_collated=False)
    is_collated = bool(call.constant("batch_size", 1) is not None or call.given("batch_sampler"))
    if (collate := call.given("collate_fn")) is not None and collate.refs and not collate.literals:
        frame.modes, modes = frame.modes | {COLLATING}, frame.modes
        made = call.invoke(collate, v.many(item, Extent(has_items=True)) if is_collated else item)
        frame.modes = modes
        if _is_own(call, dataset) and None not in item.literals and not made.choice.varies:
            made = made._replace(literals=tuple(e for e in made.literals if e is not None))
        item = handed_on(call, made_from(made, item), is_collated=is_collated)
    elif is_collated:
        item = mapped(item, collated)
        if call.constant("batch_size", 1) != 1:
            item = item.noted("stacked")
    extent = _in_batches(call, source.extent._replace(additions=0, sample=None))
    batches = v.many(item, extent, v.STREAM)._replace(pull=source.pull).noted("loader")
    if extent.length.level == GIVEN and (sampler is not None or not is_stream):
        batches = batches._replace(
            extent=extent._replace(length=_unknown_length(call, sampler, dataset))
        )
    elif (
        sampler is not None
        and any(not obj.is_built for obj in dataset.objects)
        and _is_optional(sampler)
        and not extent.length.varies
    ):
        batches = batches._replace(
            extent=extent._replace(length=_unknown_length(call, None, dataset))
        )
    in_turn = v.many(v.FLAG, source.extent, v.STREAM) if extent.length.varies else v.PLAIN
    fields = {"dataset": dataset, "sampler": call.get("sampler") or in_turn}
    indices = v.many(v.many(v.FLAG), batches.extent, v.STREAM)
    fields["batch_sampler"] = call.given("batch_sampler") or indices
    fields["<shuffle>"] = call.get("shuffle") or v.FALSE
    return as_object(call, batches, fields)


def _or_by_sampler(call: Call, stream: Value, dataset: Value, sampler: Value) -> Value:
    """Where the dataset is a stream only in some runs, the sampler decides in the others."""
    if all(has_method(call.frame, obj, "__iter__") or not obj.is_built for obj in dataset.objects):
        return stream
    sampled = stream_of(call, sampler).extent.length
    length = sampled.assuming(SELECTED_SOURCE)
    extent = stream.extent._replace(length=variation.join(stream.extent.length, length))
    return stream._replace(extent=extent) if length.level >= variation.UNKNOWN else stream


def _shuffled(call: Call) -> Variation:
    """Ranks that all load the whole dataset get their own batches from their own seeds."""
    seed = draw(call, "torch", picks_data=True)
    return seed if seed.varies else UNIFORM


def _in_batches(call: Call, items: Extent) -> Extent:
    """As many items make as many batches only if those are of one size."""
    size = (call.get("batch_size") or v.PLAIN).content
    if not size.varies or items.is_endless:
        return items
    unequal = size.doubted(call.site, "the ranks' batches may differ in size, and so in number")
    return items._replace(length=variation.join(items.length, unequal))


def _is_optional(sampler: Value) -> bool:
    """Without its sampler, an unknown dataset may be a stream that splits itself."""
    return "absent" in sampler.notes or None in sampler.literals


def _unknown_length(call: Call, sampler: Value | None, dataset: Value) -> Variation:
    return variation.unknown(call.site, UNKNOWN_DATASET if sampler is None else UNKNOWN_SAMPLER)


def _is_own(call: Call, dataset: Value) -> bool:
    """Whether it is seen how the dataset makes a sample."""
    objects = dataset.objects
    return bool(objects) and all(has_method(call.frame, obj, "__getitem__") for obj in objects)


def _item_at(call: Call, dataset: Value, index: Value) -> Value:
    if _is_own(call, dataset):
        item = _loaded(call, dataset, index)
    else:
        item = containers.any_value(dataset)
    return _picked(call, item, index.content)


def _picked(call: Call, item: Value, index: Variation) -> Value:
    if not index.varies:
        return mapped(item, partial(_picked_by, index)) if index.level else item
    local = index.through(call.site, "so each rank loads its own batches")
    own = localised(item, local)
    return own.noted("raw") if own.kind in (v.ANY, v.DICT) else own


def _loaded(call: Call, dataset: Value, index: Value) -> Value:
    """A worker has a copy of the dataset, so that what it stores there is lost."""
    frame, before = call.frame, call.frame.snapshot().cells
    item = call_method(frame, dataset, "__getitem__", call.site, index)
    is_open = call.more_keywords is not None or "num_workers" not in call.spec.params
    has_workers = None if is_open and not call.get("num_workers") else call.flag("num_workers")
    if has_workers is False:
        return item
    for cell, new in [each for each in frame.cells.items() if each[0][0] in dataset.objects]:
        if (old := before.get(cell) or frame.inherited(cell)) and old is not new:
            missing = "a worker may have stored this in its own copy of the dataset"
            frame.write(cell, old if has_workers else doubted(new, call.site, missing))
    return item


def _picked_by(index: Variation, leaf: Value) -> Value:
    """What a sampler from out of sight picks is no better known than the sampler."""
    if leaf.kind != v.TENSOR:
        return leaf
    return leaf._replace(content=variation.join(leaf.content, index))


@handler
def do_collate(call: Call) -> Value:
    sample = containers.element(call.at(0))._replace(choice=UNIFORM, literals=ANYTHING)
    return mapped(sample, collated).noted("stacked")


@handler
def do_neighbourhoods(call: Call) -> Value:
    """A loader of subgraphs makes one batch for so many of the nodes that it starts from."""
    seeds = call.given("input_nodes") or v.PLAIN
    is_typed = seeds.kind == v.TUPLE and seeds.exact_items
    seeds = seeds.items[-1] if is_typed and seeds.items else seeds
    extent = seeds.extent.resized() if seeds.extent.length.level > GIVEN else SOME
    return as_object(call, v.many(Value(v.contents(seeds)), extent, v.STREAM).noted("loader"))


@handler
def do_tensor_dataset(call: Call) -> Value:
    rows = (containers.part_of(each)._replace(kind=v.TENSOR, refs=()) for each in call.args)
    extent = call.at(0).extent
    known = extent if extent.length.level != GIVEN else SOME
    return v.many(v.sequence(rows, v.TUPLE), known._replace(inner=UNIFORM))


@handler
def do_indices(call: Call) -> Value:
    drawn = call.given("num_samples") or length(call.frame, call.subject, call.site)
    count = drawn.content.minus(variation.COUNT)
    return v.many(v.FLAG, Extent(count if count.level != GIVEN else UNIFORM), v.STREAM)


@handler
def do_random_indices(call: Call) -> Value:
    return do_indices(call)._replace(elem=Value(_shuffled(call), v.NUMBER))


@handler
def do_batch_sampler(call: Call) -> Value:
    sampler = call.get("sampler") or v.PLAIN
    if call.instance is not None:
        call.new(fields={"sampler": sampler})
    return do_batched(call.with_args([sampler]))


@handler
def do_same_length(call: Call) -> Value:
    return call.subject.fresh()


@handler
def do_end_to_end(call: Call) -> Value:
    parts = stream_of(call, call.subject)
    joined = stream_of(call, containers.element(parts))
    total = variation.join(parts.extent.length, joined.extent.length)
    kind = v.STREAM if call.name == "ChainDataset" else v.LIST
    extent = joined.extent.resized()._replace(length=total.minus(FITTED))
    return containers.loosened(joined)._replace(kind=kind, refs=(), extent=extent)


@handler
def do_subset(call: Call) -> Value:
    indices = stream_of(call, call.get("indices") or v.PLAIN)
    index = Value(v.contents(containers.element(indices)), v.NUMBER)
    return v.many(_item_at(call, call.subject, index), indices.extent)
