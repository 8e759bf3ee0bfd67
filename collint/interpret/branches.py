"""Runs both sides of a test, and rejoins the paths that leave it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from collint.domain import values as v
from collint.domain.effects import Choice, Effect, Effects, announces, broadcasts
from collint.domain.guards import ALWAYS, Condition, Guard
from collint.domain.merging import VOTED, Test
from collint.domain.splitting import Shared, merger
from collint.domain.values import Value
from collint.domain.variation import EXHAUSTED, UNKNOWN
from collint.interpret.frame import Frame, Pending, State
from collint.interpret.holders import holders
from collint.interpret.states import merge_states

Arm = Callable[[], Value | None]
T = TypeVar("T")


def nothing() -> None:
    return None


def branch(
    frame: Frame,
    test: Test,
    then: Arm,
    orelse: Arm = nothing,
    describe: Callable[[Choice], Effect] | None = None,
) -> Value | None:
    """Returns what the arms return, merged. `describe` adds to the effect, if there is one."""
    if test.outcome is not None:
        return then() if test.outcome else orelse()
    if test.variation.varies:
        frame.last_split = test
    frame.limits += test.variation.is_of_the_least
    before, start = frame.snapshot(), len(frame.pending)
    a, state_a, effects_a = run_arm(frame, test, then)
    frame.restore(before)
    middle = len(frame.pending)
    b, state_b, effects_b = run_arm(frame, test, orelse, negate=True)
    if test.variation.level >= UNKNOWN:
        frame.pending[start:] = [each._replace(before=before) for each in frame.pending[start:]]
    if test.ranks is not None:
        effects_a = _among(effects_a, test)
        effects_b = _among(effects_b, test.negated())
    is_shared = test.variation.cause == "rank" and all(map(broadcasts, (effects_a, effects_b)))
    policy = Shared(test) if is_shared else merger(_unless_told(test, effects_a, effects_b))
    merged = merge_states(frame, policy, state_a, state_b, before)
    if len(frame.pending) > start and state_a and state_b and test.variation.level < UNKNOWN:
        _carry(frame, range(start, middle), state_a, merged)
        _carry(frame, range(middle, len(frame.pending)), state_b, merged)
    frame.restore(merged)
    is_by_pass = test.condition.final is not None
    if is_by_pass and state_a and state_b and "no-sync" in state_a.modes ^ state_b.modes:
        frame.modes |= {"last-pass-sync"}
    if effects_a or effects_b:
        varied = test.variation.as_control(test.site)
        choice = Choice(test.site, effects_a, effects_b, varied, test.ranks, test.condition)
        if test.variation.level >= UNKNOWN:
            choice = choice._replace(holders=holders(frame))
        frame.effects.append(describe(choice) if describe else choice)
    if a is None or b is None or state_a is None or state_b is None:
        return (a if state_a is not None else None) or b or a
    return policy.values(a, b)


def _unless_told(test: Test, *arms: Effects) -> Test:
    """Ranks that tell each other whether they have run out may all come to one conclusion."""
    if not test.variation.traits & EXHAUSTED or not all(map(announces, arms)):
        return test
    return test._replace(variation=test.variation.doubted(test.site, VOTED))


def _carry(frame: Frame, exits: range, end: State, merged: State | None) -> None:
    """What ranks that leave an arm early share with those that finish it stays shared.

    Otherwise they would later be held against the other arm, which no rank of their run took.
    """
    for index in exits:
        each = frame.pending[index]
        if merged and each.state and each.test.variation.varies:
            own = each.carried or each.state
            frame.pending[index] = each._replace(carried=_where_alike(own, end, merged, own))


def _where_alike(a: State, b: State, then: State, otherwise: State) -> State:
    """`otherwise`, but as in `then` wherever `a` and `b` hold the very same value."""

    def picked(*tables: dict[T, Value]) -> dict[T, Value]:
        x, y, new, old = tables
        return old | {key: new[key] for key, held in x.items() if y.get(key) is held}

    variables = picked(a.variables, b.variables, then.variables, otherwise.variables)
    return State(variables, picked(a.cells, b.cells, then.cells, otherwise.cells), otherwise.modes)


def _among(effects: Effects, outer: Test) -> Effects:
    """Without the tests that all the ranks in an arm pass, as `elif rank > 0` may be."""
    kept: list[Effect] = []
    for each in effects:
        if isinstance(each, Choice) and (side := _side_taken(each, outer)) is not None:
            kept += each.then if side else each.orelse
        else:
            kept.append(each)
    return tuple(kept)


def _side_taken(inner: Choice, outer: Test) -> bool | None:
    if inner.variation.axes != outer.variation.axes or outer.condition.unanimous is not None:
        return None
    condition = inner.condition
    if inner.ranks_on(False) == outer.ranks and not (condition.if_false or condition.unanimous):
        return False
    return True if inner.ranks == outer.ranks and not condition.if_true else None


def run_arm(
    frame: Frame, test: Test, arm: Arm, *, negate: bool = False
) -> tuple[Value | None, State | None, Effects]:
    outer, frame.effects, mark = frame.effects, [], len(frame.pending)
    frame.arms += 1
    result = arm()
    frame.arms -= 1
    effects, frame.effects = tuple(frame.effects), outer
    if len(frame.pending) > mark + 1 and not frame.alive and test.variation.level < UNKNOWN:
        _unite_returns(frame, mark)
    if len(frame.pending) > mark:
        condition_exits(frame, mark, _unless_told(test.negated() if negate else test, effects))
    return result, frame.take(), effects


def _unite_returns(frame: Frame, mark: int) -> None:
    """Ranks that all return from an arm differ only by what its ways out disagree on."""
    exits = [each for each in frame.pending[mark:] if each.state]
    if any(each.kind != "return" for each in exits) or not frame.pending[-1].state:
        return
    *early, last = exits
    if not any(each.test.variation.varies for each in early):
        return
    if last.test.variation.level >= UNKNOWN:
        last = last._replace(test=Test(last.test.site, outcome=True))
    value = returned(early, last.value)
    united = last._replace(state=rejoin(frame, early, last.state), value=value, carried=None)
    frame.pending[mark:] = [*(each for each in frame.pending[mark:] if not each.state), united]


def condition_exits(frame: Frame, mark: int, test: Test) -> None:
    """The exits since `mark` are only taken where the test passes."""
    frame.pending[mark:] = [
        each._replace(test=test.and_then(each.test)) for each in frame.pending[mark:]
    ]


def alternatives(
    frame: Frame,
    test: Test,
    options: Sequence[T],
    run: Callable[[T], Value],
    premises: Callable[[T], Guard] = lambda _: ALWAYS,
    *,
    may_be_all: bool = False,
) -> Value:
    """Run one of several options, as when a callee can be any of several functions.

    With `may_be_all` each may have its turn, as the items of a list do in a loop. What one of them
    makes agree is then no longer known to differ.
    """
    if len(options) == 1:
        return run(options[0])
    half = len(options) // 2
    first, second = options[:half], options[half:]
    guards = (premises(each[0]) if len(each) == 1 else ALWAYS for each in (first, second))
    result = branch(
        frame,
        test._replace(condition=Condition(next(guards), next(guards)), is_dispatch=not may_be_all),
        lambda: alternatives(frame, test, first, run, premises, may_be_all=may_be_all),
        lambda: alternatives(frame, test, second, run, premises, may_be_all=may_be_all),
        lambda choice: choice._replace(role="dispatch"),
    )
    return result or v.PLAIN


def rejoin(frame: Frame, exits: Iterable[Pending], state: State | None) -> State | None:
    """Merge the paths that left early with the one that did not."""
    for each in reversed(list(exits)):
        own = each.state
        if own and state and each.carried:
            own = _where_alike(each.carried, state, state, own)
        state = merge_states(frame, merger(each.test), own, state, each.before)
    return state


def returned(early: Sequence[Pending], last: Value) -> Value:
    """Merge what the paths that left early return with what the last one does."""
    for each in reversed(early):
        last = merger(each.test).values(each.value, last)
    return last


def take_exits(frame: Frame, mark: int, kind: str) -> list[Pending]:
    taken = [each for each in frame.pending[mark:] if each.kind == kind]
    if taken:
        frame.pending[mark:] = [each for each in frame.pending[mark:] if each.kind != kind]
    return taken
