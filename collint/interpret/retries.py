"""Loops that run until enough passes are complete. A rank that skips one only tries again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeVar

from collint.domain import values as v
from collint.domain.effects import Choice, Effects, Exit, Loop, is_seen_to_communicate
from collint.domain.values import Value
from collint.domain.variation import EXHAUSTED, PASS
from collint.domain.witness import Site
from collint.interpret.frame import Frame, Pending, State

K = TypeVar("K")


def as_retries(frame: Frame, loop: Loop, head: State, skips: list[Pending]) -> list[Pending] | None:
    """At the end of a pass, its `continue`s as if they had counted, or None if they use it up."""
    if not frame.alive:
        return None
    variables = _advanced(head.variables, frame.variables)
    cells = _advanced({**frame.reads, **head.cells}, frame.cells)
    counters = {*variables, *(name for _, name in cells)}
    if loop.role == "while" and loop.names and loop.names.isdisjoint(counters):
        return None
    retries = []
    for each in skips:
        state = each.state
        assert state is not None
        if _has_counted(state.variables, variables) or _has_counted(state.cells, cells):
            return None
        counted = state._replace(
            variables={**state.variables, **{name: frame.variables[name] for name in variables}},
            cells={**state.cells, **{cell: frame.cells[cell] for cell in cells}},
        )
        retries.append(each._replace(state=counted))
    return retries


def can_run_out(item: Value | None, exits: list[Pending]) -> bool:
    """Whether every pass brings the end nearer, as it is numbered or uses up an item."""
    is_numbered = item is not None and any(
        each.content.traits & PASS for each in (item, *item.parts())
    )
    return is_numbered or any(e.state and e.test.variation.traits & EXHAUSTED for e in exits)


def _advanced(before: Mapping[K, Value | None], after: Mapping[K, Value]) -> dict[K, int]:
    """The numbers that have been added to, and how often that had happened before."""
    return {
        key: _additions(old)
        for key, new in after.items()
        if (old := before.get(key)) and _additions(new) > _additions(old)
        if not new.content.varies
    }


def _additions(value: Value) -> int:
    """Of a number, or of all the numbers in a table of the state."""
    if value.entries:
        return sum(_additions(each) for _, each in value.entries if not each.content.varies)
    return value.extent.additions if value.kind < v.TENSOR else 0


def _has_counted(values: Mapping[K, Value], starts: Mapping[K, int]) -> bool:
    return any(key in values and _additions(values[key]) > n for key, n in starts.items())


def before_any_collective(effects: Effects) -> Iterator[Site]:
    """The `continue`s that a pass can come to without having communicated."""
    for effect in effects:
        if isinstance(effect, Exit) and effect.kind == "continue":
            yield effect.site
        elif isinstance(effect, Choice):
            yield from before_any_collective(effect.then)
            yield from before_any_collective(effect.orelse)
        if is_seen_to_communicate((effect,)):
            return
