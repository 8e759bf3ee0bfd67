"""Slices and ranges: how splitting by rank makes lengths differ, and how a limit evens them."""

from __future__ import annotations

from collint.domain import samples, variation
from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.extent import SOME, Extent
from collint.domain.leaves import localised, own_sample
from collint.domain.samples import RANKS, Sample
from collint.domain.values import Value
from collint.domain.variation import (
    FITTED,
    GIVEN,
    LEAST,
    MOST,
    MULTIPLE,
    PASS,
    SAME,
    SYNCED,
    UNIFORM,
    Variation,
)
from collint.domain.witness import Site
from collint.interpret import containers
from collint.interpret.arithmetic import binary, sample_of
from collint.interpret.containers import part_of, size_of
from collint.interpret.divisibility import is_asserted_to_divide, may_be_asserted_to_divide
from collint.interpret.frame import Frame


def sliced(
    frame: Frame, value: Value, start: Value, stop: Value, step: Value, *, site: Site
) -> Value:
    bounds = [each.constant for each in (start, stop, step)]
    items = value.exact_items
    indices = [each for each in bounds if each is None or isinstance(each, int)]
    if items is not None and indices == bounds:
        kept = items[slice(*indices)] if bounds[2] != 0 else ()
        return v.sequence(kept, value.kind)
    if value.kind == v.TEXT:
        return v.derived((value, start, stop), v.TEXT)
    if value.kind == v.SHAPE:
        return value._replace(extent=Extent(inner=value.extent.inner)) if bounds[0] else value
    extent = _extent_of(frame, value, start, stop, step, site)
    is_tensor = value.kind in v.TENSORS or (value.kind == v.ANY and not value.refs)
    result = value._replace(extent=extent).viewing(value)
    if not is_tensor:
        item = containers.element(value) if value.kind != v.ANY else part_of(value)
        if item.kind == v.DICT and step.constant not in (None, 1, -1):
            item = item.fresh()  # What is done to these is not done to the others.
        result = v.many(item, extent)._replace(notes=value.notes & {"loader"})
    if start.content.varies:
        own = start.content.through(site, "each rank takes its own part", "data")
        if _may_pass_the_end(value, start, stop):
            result = result.noted("window")
        if result.elem is not None and _is_a_record(result.elem):
            return result._replace(elem=own_sample(result.elem, own.minus(FITTED)))
        return localised(result, own.minus(FITTED))._replace(extent=extent)
    if "size" in step.notes and start.content.traits & PASS and stop.is_none:
        # One of the parts that are dealt out, of which each rank may later pick its own.
        local = start._replace(content=variation.source("rank", site, ""))
        if _dealt(frame, value, local, step, site).varies:
            return result.noted("share")
    is_window = start.content.traits & PASS and stop.content.traits & (MOST | MULTIPLE) == MOST
    if is_window and not value.extent.length.traits & FITTED:
        return result.noted("share")  # The last one is shorter.
    return result


def _may_pass_the_end(whole: Value, start: Value, stop: Value) -> bool:
    """Whether a part moves on with each pass, through something that was not padded for that."""
    is_moving = start.content.traits & stop.content.traits & PASS
    size, ends = size_of(whole), stop.sample
    is_within = isinstance(ends, tuple) and isinstance(size, int) and max(ends) <= size
    return bool(is_moving) and not is_within and not whole.extent.length.traits & FITTED


def _is_a_record(item: Value) -> bool:
    is_unknown = all(obj.cls is None and not obj.is_touched for obj in item.objects)
    return item.kind == v.ANY and bool(item.objects) and is_unknown and not item.sharding


def _extent_of(
    frame: Frame, value: Value, start: Value, stop: Value, step: Value, site: Site
) -> Extent:
    whole = value.extent
    shape = Extent(order=whole.order, inner=whole.inner)
    if not stop.is_none and stop.constant != 0 and start.constant in (None, 0):
        value = value._replace(extent=capped(value, stop, site))
        if step.constant in (None, 1):
            return value.extent
    elif start.is_none and step.constant in (None, 1, -1):
        return whole._replace(additions=0)
    if whole.is_endless and stop.is_none:
        return whole
    if stop.is_none and start.constant == -1:
        return shape
    if start.content.varies and step.constant not in (None, 1):
        if not stop.is_none:
            value = value._replace(extent=capped(value, stop, site))
        return shape._replace(length=_dealt(frame, value, start, step, site))
    if start.content.varies or stop.content.varies:
        length, sample = _between(value, start, stop, site)
        return shape._replace(length=length, sample=sample)
    # A window at the same place on every rank is only cut short at the end of the data.
    bounds = variation.join(start.content, stop.content).minus(PASS)
    if stop.is_none and bounds.traits & SYNCED:
        return shape._replace(length=whole.length.doubted(site, "it may keep an agreed number"))
    if stop.is_none or start.is_none:
        return shape._replace(length=variation.join(whole.length, bounds))
    missing = "the data may end inside this window"
    return shape._replace(length=variation.join(whole.length.doubted(site, missing), bounds))


def capped(value: Value, limit: Value, site: Site) -> Extent:
    """At most `limit` items. Only a limit that the ranks have agreed makes lengths equal."""
    whole, bound = value.extent, sample_of(limit)
    if limit.content.varies or limit.content.traits & variation.GAP:
        return containers.extent_of(limit, site, "it is cut to this length")._replace(
            inner=whole.inner
        )
    if whole.length.varies and limit.content.traits & (SYNCED | LEAST) == SYNCED:
        missing = "the shorter shares are not seen to reach this count"
        return Extent(whole.length.doubted(site, missing), None, whole.order, whole.inner)
    if whole.is_endless or (whole.length.varies and limit.content.traits & (FITTED | SYNCED)):
        return Extent(limit.content.plus(FITTED), bound, whole.order, whole.inner)
    if whole.length.varies and "filled" in value.notes:
        length = whole.length.doubted(site, "it may have been filled up to this limit")
        return Extent(length, None, whole.order, whole.inner)
    if whole.length.varies:
        is_first = isinstance(limit.constant, int) and 0 < limit.constant < 3
        if limit.content.level == variation.UNKNOWN:
            whole = whole._replace(length=whole.length.assuming("the limit does not even it out"))
        return Extent(UNIFORM if is_first else whole.length, None, whole.order, whole.inner)
    if isinstance(bound, int) and bound < 0:
        bound = samples.apply(samples.OPERATORS["+"], size_of(value), bound)
    if _is_past_the_end(value, bound) and limit.content.traits & FITTED:
        return whole._replace(additions=0)
    traits = limit.content.traits & FITTED
    length = limit.content if traits & FITTED else whole.length.minus(FITTED)
    return Extent(length.minus(PASS), bound, whole.order, whole.inner)


def _is_past_the_end(value: Value, bound: Sample | None) -> bool:
    """Whether a limit is the very length rounded up to suit the ranks, or multiplied by them."""
    size = value.extent.sample
    if not (isinstance(size, int) and isinstance(bound, int) and samples.is_arbitrary(size)):
        return False
    return size < bound < size + RANKS or bound == size * RANKS


def _dealt(frame: Frame, value: Value, start: Value, step: Value, site: Site) -> Variation:
    """The length of `value[start::step]`, where the start is the rank.

    If the whole differs, dealing is a second cause only where it would be one by itself.
    """
    whole, dealing = value.extent.length, _remainder(frame, value, start, step, site)
    return variation.join(whole.as_common(site), dealing) if whole.varies else dealing


def _remainder(frame: Frame, value: Value, start: Value, step: Value, site: Site) -> Variation:
    """Whether some ranks get one more."""
    whole, size = value.extent.length, size_of(value)
    note = "this deals the items out by rank, and some ranks can get one more"
    uneven = start.content.through(site, note, "data").minus(FITTED)
    stride = step.constant
    if isinstance(stride, int) and isinstance(size, int) and not samples.is_arbitrary(size):
        return uneven if stride and size % stride else UNIFORM
    parts = sample_of(step)
    if isinstance(size, int) and isinstance(parts, int) and parts > RANKS and size % parts == 0:
        return UNIFORM  # The number of ranks is known only as a setting.
    is_share = v.contents(containers.element(value)).varies
    is_unmeasured = size in (None, samples.SOME_LENGTH)  # The assertion may be of any such length.
    if is_asserted_to_divide(frame, value) and not (is_share and is_unmeasured):
        return UNIFORM
    if may_be_asserted_to_divide(frame, value) and not is_unmeasured:
        return uneven.doubted(site, "an assertion may make the length a multiple of the stride")
    if not whole.traits & FITTED:
        return uneven
    if isinstance(size, int) and size % RANKS == 0:
        return Variation(SAME, FITTED)
    if is_share:
        return uneven  # A rank's own share was fitted to be as long as the others, not to divide.
    if not whole.traits & (MULTIPLE | variation.GAP):
        return uneven.assuming("this share is no multiple of the stride")
    return variation.unknown(site, "the length may or may not be a multiple of the stride", FITTED)


def _between(
    value: Value, start: Value, stop: Value, site: Site
) -> tuple[Variation, Sample | None]:
    """The length of `value[start:stop]`, where a bound differs by rank."""
    size, cause = size_of(value), variation.join(start.content, stop.content)
    low = 0 if start.is_none else sample_of(start)
    high = size if stop.is_none else sample_of(stop)
    if isinstance(high, tuple) and isinstance(size, int) and abs(max(high) - size) <= RANKS:
        low, high = (samples.apply(min, each, size) for each in (low, high))
    length = samples.apply(samples.OPERATORS["-"], high, low)
    uneven = cause.through(site, "the ranks' parts differ in length", "data").minus(FITTED)
    if isinstance(length, tuple):
        if value.extent.length.traits & FITTED:
            return uneven.doubted(site, "the length may be a multiple of the number of parts"), None
        return uneven, length
    if _overshoots(value, start, stop):
        return uneven.minus(MOST).assuming("the count does not divide evenly"), None
    if length is not None:
        return Variation(SAME, FITTED), length
    if start.content.traits & stop.content.traits & variation.SPREAD:
        return uneven.minus(variation.SPREAD).assuming("the count does not divide evenly"), None
    if start.content.varies and (stop.content.varies or cause.traits & FITTED):
        return cause.doubted(site, "the two bounds may move together"), None
    return uneven, None


def _overshoots(value: Value, start: Value, stop: Value) -> bool:
    """Whether blocks of a size that was rounded up are cut from something that was not padded."""
    whole, size, high = value.extent.length, value.extent.sample, stop.sample
    is_plain = whole.level <= GIVEN and not whole.traits & (FITTED | SYNCED)
    is_by_rank = start.content.cause == "rank" and start.content.traits & stop.content.traits & MOST
    is_past = isinstance(high, tuple) and isinstance(size, int) and max(high) > size
    return bool(is_plain and is_by_rank) and (is_past or (size is None and value.kind == v.LIST))


def range_of(frame: Frame, bounds: list[Value], site: Site) -> Value:
    start, stop, step = (v.NONE, bounds[0], v.NONE) if len(bounds) == 1 else (*bounds, v.NONE)[:3]
    if start.is_none and stop.constant == 0:
        return v.sequence((), v.STREAM)
    if start.content.varies and step.is_none:
        missing = binary("-", stop, start, site)
        if missing.content.traits & variation.GAP:  # From a rank's own count up to an agreed one.
            return range_of(frame, [missing], site)
    if "raw" in start.notes and not stop.content.varies:
        resumed = start.content.doubted(site, "the ranks' files may hold the same count")
        start = start._replace(content=resumed)
    everything = v.many(None, containers.extent_of(stop, site, "this counts up to it"))
    if everything.extent.length.level == GIVEN:
        everything = v.many(
            None, everything.extent._replace(length=UNIFORM.plus(stop.content.traits))
        )
    extent = everything.extent
    if start.content.varies and (step.constant in (None, 1) or stop.content.varies):
        # Unlike a slice, a range runs past the end of the data unless its stop is held to that.
        is_plain = isinstance(stop.sample, tuple) and not stop.content.traits & variation.IMPLIED
        whole = v.many(None, SOME, v.STREAM if is_plain and "capped" not in stop.notes else v.LIST)
        length, sample = _between(whole, start, stop, site)
        extent = Extent(length, sample if step.constant in (None, 1) else None)
    elif start.content.varies:
        extent = Extent(_dealt(frame, everything, start, step, site))
    elif start.constant not in (None, 0) or step.constant not in (None, 1):
        rest = variation.join(start.content, step.content)
        extent = Extent(
            variation.join(extent.resized().length, rest if rest.level > GIVEN else UNIFORM)
        )
    is_stepped = step.constant is OTHER and not (start.content.varies or stop.content.varies)
    last = samples.apply(samples.OPERATORS["-"], stop.sample if is_stepped else extent.sample, 1)
    index = Value(UNIFORM.plus(PASS), v.NUMBER, sample=last)
    if start.content.varies:
        own = start.content.through(site, "each rank counts from its own start", "data")
        index = Value(own.minus(FITTED), v.NUMBER)
    return v.many(index, extent, v.STREAM)
