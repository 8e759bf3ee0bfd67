"""Loops: a fixpoint over the body, and then what the number of passes does to the state."""

from __future__ import annotations

from collections.abc import Callable

from collint.domain import constants, variation
from collint.domain import values as v
from collint.domain.budgets import MAX_PASSES
from collint.domain.effects import Choice, Effects, Exit, Finally, Loop, communicates, suspends
from collint.domain.join import Join
from collint.domain.merging import Test
from collint.domain.nesting import nested
from collint.domain.outlines import differs
from collint.domain.repetition import Repeat
from collint.domain.values import Value
from collint.domain.variation import GIVEN
from collint.interpret.aliases import mutate
from collint.interpret.branches import rejoin, take_exits
from collint.interpret.frame import Frame, Pending, State
from collint.interpret.holders import holders
from collint.interpret.retries import as_retries, before_any_collective, can_run_out
from collint.interpret.states import merge_states

HELD = "a test may hold it to the least count"


class _Widen(Join):
    """Keeps the old value itself while nothing is new, and lets no set of numbers grow."""

    def values(self, a: Value, b: Value, depth: int = 0) -> Value:
        joined = super().values(a, b, depth)
        return a if joined is a or joined == a else joined

    def finish(self, a: Value, b: Value, joined: Value) -> Value:
        if joined.literals != a.literals and len(joined.literals) > 2:
            return joined._replace(literals=constants.join(joined.literals, constants.ANYTHING))
        return joined


_WIDEN = _Widen()


def repeat(
    frame: Frame,
    loop: Loop,
    step: Callable[[], object],
    item: Value | None = None,
    unread: frozenset[str] = frozenset(),
) -> Test:
    """Run `step` any number of times, and emit `loop` round it. Returns the test of a break.

    The loop is taken to run at least once. `item` is what each pass gets, and may change in place.
    No pass reads what the one before left in the variables of `unread`.
    """
    slot = f"<item {loop.site.node}>"
    if item is not None:
        frame.variables[slot] = item
    before = head = frame.snapshot()
    mark, yields, limits = len(frame.pending), len(frame.yields), frame.limits
    for attempt in range(MAX_PASSES):
        del frame.pending[mark:], frame.yields[yields:]
        frame.restore(head)
        body = frame.capture(step)
        skips = take_exits(frame, mark, "continue")
        may_retry = skips and "endless" in loop.tags and not can_run_out(item, frame.pending[mark:])
        retries = as_retries(frame, loop, head, skips) if may_retry else None
        end = rejoin(frame, retries or skips, frame.take())
        if end is None or frame.machine.is_spent:
            break
        widened = merge_states(frame, _WIDEN, head, _with_item(frame, end, slot, item))
        assert widened is not None
        if _is_stable(frame, head, widened, unread):
            break
        if attempt == MAX_PASSES - 1:
            frame.machine.give_up(loop.site, "this loop did not settle")
        head = widened._replace(modes=before.modes)
    breaks = take_exits(frame, mark, "break")
    leaving = _leaving(loop, [*breaks, *(each for each in frame.pending[mark:] if each.state)])
    is_open = "endless" not in loop.tags or bool(breaks)
    is_endless = not is_open and leaving.outcome is False
    state = rejoin(frame, breaks, end)
    if state is not None:
        count = loop.trips.doubted(loop.site, HELD) if frame.limits > limits else loop.trips
        trips = Test(loop.site, variation.join(count, leaving.variation))
        policy = Repeat(trips, counts=not communicates(body), loop=loop, is_endless=is_endless)
        if any(each.test.variation.level <= GIVEN for each in breaks):
            policy.counted.clear()  # It can also end before there are enough.
        frame.restore(_after(frame, policy, state, before))
        frame.variables.pop(slot, None)
        frame.modes = before.modes
    _leave_from(frame, mark, loop, before, end)
    frame.alive = state is not None and is_open
    if retries:
        loop = loop._replace(retries=frozenset(before_any_collective(body)))
    _emit(frame, loop, nested(body, "continue"))
    return _leaving(loop, breaks)


def one_pass(frame: Frame, loop: Loop, step: Callable[[Value], None], item: Value) -> None:
    """Run the body for one known item. It stays a loop if a `continue` may part the ranks."""
    mark = len(frame.pending)
    body = frame.capture(lambda: step(item))
    if skips := take_exits(frame, mark, "continue"):
        frame.restore(rejoin(frame, skips, frame.take()))
        body = nested(body, "continue")
    frame.effects += [loop._replace(body=body)] if skips and _continues(body) else body


def _continues(effects: Effects) -> bool:
    return any(
        (type(each) is Exit and each.kind == "continue")
        or (type(each) is Choice and _continues(each.then + each.orelse))
        or (type(each) is Finally and _continues(each.body))
        for each in effects
    )


def _with_item(frame: Frame, end: State, slot: str, item: Value | None) -> State:
    """The next pass gets an item that has not been changed yet."""
    if item is None or end.variables.get(slot, item) is item:
        return end
    frame.restore(end)
    mutate(frame, end.variables[slot], item)
    return frame.snapshot()


def _is_stable(frame: Frame, head: State, widened: State, unread: frozenset[str]) -> bool:
    old = head.variables
    for name, value in widened.variables.items():
        known = old.get(name, value)
        if known is not value and name not in unread and name[0] != "<" and differs(known, value):
            return False
    for cell, value in widened.cells.items() if widened.cells is not head.cells else ():
        held = head.cells.get(cell) or frame.reads.get(cell)
        was_missed = held is None and cell in frame.reads and v.contents(value).varies
        known = held or (v.PLAIN if was_missed else value)
        if known is not value and cell[1] not in unread and differs(known, value):
            return False
    return True


def _leaving(loop: Loop, exits: list[Pending]) -> Test:
    varied = variation.join_all(*(each.test.variation for each in exits))
    lead = next(
        (each.test for each in exits if each.test.variation.witness == varied.witness), None
    )
    site = lead.site if lead else loop.site
    return Test(site, varied.through(site, "the loop ends here"), None if exits else False)


def _after(frame: Frame, policy: Repeat, state: State, before: State) -> State:
    seen: dict[int, Value] = {}
    for value in before.variables.values() if policy.is_over_layers else ():
        policy.upstream |= value.graph.modules

    def grown(new: Value, old: Value | None) -> Value:
        if old is None or old is new:
            return new
        if id(new) not in seen:
            seen[id(new)] = policy.grown(new, old)
        return seen[id(new)]

    variables = {k: grown(x, before.variables.get(k)) for k, x in state.variables.items()}
    cells = state.cells
    if cells is not before.cells:
        cells = {c: grown(x, before.cells.get(c) or frame.reads.get(c)) for c, x in cells.items()}
    return State(variables, cells, before.modes)


def _leave_from(frame: Frame, mark: int, loop: Loop, before: State, end: State | None) -> None:
    """A `return` from the loop comes after any number of passes."""
    for index, each in enumerate(frame.pending[mark:], mark):
        if each.state is not None and end is not None:
            grown = merge_states(frame, _Grown(), each.state, end)
            assert grown is not None
            trips = Test(loop.site, variation.join(loop.trips, each.test.variation))
            after = _after(frame, Repeat(trips, counts=False, loop=loop), grown, before)
            frame.pending[index] = each._replace(state=after)


class _Grown(Join):
    """The first value, or what later passes have made of it if they add to it."""

    def values(self, a: Value, b: Value, depth: int = 0) -> Value:
        return b if b.kind >= v.TUPLE and b.extent.additions > a.extent.additions else a


def _emit(frame: Frame, loop: Loop, body: Effects) -> None:
    if not body:
        return
    if suspends(body):
        loop = loop._replace(tags=loop.tags | {"yields"})
    if max(loop.trips.level, loop.order.level) >= GIVEN and communicates(body):
        loop = loop._replace(holders=holders(frame))
    frame.effects.append(loop._replace(body=body, trips=loop.trips.as_control(loop.site)))
