"""Built-in functions that make and take iterables."""

from __future__ import annotations

from collections.abc import Callable

from collint.domain import extent as extents
from collint.domain import samples, variation
from collint.domain import values as v
from collint.domain.budgets import MAX_UNROLLED
from collint.domain.effects import Loop
from collint.domain.extent import ENDLESS, Extent
from collint.domain.leaves import localised
from collint.domain.values import Value
from collint.domain.variation import (
    FITTED,
    GIVEN,
    LEAST,
    MOST,
    MULTIPLE,
    PASS,
    SYNCED,
    UNIFORM,
    UNKNOWN,
)
from collint.index.symbols import Class
from collint.interpret import containers
from collint.interpret.assignments import set_attribute
from collint.interpret.calls import Call
from collint.interpret.iteration import consume, iterable
from collint.interpret.loop_statements import loop_over
from collint.interpret.loops import HELD, repeat
from collint.interpret.slices import range_of
from collint.interpret.subscripts import make_slice
from collint.interpret.truth import truth
from collint.libraries.registry import handler


def stream_of(call: Call, value: Value) -> Value:
    """An iterator over a value. It does what the value's own iterator does, when it is read."""
    source = iterable(call.frame, value, call.site)
    stream = containers.as_list(source, v.STREAM)._replace(pull=source.pull)
    if source.kind == v.ANY and source.extent.length.level == GIVEN:
        return stream._replace(refs=source.refs)  # An unknown iterable keeps its name.
    return stream


@handler
def do_range(call: Call) -> Value:
    return range_of(call.frame, call.args or [call.more_args or v.PLAIN], call.site)


@handler
def do_slice(call: Call) -> Value:
    bounds = [v.NONE, *call.args] if len(call.args) == 1 else call.args
    return make_slice(*[*bounds, v.NONE, v.NONE, v.NONE][:3])


@handler
def do_iter(call: Call) -> Value:
    if len(call.args) == 2:
        item = call.invoke(call.args[0])
        length = v.contents(item).doubted(call.site, "it ends when the callable says so")
        return v.many(item, Extent(length), v.STREAM)
    stream = stream_of(call, call.at(0))
    return (
        containers.loosened(stream)
        if call.name == "iter"
        else stream._replace(items=stream.items and stream.items[::-1])
    )


@handler
def do_list(call: Call) -> Value:
    kind = v.TUPLE if call.name == "tuple" else v.LIST
    if not call.args:
        return v.sequence((), kind)
    return containers.as_list(consume(call.frame, call.args[0], call.site), kind)


@handler
def do_progress(call: Call) -> Value:
    """A bar runs no `__iter__` until the loop does, which matters if only one rank has a bar."""
    given = call.given("iterable")
    if not given:
        return _counter(call)
    is_own = any(isinstance(obj.cls, Class) for obj in given.objects)
    return given if is_own else stream_of(call, given)


def _counter(call: Call) -> Value:
    """A bar that is turned off does not count."""
    bar = v.opaque(call.frame.new_object(call.site, call.name))
    is_off = v.contents(call.get("disable") or v.FALSE)
    if is_off.varies:
        count = is_off.through(call.site, "a bar that is disabled does not advance")
        set_attribute(call.frame, bar, "n", Value(count, v.NUMBER))
    return bar


@handler
def do_enumerate(call: Call) -> Value:
    source, start = stream_of(call, call.get("iterable", 0) or v.PLAIN), call.get("start", 1)
    if source.exact_items is not None and start is None:
        pairs = (
            v.sequence((v.literal(i), item), v.TUPLE) for i, item in enumerate(source.exact_items)
        )
        return source._replace(items=tuple(pairs))
    first = 0 if start is None else start.sample
    last = samples.apply(
        lambda size, at: size + at - 1, source.extent.sample or samples.SOME_LENGTH, first
    )
    offset = start.content if start and start.content.varies else UNIFORM
    index = Value(offset.plus(PASS), v.NUMBER, sample=None if isinstance(last, tuple) else last)
    return source._replace(
        items=None, elem=v.sequence((index, containers.element(source)), v.TUPLE)
    )


@handler
def do_zip(call: Call) -> Value:
    sources = [stream_of(call, each) for each in call.args]
    if call.more_args is not None or not sources:
        row = call.more_args or v.PLAIN
        rows = Extent(call.more_count)
        if columns := row.exact_items:
            return v.sequence(v.many(each, rows, v.TUPLE) for each in columns)
        column = v.many(containers.element(row), rows)
        return v.many(column, row.extent._replace(additions=0), v.STREAM)
    pull = tuple(effect for each in sources for effect in each.pull)
    known = [each.exact_items for each in sources]
    if call.name == "zip" and all(each is not None for each in known):
        pairs = (v.sequence(row, v.TUPLE) for row in zip(*filter(None, known), strict=False))
        return v.sequence(pairs, v.STREAM)._replace(pull=pull)
    tensors = known[0] if known[0] and all(e.kind in v.TENSORS for e in known[0]) else ()
    is_even = not any(each.extent.length.varies for each in sources)
    if call.name == "zip" and tensors and is_even and not pull:  # Each may be changed in place.
        others = [containers.element(each) for each in sources[1:]]
        return v.sequence((v.sequence((each, *others), v.TUPLE) for each in tensors), v.STREAM)
    finite = [each.extent for each in sources if not each.extent.is_endless]
    extent = finite[0] if finite else ENDLESS
    for other in finite[1:]:
        extent = extents.join(extent, other)
    if call.name == "zip" and any(each.length.level == UNKNOWN for each in finite):
        extent = extent._replace(length=extent.length.assuming("nothing else ends it sooner"))
    is_agreed = any(not e.length.varies and e.length.traits & SYNCED for e in finite)
    is_agreed |= call.name == "zip" and any(e.length.traits & LEAST for e in finite)
    # Zipped with a share that is rounded up, each rank's own is padded to that.
    even = [e.length for e in finite if call.name == "zip_longest" and not e.length.varies]
    is_agreed |= any(each.traits & (MOST | MULTIPLE) for each in even)
    if any(not each.traits & LEAST for each in even):
        extent = extent._replace(length=extent.length.doubted(call.site, "this may pad it"))
    if is_agreed and call.name != "product":
        extent = Extent(variation.AGREED.plus(FITTED))
    item = v.sequence((containers.element(each) for each in sources), v.TUPLE)
    notes = frozenset().union(*(each.notes for each in sources))
    return v.many(item, extent, v.STREAM)._replace(pull=pull, notes=notes)


@handler
def do_sorted(call: Call) -> Value:
    return in_order(call, containers.as_list(consume(call.frame, call.at(0), call.site)))


def in_order(call: Call, listed: Value) -> Value:
    """A key that only tells two kinds apart leaves the order within each kind as it was."""
    order = UNIFORM
    if (key := call.given("key")) is not None:
        item = containers.element(listed)
        rank = each_item(call, listed, lambda each: call.invoke(key, each))
        is_coarse = rank.kind == v.NUMBER and listed.extent.order.varies
        order = listed.extent.order.assuming("the sort key has ties") if is_coarse else UNIFORM
        if item.kind == v.TEXT and not item.content.varies and v.contents(rank).varies:
            order = v.contents(rank).through(call.site, "each rank sorts by its own values")
    return _ranked(call, listed)._replace(extent=listed.extent._replace(order=order))


def _ranked(call: Call, listed: Value) -> Value:
    """Of records that are sorted by a model's score, each rank has its own at any place."""
    fields = containers.element(listed).exact_items or ()
    score = next((e.content for e in fields if e.content.traits & variation.OUTPUT), UNIFORM)
    if not score.varies or listed.kind != v.LIST:
        return listed
    own = score.through(call.site, "each rank sorts by its own scores")
    record = localised(v.sequence(fields, v.TUPLE), own)
    return listed._replace(items=None, elem=record)


def each_item(call: Call, source: Value, compute: Callable[[Value], Value]) -> Value:
    """Run something for each item of a stream, and return what one such run gives."""
    item, results = containers.element(source), [v.PLAIN]

    def step() -> None:
        call.frame.effects += source.pull
        results[0] = compute(item)

    repeat(call.frame, loop_over(source, Loop(call.site, (), role="map")), step)
    call.frame.alive = True
    return results[0]


@handler
def do_map(call: Call) -> Value:
    sources = [stream_of(call, each) for each in call.args[1:]] or [v.PLAIN]
    rest = [containers.element(each) for each in sources[1:]]
    if (items := sources[0].exact_items) and len(items) <= MAX_UNROLLED:
        return v.sequence((call.invoke(call.at(0), item, *rest) for item in items), v.STREAM)
    result = each_item(call, sources[0], lambda item: call.invoke(call.at(0), item, *rest))
    return v.many(result, sources[0].extent, v.STREAM)._replace(notes=sources[0].notes)


@handler
def do_filter(call: Call) -> Value:
    source, test = stream_of(call, call.at(1)), call.at(0)
    kept = each_item(call, source, lambda item: item if test.is_none else call.invoke(test, item))
    return filtered(call, source, kept)._replace(pull=())


def filtered(call: Call, source: Value, kept: Value) -> Value:
    """What is left of a stream after a test of each item."""
    source = containers.loosened(source)
    if source.extent.is_endless:
        return source
    local = truth(call.frame, kept, call.site).variation
    whole = source.extent.resized().length
    whole = whole.doubted(call.site, HELD) if local.is_of_the_least else whole
    local = local.through(call.site, "how many items this keeps differs by rank")
    length = variation.join(whole, local if local.level >= UNKNOWN else UNIFORM)
    return source._replace(
        extent=source.extent._replace(length=length, sample=None, has_items=False)
    )


@handler
def do_as_builtin(call: Call) -> Value:
    """`x.__len__()` is `len(x)`."""
    frame, name = call.frame, call.spec.member.strip("_")
    builtin = v.reference(frame.machine.program.external(f"builtins.{name}"))
    return Call(frame, call.site, name, [call.subject]).run(builtin)
