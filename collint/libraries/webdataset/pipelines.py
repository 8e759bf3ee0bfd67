"""How many samples a pipeline gives each rank. `split_by_node` deals out whole shards by stride."""

from __future__ import annotations

from collections.abc import Iterable

from collint.domain import values as v
from collint.domain import variation
from collint.domain.extent import ENDLESS, Extent
from collint.domain.values import Value
from collint.domain.variation import FITTED
from collint.index.symbols import External
from collint.interpret import containers
from collint.interpret.aliases import mutate
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.slices import capped
from collint.interpret.truth import truth
from collint.libraries.python.iterators import stream_of
from collint.libraries.registry import handler
from collint.libraries.torch.data import as_object

_LENGTH = "<length>"


def _dealt(call: Call) -> Extent:
    note = "split_by_node deals out whole shards, and some ranks can get more samples"
    return Extent(variation.source("data", call.site, note, "the shards do not divide evenly"))


def _splits(stages: Iterable[Value | None]) -> bool:
    refs = (ref for stage in stages if stage for ref in stage.refs)
    return any(isinstance(r, External) and r.spec and r.spec.does == "web_split" for r in refs)


def _samples(call: Call, extent: Extent) -> Value:
    sample = Value(variation.source("data", call.site, "each rank reads its own shards"))
    return v.many(sample, extent, v.STREAM)


def _unknown(call: Call) -> Extent:
    return Extent(variation.unknown(call.site, "how its shards are shared out is not known"))


@handler
def do_web_split(call: Call) -> Value:
    return containers.loosened(containers.as_list(call.subject, v.STREAM))._replace(
        extent=_dealt(call)
    )


@handler
def do_web_dataset(call: Call) -> Value:
    urls = (call.get("urls") or v.PLAIN).extent
    finite = urls if urls.length.varies else _unknown(call)
    if _splits([call.get("nodesplitter")]):
        finite = _dealt(call)
    resampled = v.TRUE if call.constant("mode") == "resampled" else call.get("resampled")
    found = branch(
        call.frame,
        truth(call.frame, resampled or v.FALSE, call.site),
        lambda: _samples(call, ENDLESS),
        lambda: _samples(call, finite),
    )
    return as_object(call, found or v.PLAIN)


@handler
def do_web_pipeline(call: Call) -> Value:
    stages = [part for each in call.operands for part in (list(each.parts()) or [each])]
    first = call.at(0)
    source = first.items[0] if first.items else first
    if source.extent.is_endless:
        return as_object(call, _samples(call, ENDLESS))
    extent = source.extent if source.extent.length.varies else _unknown(call)
    return as_object(
        call, _samples(call, _dealt(call) if _splits([*call.operands, *stages]) else extent)
    )


def _resized(call: Call, extent: Extent) -> Value:
    """These methods change the pipeline itself, and return it."""
    changed = call.subject._replace(extent=extent)
    mutate(call.frame, call.subject, changed)
    return changed


@handler
def do_web_compose(call: Call) -> Value:
    if call.subject.extent.is_endless or not _splits(call.args):
        return call.subject.fresh()
    if call.spec.member == "append":
        return _resized(call, _dealt(call))
    return call.subject._replace(extent=_dealt(call))


def _cut_at(call: Call, count: Value) -> Extent:
    if count.content.varies:
        return containers.extent_of(count, call.site, "it is cut to this length")
    return Extent(variation.UNIFORM.plus(FITTED))


@handler
def do_web_epoch(call: Call) -> Value:
    """It starts the source again as often as it takes."""
    return _resized(call, _cut_at(call, v.derived(call.operands[1:])))


@handler
def do_web_repeat(call: Call) -> Value:
    epochs, batches = call.get("nepochs"), call.get("nbatches")
    if batches is not None:
        return _resized(call, _cut_at(call, batches))
    if epochs is None or epochs.constant == -1:
        return _resized(call, ENDLESS)
    return call.subject


@handler
def do_web_with_length(call: Call) -> Value:
    """It only sets what `len` says, however many samples there are."""
    for obj in call.subject.objects:
        call.frame.write((obj, _LENGTH), call.get("n") or v.PLAIN)
    return call.subject


@handler
def do_web_length(call: Call) -> Value:
    return Value((call.field(_LENGTH) or v.PLAIN).content, v.NUMBER).noted("length")


@handler
def do_web_slice(call: Call) -> Value:
    """Cutting a pipeline short, often after `repeat`, is how its users even it out."""
    extent = capped(call.subject, call.at(len(call.args) > 1), call.site)
    length = extent.length.doubted(call.site, "every rank may have enough for this slice")
    return call.subject._replace(extent=extent._replace(length=length))


@handler
def do_mix(call: Call) -> Value:
    """It is as uneven as any of its sources."""
    return stream_of(call, containers.element(call.get("datasets") or v.PLAIN))
