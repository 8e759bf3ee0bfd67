"""`itertools`, and `functools.reduce`."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.extent import ENDLESS, Extent
from collint.domain.values import Value
from collint.domain.variation import PASS, UNIFORM
from collint.interpret import containers
from collint.interpret.calls import Call
from collint.interpret.iteration import consume
from collint.interpret.slices import sliced
from collint.libraries.python.iterators import do_slice, each_item, filtered, stream_of
from collint.libraries.registry import handler


@handler
def do_islice(call: Call) -> Value:
    source = stream_of(call, call.at(0))
    start, stop, step = do_slice(call.with_args(call.args[1:])).items or (v.NONE,) * 3
    whole = containers.loosened(source)
    part = sliced(call.frame, whole, start, stop, step, site=call.site)
    item = part.elem if start.content.varies else whole.elem
    return whole._replace(extent=part.extent, elem=item, refs=())


@handler
def do_chain(call: Call) -> Value:
    if call.name == "from_iterable" or call.more_args is not None:
        spread = call.more_args and v.many(call.more_args, Extent(call.more_count))
        outer = spread or stream_of(call, call.at(0))
        inner = stream_of(call, containers.element(outer))
        length = variation.join(outer.extent.length, inner.extent.length).over_all_bins(call.site)
        is_endless = outer.extent.is_endless or inner.extent.is_endless
        extent = ENDLESS if is_endless else Extent(length)
        return containers.loosened(inner)._replace(extent=extent, pull=outer.pull + inner.pull)
    sources = [stream_of(call, each) for each in call.args]
    whole = sources[0] if sources else v.sequence((), v.STREAM)
    for each in sources[1:]:
        whole = containers.concatenated(whole, each, call.site)
    return whole._replace(pull=tuple(effect for each in sources for effect in each.pull))


@handler
def do_endless(call: Call) -> Value:
    if call.name == "count":
        return v.many(Value(UNIFORM.plus(PASS), v.NUMBER), ENDLESS, v.STREAM)
    if call.name == "repeat":
        times = call.get("times", 1)
        extent = (
            containers.extent_of(times, call.site, "it is repeated this often")
            if times
            else ENDLESS
        )
        return v.many(call.at(0), extent, v.STREAM)
    return containers.loosened(stream_of(call, call.at(0)))._replace(extent=ENDLESS, refs=())


@handler
def do_batched(call: Call) -> Value:
    source = stream_of(call, call.at(0))
    batch = v.many(containers.element(source), Extent(has_items=True), v.TUPLE)
    return source._replace(items=None, elem=batch, extent=source.extent.resized())


@handler
def do_groupby(call: Call) -> Value:
    source = stream_of(call, call.at(0))
    item = containers.element(source)
    key = call.invoke(picker, item) if (picker := call.get("key", 1)) else item
    local = v.contents(key).through(call.site, "each rank finds its own groups")
    extent = Extent(variation.join(source.extent.length, local if local.varies else UNIFORM))
    return v.many(v.sequence((key, v.many(item, extent)), v.TUPLE), extent, v.STREAM)


@handler
def do_running(call: Call) -> Value:
    """`pairwise` and `accumulate`, which yield about one item for each that they take."""
    source = containers.loosened(stream_of(call, call.at(0)))
    item = containers.element(source)
    item = v.sequence((item, item), v.TUPLE) if call.name == "pairwise" else v.derived([item])
    return source._replace(elem=item, refs=(), extent=source.extent.resized())


@handler
def do_tee(call: Call) -> Value:
    return v.many(stream_of(call, call.at(0)), kind=v.TUPLE)


@handler
def do_starmap(call: Call) -> Value:
    def compute(row: Value) -> Value:
        return call.invoke(call.at(0), *row.exact_items or [containers.element(row)])

    source = stream_of(call, call.at(1))
    return v.many(each_item(call, source, compute), source.extent, v.STREAM)


@handler
def do_compress(call: Call) -> Value:
    selectors = consume(call.frame, call.at(1), call.site)
    return filtered(call, stream_of(call, call.at(0)), containers.element(selectors))


@handler
def do_accumulate(call: Call) -> Value:
    """`functools.reduce`."""
    source = stream_of(call, call.at(1))
    start = call.get("initial", 2) or containers.element(source)
    return each_item(call, source, lambda item: call.invoke(call.at(0), start, item))
