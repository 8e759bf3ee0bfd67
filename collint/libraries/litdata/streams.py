"""litdata gives each rank as many samples, unless it is told to keep the last ones."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.extent import Extent
from collint.domain.values import Value
from collint.interpret import containers
from collint.interpret.calls import Call
from collint.libraries.python.iterators import stream_of
from collint.libraries.registry import handler
from collint.libraries.torch.data import as_object

_EVEN = Extent(variation.UNIFORM.plus(variation.FITTED))


def _samples(call: Call, otherwise: Extent) -> Value:
    """`otherwise` is the extent if this call says nothing of `drop_last`."""
    extent = otherwise if call.given("drop_last") is None else _EVEN
    if call.constant("drop_last") is False:
        note = "with drop_last=False, some ranks can get more samples"
        extent = Extent(
            variation.source("data", call.site, note, "the samples do not divide evenly")
        )
    sample = Value(variation.source("data", call.site, "each rank streams its own samples"))
    return as_object(call, v.many(sample, extent, v.STREAM))


@handler
def do_lit_dataset(call: Call) -> Value:
    return _samples(call, _EVEN)


@handler
def do_lit_combined(call: Call) -> Value:
    return _samples(call, containers.any_value(call.get("datasets") or v.PLAIN).extent)


@handler
def do_lit_loader(call: Call) -> Value:
    """Its `drop_last` overrules the dataset's."""
    return _samples(call, stream_of(call, call.get("dataset") or v.PLAIN).extent).noted("loader")
