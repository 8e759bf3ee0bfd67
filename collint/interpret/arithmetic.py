"""Binary operators on numbers, tensors and containers."""

from __future__ import annotations

from collint.domain import extent as extents
from collint.domain import graph, samples, variation
from collint.domain import values as v
from collint.domain.extent import Extent
from collint.domain.leaves import doubted
from collint.domain.merging import VOTED
from collint.domain.samples import RANKS, Sample
from collint.domain.values import Value
from collint.domain.variation import (
    COUNT,
    FITTED,
    GAP,
    GIVEN,
    IMPLIED,
    LEAST,
    PASS,
    SAME,
    SYNCED,
    UNIFORM,
    Variation,
)
from collint.domain.witness import Site
from collint.interpret import containers, tables
from collint.interpret.texts import filled, joined_text

_EXACT = ("+", "-", "*")
"""Equal results from these show that the ranks cancel out. From the others they may be luck."""
_SET_OPERATORS = ("-", "&", "|", "^")


def sample_of(value: Value) -> Sample | None:
    if value.sample is not None or value.kind != v.ANY:
        return value.sample
    objects = value.objects
    return objects[0].sample if len(objects) == 1 and value.content.level <= GIVEN else None


def as_tensor(value: Value, site: Site) -> Value:
    """A tensor from outside the visible program holds this rank's data, unless a config has it."""
    if value.content.level != GIVEN:
        return value
    if value.content.traits & variation.SYNCED:
        # What an agreed tensor is held against, such as an end token, is a setting.
        return value if value.kind == v.MASK else perhaps_data(value, site)
    if any(obj.is_configured for obj in value.objects):
        return perhaps_data(value, site)
    note = "this tensor comes from outside the visible program"
    local = variation.source("data", site, note, variation.LOCAL_BY_DEFAULT)
    return value._replace(content=local.plus(value.content.traits & ~FITTED))


def as_written(value: Value, site: Site) -> Value:
    """What is copied into a tensor from outside may be data, as when a batch is padded by hand."""
    is_open = value.content.level == GIVEN and value.kind not in v.SCALARS
    is_setting = any(obj.is_configured for obj in value.objects)
    return perhaps_data(value, site) if is_open and not is_setting else value


def perhaps_data(value: Value, site: Site) -> Value:
    missing = "it is made from something that may be data or a setting"
    return value._replace(content=variation.unknown(site, missing, value.content.traits))


def binary(symbol: str, a: Value, b: Value, site: Site) -> Value:
    kinds = (a.kind, b.kind)
    if symbol in ("|", "&") and any(x.content.is_vote_on(y.content) for x, y in ((a, b), (b, a))):
        a, b = doubted(a, site, VOTED), doubted(b, site, VOTED)
    if v.TEXT in kinds and symbol in ("+", "%", "*", "/"):
        if symbol == "%" and isinstance(a.constant, str):
            pieces, words = a.constant.split("%s"), b.exact_items or (b,)
            if a.constant.count("%") == len(pieces) - 1 == len(words):
                return filled(pieces, words)
        return joined_text((a, b)) if symbol == "+" else v.derived((a, b), v.TEXT)
    if max(kinds) >= v.TUPLE and (found := _on_containers(symbol, a, b, site)):
        return found
    if symbol == "-" and b.kind == v.NUMBER and b.content.varies and _is_agreed_count(a, b):
        return Value(gap_of(b.content, site), v.NUMBER)  # The agreed one may still be a tensor.
    if a.kind in v.TENSORS or b.kind in v.TENSORS or a.graph.modules or b.graph.modules:
        is_mask = v.MASK in kinds and symbol in ("&", "|", "^")
        result = elementwise((a, b), v.MASK if is_mask else v.TENSOR)
        return result._replace(extent=extents.SOME) if symbol == "@" else result
    x, y = a.constant, b.constant
    if isinstance(x, int | float) and isinstance(y, int | float) and symbol in samples.OPERATORS:
        folded = samples.apply(samples.OPERATORS[symbol], x, y)
        if isinstance(folded, int | float) and abs(folded) < 2**64:
            return v.literal(folded)
    return on_numbers(symbol, a, b, site)


def elementwise(operands: tuple[Value, ...], kind: int = v.TENSOR) -> Value:
    content, traced, shape = UNIFORM, graph.DETACHED, None
    for each in operands:
        content = variation.join(
            content, v.contents(each) if each.kind >= v.TUPLE else each.content
        )
        traced = graph.combined(traced, each.graph)
        if each.kind in v.TENSORS or (each.kind == v.ANY and not each.refs):
            shape = each.extent if shape is None else _broadcast(shape, each.extent)
    if kind == v.MASK:
        traced = graph.DETACHED
    if (
        content.traits & variation.OUTPUT
        and content.varies
        and (content.traits & GAP or content.cause == "rank")
    ):
        # However its inputs were padded or split, a model's output follows the data.
        content = content.minus(GAP)._replace(cause="data")
    return Value(content, kind, extent=shape or extents.SOME, graph=traced)


def of_unknown_shape(result: Value, given: Value, site: Site) -> Value:
    """The result of an operation whose effect on the length of its input is not modelled."""
    if given.kind not in (*v.TENSORS, *v.SEQUENCES, v.STREAM) or not given.extent.length.varies:
        return result
    length = given.extent.length.doubted(site, "what this does to its length is not known")
    return result._replace(extent=Extent(length))


def _broadcast(a: Extent, b: Extent) -> Extent:
    both = extents.join(a, b)
    return both if both.sample is not None else both._replace(sample=a.sample or b.sample)


def on_numbers(symbol: str, a: Value, b: Value, site: Site) -> Value:
    content = variation.join(a.content, b.content)
    is_number = v.NUMBER in (a.kind, b.kind) and not any(
        each.kind == v.ANY and each.content.level > SAME for each in (a, b)
    )
    x, y = _operands(symbol, a, b)
    function = samples.OPERATORS.get(symbol)
    sample = samples.apply(function, x, y) if function else None
    if content.varies and not isinstance(sample, tuple):
        is_tabled = all(isinstance(s, tuple) or not e.content.varies for s, e in ((x, a), (y, b)))
        is_exact = symbol in _EXACT or b.constant == 1 or ("rank" in a.notes and "world" in b.notes)
        if sample is not None and is_tabled and is_exact:
            content = Variation(SAME, content.traits & FITTED)
        else:
            sample = None
    if symbol in ("%", "//") and a.content.cause == "rank" and content.varies:
        content = content.plus(variation.FOLDED)
    is_counter = a.kind == v.NUMBER and a.extent.additions and not content.varies
    if symbol == "%" and is_counter and not content.traits & FITTED:
        content = content.plus(PASS)  # A counter that wraps round tells the passes apart.
    if symbol == "-" and content.varies and (_is_agreed_count(a, b) or _is_agreed_count(b, a)):
        content, sample = gap_of(content, site), None
    elif GAP & (a.content.traits | b.content.traits) and content.varies:
        content = content.doubted(site, "it makes up a count that may be agreed")
    elif symbol == "//" and "length" in a.notes and content.traits & FITTED and not content.varies:
        content = content.plus(LEAST)
    elif symbol == "+" and b.constant == 1 and content.traits & (LEAST | SYNCED | PASS) == LEAST:
        content = content if content.varies else content.plus(variation.MOST)
    elif symbol == "%" and "length" in b.notes and not content.varies and not content.traits & PASS:
        content = content.plus(FITTED)  # It wraps round the data, as padding does.
    is_rounded_up = symbol == "/" or a.content.traits & variation.MULTIPLE or "negated" in a.notes
    if symbol in ("//", "/") and "size" in b.notes:
        content = content.as_common(site) if "length" in a.notes else content
        content = content.minus(variation.MULTIPLE).plus(variation.MOST if is_rounded_up else 0)
        is_spread = (
            a.content.traits & PASS and not a.content.traits & FITTED and "scaled" in a.notes
        )
        content = content.plus(variation.SPREAD if is_spread else 0)
    elif symbol in ("//", "/") and b.content.traits & FITTED == FITTED:
        content = content.plus(variation.MOST if is_rounded_up else 0)
    elif symbol in ("//", "/") and b.content.traits & FITTED == variation.SIZED:
        content = content.plus(variation.MULTIPLE)  # To divide by a share multiplies by the ranks.
    number = Value(content, v.NUMBER if is_number or sample is not None else v.ANY, sample=sample)
    if symbol == "*" and "size" in b.notes and a.kind == v.ANY and not content.varies:
        number = number._replace(extent=Extent(UNIFORM.plus(FITTED)))  # It may be a list.
    if symbol == "*" and content.traits & PASS:
        return number.noted("scaled")
    if symbol == "-" and a.constant == 0:
        return number.noted("negated")
    if symbol == "-" and "length" in a.notes and b.constant == 1:
        return number.noted("last-index")
    return number.noted("instant") if _is_a_duration(symbol, a, b) else number


def _is_a_duration(symbol: str, a: Value, b: Value) -> bool:
    """The time between two readings, a sum of such times, or one in other units."""
    if "instant" not in a.notes:
        return symbol == "*" and "instant" in b.notes
    return symbol in ("*", "/") or (symbol in ("-", "+") and "instant" in b.notes)


def _is_agreed_count(agreed: Value, local: Value) -> bool:
    is_fitted = not agreed.content.varies and agreed.content.traits & FITTED
    return bool(is_fitted and is_a_count(local) and "size" not in agreed.notes)


def is_a_count(number: Value) -> bool:
    """A length, or a counter that a test has kept from growing alike."""
    traits = number.content.traits
    is_a_counter = number.kind == v.NUMBER and number.extent.additions and traits & IMPLIED
    return bool(traits & COUNT or is_a_counter)


def gap_of(count: Variation, site: Site) -> Variation:
    """What a local count lacks of an agreed one. The count's own evidence follows the link."""
    traits = GAP | FITTED | count.traits & (IMPLIED | variation.SELECTED | variation.RAGGED)
    gap = variation.unknown(site, "it makes up a count that may be agreed", traits)
    return gap._replace(witness=gap.witness + count.witness)


def _operands(symbol: str, a: Value, b: Value) -> tuple[Sample | None, Sample | None]:
    x, y = sample_of(a), sample_of(b)
    if x is None and a.content.level <= GIVEN and (isinstance(y, tuple) or y == RANKS):
        x = samples.SOME_LENGTH
    if (
        symbol == "*"
        and (x is None) != (y is None)
        and max(a.content.level, b.content.level) <= GIVEN
    ):
        x, y = (samples.SOME_LENGTH if each is None else each for each in (x, y))
    if y is None and b.content.level <= GIVEN and isinstance(x, tuple):
        y = samples.SOME_LENGTH
    if (
        symbol in ("//", "/")
        and ("size" in a.notes or "rank" in a.notes)
        and samples.is_arbitrary(y)
    ):
        y = 1  # A group of unknown size is the whole of the sample job.
    if symbol == "//" and y == RANKS and isinstance(x, int) and 0 < x < RANKS:
        x = samples.SOME_LENGTH  # The real job is small enough to leave each rank something.
    return x, y


def _on_containers(symbol: str, a: Value, b: Value, site: Site) -> Value | None:
    if symbol == "+" and v.DICT not in (a.kind, b.kind):
        return containers.concatenated(a, b, site)
    if symbol == "*":
        listed, count = (a, b) if a.kind >= v.TUPLE else (b, a)
        return _repeated(listed, count, site)
    if symbol == "|" and v.DICT in (a.kind, b.kind):
        table = a if a.kind == v.DICT else tables.updated(v.mapping(()), a)
        return tables.overlaid(table, b, site)
    if symbol in ("-", "&") and a.kind == v.SET:
        b = b._replace(kind=v.LIST, items=None, entries=None, elem=_like(a, b))
    return tables.united(a, b, site) if symbol in _SET_OPERATORS else None


def _like(kept: Value, other: Value) -> Value:
    """A member of what is left of a set. The other operand only decides which."""
    member = containers.element(kept)
    deciding = v.contents(containers.element(other))
    return member._replace(content=variation.join(member.content, deciding))


def _repeated(listed: Value, count: Value, site: Site) -> Value:
    if count.constant == 1:
        return listed.fresh()
    times = containers.extent_of(count, site, "it is repeated this often")
    sample = samples.apply(samples.OPERATORS["*"], listed.extent.sample, times.sample)
    extent = Extent(variation.join(listed.extent.length, times.length), sample)
    item = containers.element(listed)
    repeated = v.many(item, extent)
    return repeated.noted("copies") if listed.extent.sample == 1 and not item.is_none else repeated
