"""Turns the facets that a spec names into a value."""

from __future__ import annotations

from collint.domain import groups, samples, variation
from collint.domain import values as v
from collint.domain.extent import ENDLESS, EVEN, Extent
from collint.domain.groups import WORLD, Group
from collint.domain.sharding import Sharding, Strategy
from collint.domain.values import Value
from collint.domain.variation import AGREED, FITTED, SAME, Cause, Variation
from collint.domain.witness import Site, Step
from collint.index.spec_format import Facets
from collint.interpret.frame import Frame
from collint.interpret.references import Manager

MODES = frozenset({"joined", "gathered", "lockstep", "no-sync", "no-grad"})
STRATEGIES: tuple[Strategy, ...] = ("ddp", "fsdp1", "fsdp2", "zero3", "tensor-parallel")
_KINDS = {
    "number": v.NUMBER, "text": v.TEXT, "mask": v.MASK, "tensor": v.TENSOR, "list": v.LIST,
    "dict": v.DICT, "set": v.SET, "stream": v.STREAM, "scalar": v.NUMBER,
}  # fmt: skip
_CAUSES: tuple[Cause, ...] = ("rank", "data", "clock")


def rank_in(frame: Frame, group: Group, site: Site, note: str, assumption: str = "") -> Value:
    frame.note("rank-source", site, note)
    local = variation.source("rank", site, note, assumption, group.axes or variation.WHOLE_JOB)
    return Value(local, v.NUMBER, sample=samples.RANK, notes=frozenset({"rank"}))


def size_of_group(group: Group) -> Value:
    notes = frozenset({"size", "world"} if group.role == "world" else {"size"})
    return Value(Variation(SAME, FITTED), v.NUMBER, sample=samples.RANKS, notes=notes)


def with_facets(
    frame: Frame,
    value: Value,
    facets: Facets,
    site: Site,
    note: str,
    assumption: str = "",
    group: Group = WORLD,
) -> Value:
    if not facets:
        return value
    if modes := facets & MODES:
        return v.reference(Manager(modes, value))._replace(sharding=value.sharding)
    if "subgroup" in facets:
        named = Group(frozenset({f"group:{note}"}), "other")
        return v.reference(groups.WORLD if "world" in facets else named)
    if "size" in facets:
        return size_of_group(group)
    if "rank" in facets and facets & {"index", "is-main", "not-main"}:
        rank = rank_in(frame, group, site, note, assumption)
        if "index" in facets:
            return rank
        table = samples.table_of(1 if "is-main" in facets else samples.EVERYONE - 1)
        return Value(rank.content, v.NUMBER, sample=table)
    kind = next((kind for word, kind in _KINDS.items() if word in facets), value.kind)
    value = value._replace(kind=kind, content=_content(value, facets, site, note, assumption))
    if "rank" in facets:
        frame.note("rank-source", site, note)
    if "instant" in facets:
        value = value.noted("instant")
    if "nullable" in facets:
        value = value._replace(choice=variation.source("data", site, note, assumption))
    value = _with_extent(value, facets, site, note, assumption)
    return _wrapped(frame, value, facets, site, note, group)


def _content(value: Value, facets: Facets, site: Site, note: str, assumption: str) -> Variation:
    content = value.content
    if cause := next((each for each in _CAUSES if each in facets), None):
        content = variation.source(cause, site, note, assumption)
    elif "agreed" in facets:
        content = AGREED
    elif "unknown" in facets and not content.varies:
        content = variation.join(content, variation.OUTSIDE)
    traits = {
        "fitted": FITTED,
        "share": FITTED,
        "token": variation.TOKEN,
        "output": variation.OUTPUT,
    }
    return content.plus(sum({trait for word, trait in traits.items() if word in facets}))


def _with_extent(value: Value, facets: Facets, site: Site, note: str, assumption: str) -> Value:
    if "loader" in facets:
        value = value.noted("loader")
    if "endless" in facets:
        return value._replace(extent=ENDLESS)
    if "even" in facets:
        return value._replace(extent=EVEN, items=None)
    if "length" in facets:
        length = variation.source("data", site, note, assumption)
        return value._replace(extent=Extent(length), items=None)
    if "order" in facets:
        return value._replace(
            extent=Extent(order=variation.source("order", site, note, assumption))
        )
    return value


def _wrapped(
    frame: Frame, value: Value, facets: Facets, site: Site, note: str, group: Group
) -> Value:
    for strategy in STRATEGIES:
        if strategy in facets and "module" in facets:
            wrapping = Sharding(
                strategy,
                (Step(site, note),),
                group,
                reach="all" if strategy == "zero3" else "self",
                assumption=f"it runs {strategy}" if "assumed" in facets else "",
                options=facets & {"keeps", "reshards", "buffers", "distant"},
            )
            frame.note("sharded-model", site, note)
            value = value._replace(sharding=(*value.sharding, wrapping))
    return value
