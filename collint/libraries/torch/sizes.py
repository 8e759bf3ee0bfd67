"""Operations that read the size of a tensor, or cut it into parts whose size may differ by rank."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.extent import SOME, Extent
from collint.domain.objects import ELEMENT
from collint.domain.values import Value
from collint.domain.variation import (
    COUNT,
    FITTED,
    GIVEN,
    OUTPUT,
    PROVEN,
    UNIFORM,
    UNKNOWN,
    Variation,
)
from collint.interpret import containers
from collint.interpret.aliases import mutate
from collint.interpret.arithmetic import as_tensor, elementwise
from collint.interpret.calls import Call
from collint.interpret.divisibility import is_asserted_to_divide
from collint.interpret.subscripts import dimension, masked
from collint.libraries.python.randomness import shape_of
from collint.libraries.python.text import folded
from collint.libraries.registry import handler
from collint.libraries.torch.tensors import subject_of


@handler
def do_select(call: Call) -> Value:
    value = subject_of(call)
    mask = call.others[0] if call.name == "masked_select" and call.others else value
    selected = masked(value, mask, call.site)
    if call.name.startswith("unique"):
        length = containers.keyed(selected.extent.length)
        return selected._replace(extent=Extent(length))
    return v.many(selected, SOME, v.TUPLE) if call.flag("as_tuple") else selected


@handler
def do_spaced(call: Call) -> Value:
    """`linspace`. With a point for each rank, it gives the bounds of their shares."""
    stop, count = call.at(1).content, (call.get("num") or call.get("steps") or v.PLAIN).content
    spaced = v.derived(call.operands).content
    is_spread = count.traits & FITTED and not stop.traits & FITTED
    return Value(spaced.plus(variation.SPREAD if is_spread else 0), v.TENSOR)


@handler
def do_bincount(call: Call) -> Value:
    """It has a bin for each value up to the largest. A `minlength` is taken to cover them all."""
    values = subject_of(call)
    counts = v.derived((values, *call.others), v.TENSOR)
    if call.given("minlength") is not None or not values.content.varies:
        return counts
    largest = values.content.through(call.site, "without minlength, the largest value sizes it")
    return counts._replace(extent=Extent(largest.assuming("the largest values differ")))


@handler
def do_where(call: Call) -> Value:
    if len(call.args) == 1:
        mask = subject_of(call)
        return v.many(masked(mask, mask, call.site), SOME, v.TUPLE)
    return elementwise(tuple(call.args))


@handler
def do_shape(call: Call) -> Value:
    value = call.subject
    known = value.extent.length.level != GIVEN and value.kind < v.TUPLE
    extent = (
        value.extent
        if known
        else value.extent._replace(length=UNIFORM, sample=containers.size_of(value))
    )
    if _is_of_a_batch(value):
        extent = extent._replace(inner=extent.inner.plus(variation.WIDTH))
    shape = Value(kind=v.SHAPE, extent=extent._replace(additions=0))
    which = call.keywords.get("dim") or next(iter(call.others), None)
    return shape if which is None else dimension(shape, which)


def _is_of_a_batch(value: Value) -> bool:
    """A rank's own input, or a field of an item that comes from out of sight."""
    content = value.content
    if content.level == GIVEN:
        return any(obj.parent and obj.parent.name == ELEMENT for obj in value.objects)
    return content.level == PROVEN and content.cause == "data" and not content.traits & OUTPUT


@handler
def do_numel(call: Call) -> Value:
    if (shard := _size_of_a_shard(call)) is not None:
        return Value(shard, v.NUMBER)
    extent = call.subject.extent
    size = variation.join(extent.length, extent.inner)
    return Value(size.plus(COUNT) if size.level >= UNKNOWN else UNIFORM, v.NUMBER)


def _size_of_a_shard(call: Call) -> Variation | None:
    """FSDP1 cuts through the parameters that it has flattened, wherever the equal shares end."""
    for each in () if "gathered" in call.frame.modes else call.subject.sharding:
        if "originals" in each.options:
            note = "each rank has its own piece of a parameter, which can be empty"
            local = variation.source("data", call.site, note, "the parameters are sharded here")
            return local.under(each.premises)
    return None


@handler
def do_resize(call: Call) -> Value:
    """It repeats or cuts an array to a given length."""
    extent = containers.extent_of(
        call.get("new_shape") or v.PLAIN, call.site, "it is resized to this"
    )
    return Value(v.contents(call.subject), v.TENSOR, extent=extent)


@handler
def do_resize_in_place(call: Call) -> Value:
    resized = call.subject._replace(extent=shape_of(call))
    mutate(call.frame, call.subject, resized)
    return resized


@handler
def do_pick_rows(call: Call) -> Value:
    value, index = subject_of(call), call.keywords.get("index") or (call.others or [v.PLAIN])[-1]
    along = call.keywords.get("dim") or (call.others or [v.PLAIN])[0]
    length = (index if along.constant == 0 else value).extent.length
    picked = v.derived((value, index), v.TENSOR)
    return picked._replace(extent=Extent(length)) if length.level >= UNKNOWN else picked


@handler
def do_tolist(call: Call) -> Value:
    value = as_tensor(call.subject, call.site)
    extent = value.extent.as_seen()
    item = Value(value.content, extent=Extent(extent.inner))
    if (
        value.content.cause == "data"
        and value.extent.length.varies is False
        and not extent.inner.varies
    ):
        ragged = (
            value.content.assuming("its rows differ in length") if "raw" in value.notes else UNIFORM
        )
        item = item._replace(extent=Extent(ragged))
    return v.many(item, extent._replace(inner=UNIFORM, additions=0))


@handler
def do_split(call: Call) -> Value:
    value = call.subject
    if (words := folded(call)) is not None:
        return words
    if value.kind == v.TEXT or any(each.kind == v.TEXT for each in call.others):
        local = value.content.assuming("the texts have different numbers of parts")
        if local.cause != "data":
            local = local.doubted(call.site, "how many parts this text has is not known")
        return v.many(
            Value(value.content, v.TEXT), Extent(local if local.level >= UNKNOWN else UNIFORM)
        )
    size = (call.others or [v.FLAG])[0]
    piece = Value(
        value.content, v.TENSOR, extent=Extent(inner=value.extent.inner), graph=value.graph
    ).viewing(value)
    if size.kind >= v.TUPLE:
        return v.many(piece, size.extent._replace(additions=0), v.TUPLE)
    along_rows = _dimension_cut(call) == 0
    whole = value.extent.resized().length if along_rows else value.extent.inner
    length = variation.join(whole, size.content)
    if size.content.traits & variation.MOST and not whole.traits & FITTED:
        piece = _as_share(call, piece)  # The size was rounded up, so the last rank's is shorter.
    elif not length.varies:
        piece = piece._replace(extent=piece.extent._replace(length=UNIFORM.plus(FITTED)))
    return v.many(piece, Extent(length if length.level != GIVEN else UNIFORM), v.TUPLE)


@handler
def do_chunk(call: Call) -> Value:
    """A given number of pieces, of which the last ones can be shorter."""
    value, count = call.subject, (call.others or [call.get("chunks") or v.FLAG])[0]
    extent = containers.extent_of(count, call.site, "it is cut into this many pieces")
    divides = is_asserted_to_divide(call.frame, value)
    fitted = FITTED if divides else value.extent.length.traits & FITTED
    piece = Value(
        value.content,
        v.TENSOR,
        extent=Extent(value.extent.length, inner=value.extent.inner),
        graph=value.graph,
    ).viewing(value)
    if value.kind >= v.TUPLE:
        piece = v.many(containers.element(value), piece.extent)
    if piece.extent.length.level == GIVEN:
        piece = piece._replace(extent=piece.extent._replace(length=UNIFORM.plus(fitted)))
    return v.many(piece if fitted else _as_share(call, piece), extent, v.TUPLE)


def _dimension_cut(call: Call) -> object:
    named = call.keywords.get("dim") or call.keywords.get("axis")
    return (named or (*call.others[1:], v.literal(0))[0]).constant


def _as_share(call: Call, piece: Value) -> Value:
    """A piece that can be smaller than the others, in the dimension that is cut."""
    has_all_rows = _dimension_cut(call) not in (0, OTHER)
    return (piece.noted("columns") if has_all_rows else piece).noted("share")
