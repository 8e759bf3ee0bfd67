"""Generators run to their end when they are called. What they communicate is put off until used."""

from __future__ import annotations

import builtins
from collections.abc import Iterator

from collint.domain import values as v
from collint.domain import variation
from collint.domain.effects import (
    Choice,
    Effects,
    Finally,
    Invoke,
    Loop,
    Suspend,
    around_yield,
    communicates,
    ends_the_job,
    exit_tests,
    suspends,
)
from collint.domain.extent import ENDLESS, Extent
from collint.domain.guards import Condition
from collint.domain.join import join_all
from collint.domain.merging import Test
from collint.domain.values import Value
from collint.domain.variation import EXHAUSTED, SYNCED, UNKNOWN
from collint.frontend import nodes as n
from collint.index.symbols import Function
from collint.interpret import containers, stream_counters
from collint.interpret.decorators import MANAGERS
from collint.interpret.frame import YIELDED, Frame, Pending
from collint.interpret.iteration import consume
from collint.interpret.references import Manager

_RAISES = "raises:"
_OF_PYTHON = frozenset(dir(builtins))
"""Such an error says that something is wrong, and ends the job."""


def evaluate_yield(frame: Frame, node: n.Yield) -> Value:
    site = frame.site(node.at)
    value = v.NONE if node.value is None else frame.evaluate(node.value)
    so_far = frame.variables.get(YIELDED, v.PLAIN)
    if node.is_from:
        items = containers.as_list(consume(frame, value, site))
        frame.variables[YIELDED] = containers.concatenated(so_far, items, site)
    else:
        frame.variables[YIELDED] = containers.appended(so_far, value.fresh())
        frame.yields.append(Pending("return", Test(site), frame.snapshot(), value))
    frame.effects.append(Suspend(site))
    return v.EXTERNAL


def result_of(frame: Frame, function: Function, effects: Effects, modes: frozenset[str]) -> Value:
    if not MANAGERS.isdisjoint(function.decorators):
        return _manager(frame, function, effects, modes)
    stream_counters.show_to_reader(frame, function)
    items = containers.loosened(frame.variables[YIELDED])
    extent = items.extent._replace(additions=0, sample=None)
    ends = [e for e in frame.pending if e.kind == "raise" and _is_an_end(e)]
    notes = frozenset(_RAISES + name for each in ends for name in each.exceptions)
    never_returns = not frame.alive or extent.is_endless
    if never_returns and ends:
        length = variation.join_all(*(each.test.variation for each in ends)).minus(EXHAUSTED)
        extent = Extent(length.assuming("its reader catches the error at its end"))
    elif never_returns:
        extent = ENDLESS._replace(inner=extent.inner)
    elif extent.length.varies and _is_ended_by_all(effects):
        length = extent.length.doubted(function.site, "the ranks may agree on when it ends")
        extent = extent._replace(length=length)
    elif extent.length.level >= UNKNOWN:
        extent = extent._replace(
            length=extent.length.through(function.site, "so it yields unevenly")
        )
    start = next((i for i, each in enumerate(effects) if suspends((each,))), 0)
    if communicates(effects[:start]):  # This is done for one item only.
        first = Choice(function.site, effects[:start], (), condition=Condition(final=True))
        effects = (first, *effects[start:])
    pull = (Invoke(function.site, function.name, effects, "pull"),) if communicates(effects) else ()
    return Value(kind=v.STREAM, extent=extent, elem=items.elem, notes=notes, pull=pull)


def _is_an_end(error: Pending) -> bool:
    """Whether it raises an error of its own once its source has run out."""
    cause = error.test.variation
    return cause.varies and bool(cause.traits & EXHAUSTED) and not error.exceptions & _OF_PYTHON


def errors_at_its_end(stream: Value) -> frozenset[str]:
    return frozenset(each[len(_RAISES) :] for each in stream.notes if each.startswith(_RAISES))


def _is_ended_by_all(effects: Effects) -> bool:
    """Whether one of its loops can be left on the result of a collective."""
    tests = (each for loop in effects if isinstance(loop, Loop) for each in exit_tests(loop.body))
    return any(each.variation.traits & SYNCED and not each.variation.varies for each in tests)


def _manager(frame: Frame, function: Function, effects: Effects, modes: frozenset[str]) -> Value:
    states = [each.state for each in frame.yields if each.state is not None]
    if not states:
        return v.reference(Manager())
    inside = states[-1].cells
    before, after = around_yield(effects)
    manager = Manager(
        joint_modes([state.modes - modes for state in states]),
        join_all(each.value for each in frame.yields),
        (Invoke(function.site, function.name, before),) if communicates(before) else (),
        (Invoke(function.site, function.name, after),) if communicates(after) else (),
        swallows=() if communicates(after) or ends_the_job(after) else tuple(_swallowed(effects)),
        writes_before=tuple(inside.items()),
        writes_after=tuple(
            each for each in frame.cells.items() if inside.get(each[0]) is not each[1]
        ),
    )
    frame.cells = {cell: value for cell, value in inside.items() if cell[0] in frame.made}
    return v.reference(manager)


def _swallowed(effects: Effects) -> Iterator[str]:
    """The errors that a handler round the `yield` catches, and then carries on from."""
    for each in effects:
        if isinstance(each, Finally):
            yield from _swallowed(each.body)
        elif isinstance(each, Choice) and each.role == "handler" and suspends(each.orelse):
            if not ends_the_job(each.then):
                yield from sorted(each.names) or ["BaseException"]
            yield from _swallowed(each.orelse)


def joint_modes(options: list[frozenset[str]]) -> frozenset[str]:
    """What holds whichever option is taken. `maybe-` marks a mode that only some of them have."""
    certain = frozenset.intersection(*options)
    rest = frozenset.union(*options) - certain
    return certain | {f"maybe-{mode.removeprefix('maybe-')}" for mode in rest}
