"""Explicit collectives: the operation that a call emits, and the values that it makes agree."""

from __future__ import annotations

from collections.abc import Callable

from collint.domain import groups, variation
from collint.domain import values as v
from collint.domain.effects import Mismatch, Operation, Payload
from collint.domain.extent import Extent
from collint.domain.groups import WORLD, Group
from collint.domain.guards import ALWAYS, Guard
from collint.domain.leaves import mapped
from collint.domain.objects import Object
from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.domain.variation import (
    COUNT,
    EXHAUSTED,
    FITTED,
    GRADIENT,
    IMPLIED,
    LEAST,
    OUTPUT,
    PASS,
    RAGGED,
    UNIFORM,
    UNKNOWN,
    Variation,
)
from collint.frontend.names import last_name
from collint.index.symbols import External
from collint.interpret.calls import Call
from collint.interpret.doubts import doubt_fields

_PLAIN_WORDS = frozenset({"", "comm", "cpu", "device", "group", "pg", "process"})


def group_of(value: Value | None) -> Group:
    """The process group that an argument names. An unknown one is told apart by its name."""
    if value is None or value.is_none:
        return WORLD
    known = [ref for ref in value.refs if isinstance(ref, Group)]
    if len({each.axes for each in known}) == 1:
        return known[0]
    return Group(frozenset(f"group:{_name_of(obj)}" for obj in value.objects[:1]), "other")


def _name_of(group: Object) -> str:
    """A name such as `device_group` does not say which one it is. That of its holder does."""
    holder = group.parent
    if (
        holder is None
        or holder.name == "self"
        or not _PLAIN_WORDS.issuperset(group.name.split("_"))
    ):
        return group.name
    return f"{holder.name}.{group.name}"


def group_for(call: Call) -> Group:
    """The group that a call is given, or else the one along the axes that its spec names."""
    given = call.given(call.spec.group)
    if given is None and call.spec.axis:
        return groups.mesh_group(*call.spec.axis.split())
    return group_of(given)


def emit(
    call: Call,
    kind: str,
    group: Group = WORLD,
    *,
    assumption: str = "",
    sharding: Sharding | None = None,
    tags: frozenset[str] = frozenset(),
    mismatch: Mismatch | None = None,
    guard: Guard = ALWAYS,
    payload: Payload | None = None,
) -> None:
    """`sharding` is the wrapping without which the call would not communicate."""
    if sharding is not None:
        group, guard = sharding.group, guard | sharding.premises
        assumption = assumption or sharding.assumption
    if (
        call.spec.name.partition(".")[0]
        in call.frame.machine.program.specs.listed["@own-transport"]
    ):
        tags |= {"foreign"}
    call.frame.note("collective", call.site, call.name)
    operation = Operation(
        kind,
        group,
        call.site,
        call.name,
        assumption,
        guard,
        sharding,
        tags,
        mismatch,
        payload=payload,
    )
    call.frame.effects.append(operation)


def traced_back(call: Call, name: str, value: Value | None) -> Payload | None:
    """What is known of a reduced tensor that is neither seen to differ nor seen to be equal."""
    if value is None or call.node is None or call.spec.collective != "all_reduce":
        return None
    content = value.content
    if content.varies or (content.level < UNKNOWN and not content.traits & GRADIENT):
        return None
    return Payload(frozenset({last_name(call.written(name))}), content)


def vote_tags(value: Value | None) -> frozenset[str]:
    """Whether a payload tells the others that this rank has run out of data, or is about to.

    A measurement such as a loss does not, even if its batch came from an iterator that can end.
    """
    content = v.contents(value or v.PLAIN)
    if value is not None and value.kind in v.TENSORS and content == UNIFORM:
        return frozenset({"announcement"})
    if content.traits & (EXHAUSTED | OUTPUT) == EXHAUSTED:
        return frozenset({"vote"})
    is_countdown = content.traits & (PASS | COUNT | OUTPUT | RAGGED) == PASS | COUNT
    if is_countdown and content.level >= UNKNOWN:
        return frozenset({"countdown"})
    is_measured = content.traits & OUTPUT or (
        content.level >= UNKNOWN and not content.traits & IMPLIED
    )
    return frozenset({"measurement"} if is_measured else ())


def agreed(call: Call, value: Value, group: Group = WORLD) -> Value:
    """A value after the members of a group have made it equal."""

    def level(local: Variation) -> Variation:
        return groups.synchronised(local, group, call.site)

    def leaf(old: Value) -> Value:
        doubt_fields(call.frame, old, call.site)
        content = level(v.contents(old))
        is_count = old.content.traits & COUNT or old.content.cause != "data"
        extent = Extent(
            level(old.extent.length), None if old.extent.length.varies else old.extent.sample
        )
        kind = old.kind if not old.is_none else v.ANY
        refs = old.refs if not old.literals and not old.content.varies else ()
        return Value(
            content.plus(FITTED if is_count else 0), kind, refs=refs, extent=extent, graph=old.graph
        )

    result = mapped(value, leaf)
    return _evened(result, level)


def reduced(call: Call, value: Value) -> Value:
    """An agreed value, with what the kind of reduction tells of it."""
    return value._replace(content=value.content.plus(LEAST)) if takes_the_least(call) else value


def takes_the_least(call: Call) -> bool:
    """Whether the name or an option says so, as `ReduceOp.MIN` and `"min"` do."""
    options = (ref for each in call.operands for ref in each.refs if isinstance(ref, External))
    words = [*call.name.split("_"), *(each.name.rpartition(".")[2] for each in options)]
    words += (each.constant for each in call.operands if isinstance(each.constant, str))
    return "min" in map(str.lower, words)


def _evened(value: Value, level: Callable[[Variation], Variation]) -> Value:
    if value.kind < v.TUPLE:
        return value
    length = value.extent.length
    extent = value.extent._replace(length=level(length) if length.varies else length, order=UNIFORM)
    return value._replace(
        choice=UNIFORM,
        extent=extent,
        items=value.items and tuple(_evened(each, level) for each in value.items),
        entries=value.entries and tuple((k, _evened(each, level)) for k, each in value.entries),
        elem=value.elem and _evened(value.elem, level),
        key=value.key and value.key._replace(content=level(value.key.content)),
    )


def scattered(call: Call, value: Value) -> Value:
    """A buffer after it has received this rank's own part."""
    local = variation.source("data", call.site, f"{call.name} gives each rank its own part")
    return mapped(value, lambda leaf: Value(local, leaf.kind, extent=leaf.extent))


def mismatch_in(call: Call, group: Group) -> Mismatch | None:
    """A payload, root or reduction that the members of the group do not pass alike."""
    found: list[Mismatch] = []
    for payload in _tensors_sent(call):
        sizes = (payload.extent.length, payload.extent.inner)
        found += (Mismatch("shape", each) for each in sizes if not _is_refuted(call, each))
        if isinstance(payload.dtype, Variation):
            found.append(Mismatch("dtype", payload.dtype))
    root = call.get(call.spec.root) if call.spec.root else None
    is_own = root is not None and "rank" in root.notes  # Other numbers may be one for each group.
    if root and (group.role == "world" or is_own) and root.content.level == variation.PROVEN:
        found.append(Mismatch("root", root.content))
    if (reduction := call.get("op")) is not None:
        found.append(Mismatch("reduction", reduction.choice))
    return next(
        (each for each in found if each.variation.varies and groups.meets(each.variation, group)),
        None,
    )


def _tensors_sent(call: Call) -> list[Value]:
    """Libraries send each tensor of a tuple or a dict, unless it also holds other things."""
    payload = call.get(call.spec.payload) if call.spec.payload else None
    if payload is None:
        return []
    parts = list(payload.parts()) if payload.kind in (v.TUPLE, v.DICT) else [payload]
    if any(each.kind not in (*v.TENSORS, v.ANY) for each in parts):
        return []
    return [each for each in parts if each.kind in v.TENSORS]


def _is_refuted(call: Call, size: Variation) -> bool:
    """An input has to fit the buffer that it is gathered into, so one differs only if both do."""
    if size.cause == "rank" and size.assumption and not size.traits & variation.IMPLIED:
        return True  # What is named `rank` and gives a tensor its size is a matrix's.
    if call.spec.collective != "all_gather" or not size.traits & variation.RAGGED:
        return False
    buffer = call.get("output_tensor")
    return buffer is not None and not (buffer.extent.length.varies or buffer.extent.inner.varies)
