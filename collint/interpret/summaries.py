"""Function summaries, and when one can stand for another call.

A summary is exact for the arguments and the reads that it was made from. Once a function has had
many, a call with arguments of the same outline borrows one. What is borrowed proves nothing.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple, cast

from collint.domain import graph, variation
from collint.domain import values as v
from collint.domain.budgets import (
    LEAST_SUMMARIES,
    MAX_CHEAP_COST,
    MAX_CONTEXTS,
    MAX_COST,
    MAX_EXACT_CONTEXTS,
    MAX_QUIET_COST,
)
from collint.domain.constants import OTHER
from collint.domain.effects import Effects, ExitKind, Invoke
from collint.domain.join import join
from collint.domain.leaves import mapped, overwritten
from collint.domain.objects import Object
from collint.domain.outlines import is_interchangeable
from collint.domain.values import Value
from collint.domain.variation import GIVEN, LOCAL_BY_DEFAULT
from collint.domain.witness import Site
from collint.index.symbols import Function, Module
from collint.interpret.binding import Arguments
from collint.interpret.frame import SHARDING, Cell, Frame, Pending
from collint.interpret.references import Closure, objects_in
from collint.interpret.wrapping import in_place


class Key(NamedTuple):
    function: Function
    scope: Object | None
    modes: frozenset[str]
    script: Module | None
    arguments: Arguments


class Summary(NamedTuple):
    reads: dict[Cell, Value | None]
    writes: dict[Cell, Value]
    result: Value
    effects: Effects
    raises: tuple[Pending, ...]
    given: tuple[Value, ...]
    """Its own copies of the arguments, which the result may be or hold."""
    changes: tuple[tuple[int, Value, Value], ...]
    """The position of each argument that it changes in place, and that value before and after."""
    built: frozenset[Object]
    """The objects that it makes and that outlive it. They belong to one calling context."""
    context: int
    is_fresh: bool
    """The result is an unknown object that it made, and which each call gets anew."""
    is_quiet: bool
    """No collective is seen in it."""
    modes: frozenset[str] | None = None
    """What holds afterwards, if it has entered or left a context manager by hand."""
    ending: ExitKind | None = None
    """Set if it never returns."""
    assumption: str = ""


def recall(frame: Frame, key: Key, context: int, site: Site) -> Summary | None:
    if (found := _repeated(frame, key, context) or _exact(frame, key, context)) is not None:
        return found
    if not _has_had_enough(frame, key.function):
        return None
    if (lender := _lender(frame, key)) is not None:
        return _borrowed(frame, lender, key, site, is_alike=True)
    if frame.machine.context_counts[key.function] < MAX_EXACT_CONTEXTS:
        return None
    rough = frame.machine.summaries.get(_sketch_of(frame, key))
    return _borrowed(frame, rough[0], key, site, is_alike=False) if rough else None


def remember(frame: Frame, key: Key, summary: Summary) -> None:
    machine = frame.machine
    machine.latest[summary.context] = (key, summary)
    machine.summaries[key] = [summary, *machine.summaries.get(key, ())[:MAX_CONTEXTS]]
    if _has_had_enough(frame, key.function) and not _deals_out(key, summary):
        machine.summaries[_outline_of(frame, key)] = [summary]
        if _is_worn(frame, key, summary):
            machine.summaries[_sketch_of(frame, key)] = [summary]


def _deals_out(key: Key, summary: Summary) -> bool:
    """Whether it communicates to give each rank its own items, which a borrower would not get."""
    if summary.is_quiet or summary.result.kind < v.TUPLE:
        return False
    given = v.derived(filter(None, key.arguments)).content
    return v.contents(summary.result).cause == "data" != given.cause


def _repeated(frame: Frame, key: Key, context: int) -> Summary | None:
    """In a loop, the same call mostly comes again with the same facts and other evidence."""
    if context not in frame.machine.latest:
        return None
    earlier, last = cast("tuple[Key, Summary]", frame.machine.latest[context])
    is_same = earlier[:-1] == key[:-1] and all(map(is_interchangeable, earlier[-1], key[-1]))
    if is_same and _reads_alike(frame, last):
        return last
    is_near = _is_worn(frame, key, last) and _outline_of(frame, earlier) == _outline_of(frame, key)
    return last if is_near and _receiver_refs(earlier) == _receiver_refs(key) else None


def _receiver_refs(key: Key) -> tuple[Hashable, ...]:
    """A summary writes to the fields of one receiver."""
    receiver = key.arguments[0] if key.function.owner and key.arguments else None
    return receiver.refs if receiver else ()


def _exact(frame: Frame, key: Key, context: int) -> Summary | None:
    for summary in cast("list[Summary]", frame.machine.summaries.get(key, [])):
        is_free = not summary.built or summary.context == context or _is_unused(frame, summary)
        if is_free and _reads_alike(frame, summary):
            return summary
    return None


def _lender(frame: Frame, key: Key) -> Summary | None:
    is_common = frame.machine.context_counts[key.function] >= MAX_EXACT_CONTEXTS
    for each in cast("list[Summary]", frame.machine.summaries.get(_outline_of(frame, key), [])):
        # No one of these reasons is enough to give up an exact summary.
        if sum((is_common, _can_lend(each), _is_worn(frame, key, each))) >= 2:
            return each
    return None


def _has_had_enough(frame: Frame, function: Function) -> bool:
    machine = frame.machine
    return not is_cheap(frame, function) and (
        machine.context_counts[function] >= MAX_EXACT_CONTEXTS
        or machine.costs[function] >= MAX_QUIET_COST
    )


def is_cheap(frame: Frame, function: Function) -> bool:
    machine = frame.machine
    return machine.costs[function] <= MAX_CHEAP_COST * machine.context_counts[function]


def _is_worn(frame: Frame, key: Key, summary: Summary) -> bool:
    """Whether much has been spent on a function that neither wraps nor splits."""
    machine, function = frame.machine, key.function
    if machine.costs[function] < (MAX_QUIET_COST if summary.is_quiet else MAX_COST):
        return False
    if not summary.is_quiet and machine.context_counts[function] < LEAST_SUMMARIES:
        return False
    return not any(
        each.sharding or each.pull or (each.kind == v.STREAM and each.extent.length.varies)
        for each in _made(summary)
    )


def _made(summary: Summary) -> tuple[Value, ...]:
    return (summary.result, *summary.result.parts(), *summary.writes.values())


def _is_unused(frame: Frame, summary: Summary) -> bool:
    """Whether its objects were made on another path only, as when both arms of a test call `main`.

    They are then free to stand for this call's too.
    """
    if summary.changes or any(objects_in(summary.result)):
        return False
    own = [c for c in summary.writes if isinstance(c[0], Object) and c[0].root in summary.built]
    written, base = frame.visible_cells(), frame.machine.base
    return not any(cell in written for cell in own) and not all(cell in base for cell in own)


def _reads_alike(frame: Frame, summary: Summary) -> bool:
    for cell, value in summary.reads.items():
        held = frame.read(cell)
        if held is not value and not is_interchangeable(held, value):
            return False
    return True


def _outline_of(frame: Frame, key: Key) -> Hashable:
    outlines = (each and _outline(frame, each, with_parts=True) for each in key.arguments)
    return (key.function, key.scope, key.modes, tuple(outlines))


def _outline(frame: Frame, value: Value, *, with_parts: bool) -> Hashable:
    content = v.contents(value)
    parts = value.parts() if with_parts and not value.elem else ()
    return (
        content.cause if content.varies else content.level == variation.UNKNOWN,
        value.extent.length.varies,
        value.choice.varies,
        value.is_none or (value.constant if isinstance(value.constant, bool | str) else 0),
        frozenset(map(_kind_of, value.refs)) - {None},
        bool(value.sharding or in_place(frame, value) or value.graph.wrappers),
        tuple(_outline(frame, each, with_parts=False) for each in parts),
    )


def _sketch_of(frame: Frame, key: Key) -> Hashable:
    """Less than an outline: the receiver's class, and what any argument brings that can matter."""
    given = [each for each in key.arguments if each is not None]
    return (
        key.function,
        key.scope,
        key.modes,
        frozenset(map(_kind_of, given[0].refs if given and key.function.owner else ())),
        frozenset(v.contents(each).cause for each in given),
        any(each.extent.length.varies for each in given),
        any(each.sharding or in_place(frame, each) or each.graph.wrappers for each in given),
    )


def _kind_of(ref: Hashable) -> Hashable:
    return ref.cls if isinstance(ref, Object) else ref.function if isinstance(ref, Closure) else ref


def _can_lend(summary: Summary) -> bool:
    """It must make and wrap nothing that later code could use."""
    is_making = any(each.sharding or (each.refs and not each.literals) for each in _made(summary))
    return not is_making and not any(name == SHARDING for _, name in summary.writes)


def _borrowed(frame: Frame, summary: Summary, key: Key, site: Site, *, is_alike: bool) -> Summary:
    """Only arguments of the same outline are known to reach the result in the same way."""
    given = v.derived(filter(None, key.arguments))
    missing = f"{key.function.name} was followed only for its other callers"

    def change(leaf: Value) -> Value:
        content = v.contents(leaf) if "mixed" in leaf.notes else leaf.content
        is_outside = content.assumption == LOCAL_BY_DEFAULT and given.content.level == GIVEN
        if not is_alike and not content.varies and given.content.varies:
            content = given.content.doubted(site, missing)
        elif content.varies and not is_outside:
            is_passed_on = (
                is_alike and given.content.varies and given.content.cause == content.cause
            )
            own = given.content._replace(traits=content.traits)
            content = own if is_passed_on else content.doubted(site, missing)
        traced = leaf.graph
        if traced.modules:
            traced = graph.join(given.graph, graph.Graph(graph.UNTRACED, traced.wrappers))
        extent = leaf.extent._replace(length=leaf.extent.length.doubted(site, missing), sample=None)
        return Value(content, leaf.kind, extent=extent, graph=traced)

    result = mapped(summary.result, change)
    if result.kind > v.TUPLE:
        length = result.extent.length.doubted(site, missing)
        length = variation.unknown(site, missing) if result.extent.is_endless else length
        result = result._replace(extent=result.extent._replace(length=length, is_endless=False))
    if not is_alike and not summary.is_quiet:
        summary = summary._replace(
            effects=(Invoke(site, key.function.name, summary.effects, "guess"),)
        )
    assumption = f"{key.function.name} does here what it does for its other callers"
    writes = dict(_unsettled(frame, summary, key, site, missing))
    writes.update(_perhaps_agreed(frame, summary, site))
    return summary._replace(
        writes=writes, result=result, built=frozenset(), is_fresh=False, assumption=assumption
    )


def _unsettled(
    frame: Frame, lender: Summary, key: Key, site: Site, missing: str
) -> Iterator[tuple[Cell, Value]]:
    """The receiver's fields that the method sets, which no longer hold just their first literal."""
    for obj in (ref for ref in _receiver_refs(key) if type(ref) is Object):
        for (owner, name), new in lender.writes.items():
            held = frame.read((obj, name)) if _kind_of(owner) is obj.cls else None
            if held is not None and held.constant is not OTHER and held.constant != new.constant:
                content = new.content.doubted(site, missing)
                yield (obj, name), join(held, Value(content))


def _perhaps_agreed(frame: Frame, lender: Summary, site: Site) -> Iterator[tuple[Cell, Value]]:
    """A field that the lender has made agree may now have been in any object of that class."""
    agreed = {
        (owner.cls, name): new
        for (owner, name), new in lender.writes.items()
        if type(owner) is Object and new.content.traits & variation.SYNCED
    }
    for cell in list(frame.visible_cells()) if agreed else ():
        new = agreed.get((_kind_of(cell[0]), cell[1]))
        if new and (held := frame.read(cell)) and held.content.varies:
            yield cell, overwritten(held, new, site)
