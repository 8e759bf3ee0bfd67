"""What Lightning makes of a loader."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.leaves import localised
from collint.domain.values import Value
from collint.interpret import containers
from collint.interpret.calls import Call
from collint.libraries.python.iterators import stream_of


def own_batches(call: Call, loader: Value) -> Value:
    """Each rank gets batches of its own. Lightning evens out no loader that is uneven."""
    stream = containers.loosened(stream_of(call, loader))
    local = variation.source("data", call.site, "Lightning gives each rank its own batches")
    batches = stream._replace(elem=localised(containers.element(stream), local))
    return batches._replace(refs=loader.refs, literals=loader.literals).noted("loader")


def each_loader(given: Value) -> list[Value]:
    """A hook or an argument may give several loaders, in a list or a dict."""
    parts = list(given.parts()) if given.kind in (v.LIST, v.TUPLE, v.DICT) else []
    return [part for part in parts if part.kind == v.STREAM or part.objects] or [given]
