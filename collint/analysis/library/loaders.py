"""Samplers, loaders and dataset splits: whether every rank gets as many batches."""

from __future__ import annotations

from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import element, sequence
from collint.analysis.domain.values import NO_CONST, OPAQUE, PLAIN, Value, Why, content, derived
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.iteration import stream
from collint.analysis.library.builtins import callback, filtered, first
from collint.analysis.library.randomness import local_draw
from collint.analysis.program import members
from collint.analysis.program.models import Model
from collint.analysis.program.symbols import Instance


def local_batch(why: Why) -> Value:
    return Value(f.DATA | f.NULLABLE, why)


def _items(*sources: Value) -> Value:
    """Something that is computed from these values, or from the items of the streams among them."""
    return derived(
        *[element(each) if each.flags & (f.STREAM | f.LAZY) else each for each in sources]
    )


def do_even_sampler(call: Call, model: Model) -> Value:
    """Each rank gets different indices, but equally many."""
    dataset = stream(call.frame, call.get("dataset") or PLAIN, call.line)
    why = call.why("each rank samples different items")
    index = Value(f.DATA | f.SCALAR | f.NUMBER | f.RAW, why)  # It picks a raw sample.
    if dataset.flags & f.LENGTH:
        return sequence(f.STREAM, dataset, index)
    return Value(f.STREAM | f.EVEN, elem=index)


def do_loader(call: Call, model: Model) -> Value:
    frame, dataset = call.frame, call.get("dataset") or OPAQUE
    samples = stream(frame, dataset, call.line)
    sampler = call.given("batch_sampler") or call.given("sampler")
    extent = samples if sampler is None else stream(frame, sampler, call.line)
    if call.more_keywords is not None and sampler is None and not samples.flags & f.GENERATOR:
        extent = extent.plus(f.UNKNOWN)
    flags, why = content(_items(samples, extent))
    if extent.flags & f.LENGTH:
        flags, why = flags | f.DATA, why or extent.why
    elif call.const("shuffle") is True and not flags & f.VARYING:
        drawn, why = local_draw(call, model)
        flags |= drawn
    if flags & f.VARYING:
        item = _collated(call, call.why("each rank loads different data", why))
    else:
        item = OPAQUE if flags & f.UNKNOWN or dataset.refs else PLAIN
    loader = sequence(f.STREAM, extent, item).minus(f.MICRO | f.ORDER | f.FITTED | f.REMAINDER)
    loader.entries = {".dataset": dataset, ".sampler": sampler or PLAIN}
    return loader


def _collated(call: Call, why: Why) -> Value:
    batch = local_batch(why)
    sample = batch.plus(f.RAW)
    collate = call.given("collate_fn")
    if call.const("batch_size", 1) is None and call.given("batch_sampler") is None:
        return sample
    if collate is None or not collate.refs:
        return batch
    collated = callback(call, collate, Value(f.LIST, elem=sample))
    is_uncollated = collated.elem is not None and collated.elem.flags & f.RAW
    if (
        is_uncollated
        or collated.flags & (f.NONE | f.LENGTH | f.WIDTH)
        or collated.entries
        or collated.items
    ):
        return collated.plus(f.DATA, collated.why or why)
    return batch


def do_same_length(call: Call, model: Model) -> Value:
    """A dataset or sampler that is as long as the one that it is made from."""
    is_method = model.of == "self" and call.receiver is not None
    items = stream(call.frame, (call.receiver if is_method else None) or first(call), call.line)
    if is_method and not items.flags & f.STREAM:
        return derived(items, *call.values()).plus(f.NULLABLE | items.flags & f.LENGTH, items.why)
    result = sequence(f.STREAM if is_method else f.LIST, items, _items(*call.values(), items))
    result.refs = items.refs if is_method else ()
    return result


def do_subset(call: Call, model: Model) -> Value:
    indices = stream(call.frame, call.get("indices") or OPAQUE, call.line)
    flags, why = content(_items(indices))
    item = (
        local_batch(call.why("each rank keeps different items", why))
        if flags & f.VARYING
        else OPAQUE
    )
    return sequence(f.LIST, indices, item)


def do_split_by_rank(call: Call, model: Model) -> Value:
    """Deals a dataset out among the ranks, with no padding."""
    dataset = call.get("dataset") or call.receiver or OPAQUE
    if call.name == "shard" and not derived(*call.values()).flags & f.RANK:
        return dataset.plus(f.UNKNOWN)
    why = call.why(f"{call.name} gives the ranks shares of different lengths")
    item = local_batch(call.why("each rank reads different data")).plus(f.RAW)
    if dataset.flags & (f.ENDLESS | f.FITTED):
        return Value(f.STREAM | dataset.flags & f.ENDLESS, elem=item)
    return Value(f.STREAM | f.LENGTH, why, elem=item)


def do_split_between(call: Call, model: Model) -> Value:
    inputs = call.get("inputs") or OPAQUE
    item = element(inputs).without_const().plus(f.DATA, call.why("each rank gets different items"))
    if call.const("apply_padding", False) is not False or inputs.flags & f.FITTED:
        return Value(f.LIST | f.EVEN, elem=item)
    why = call.why("split without apply_padding, so the first ranks can get one item more")
    if inputs.flags & f.DICT:
        return Value(f.DICT, elem=Value(f.LIST | f.LENGTH, why, elem=item))
    return Value(f.LIST | f.LENGTH, why, elem=item)


def do_dataset_filter(call: Call, model: Model) -> Value:
    dataset = call.receiver or OPAQUE
    if not dataset.flags & f.STREAM or not call.args:
        return derived(dataset, kind=f.NULLABLE)
    return filtered(call, dataset, call.args[0])


def do_dataset_repeat(call: Call, model: Model) -> Value:
    dataset = call.receiver or OPAQUE
    if not dataset.flags & f.STREAM:
        return derived(dataset, kind=f.NULLABLE)
    is_endless = first(call).const in (None, NO_CONST) or not call.args
    return dataset.minus(f.LENGTH).plus(f.ENDLESS) if is_endless else dataset


def do_synced_iter(call: Call, model: Model) -> Value:
    items = stream(call.frame, first(call), call.line)
    item = element(items)
    if call.name == "padded_iter":
        is_real = Value(f.SCALAR | f.DATA | f.COUNT, call.why("false on ranks that have run out"))
        item = Value(f.LIST, items=(item, is_real))
    return Value(f.STREAM | f.EVEN | items.flags & f.ENDLESS, elem=item)


def is_iterable_style(call: Call, loader: Value) -> bool:
    dataset = loader.entry(".dataset")
    if dataset is None:
        return False
    project = call.frame.engine.project
    classes = [ref.cls for ref in dataset.refs if isinstance(ref, Instance)]
    return any(members.member(project, cls, "__iter__") for cls in classes)


def distributed(call: Call, loader: Value, *, evens: bool) -> Value:
    """A loader after a framework has given each rank its own part of the batches."""
    result = loader.plus(0 if loader.flags & f.STREAM else f.LAZY)
    item = element(loader)
    if not item.flags & f.DATA:
        result.elem = local_batch(call.why("each rank loads different data"))
    if evens and not loader.flags & f.LENGTH:
        result.flags = result.flags & ~f.UNKNOWN | f.EVEN
    return result
