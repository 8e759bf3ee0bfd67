"""`raise` and `try`. An error that nothing catches ends the job, and so is no hang."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from collint.domain import values as v
from collint.domain import variation
from collint.domain.effects import Choice, Effects, Exit, Finally, is_seen_to_communicate, suspends
from collint.domain.guards import NO_CONDITION, after_a_failure
from collint.domain.join import PLAIN_JOIN
from collint.domain.merging import Test
from collint.domain.splitting import merger
from collint.domain.variation import EXHAUSTED, UNIFORM, UNKNOWN
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.frontend.names import access_path, ends_in, last_name, mentioned, walk
from collint.interpret import names
from collint.interpret.branches import condition_exits, run_arm
from collint.interpret.failures import (
    BROAD,
    CAUGHT_BY,
    MEMORY,
    catches,
    has_a_flag,
    is_by_data,
    may_fail_alone,
    may_fail_on_data,
    sets_a_flag,
    works,
)
from collint.interpret.frame import YIELDED, Frame, Pending, State
from collint.interpret.holders import holders
from collint.interpret.states import merge_states

IN_STEP = "in-step"
"""The mode of a framework's training step, whose result decides the backward pass that follows."""


def run_raise(frame: Frame, node: n.Raise) -> None:
    site = frame.site(node.at)
    guards = [each.test.variation for each in frame.pending if each.kind == "return"]
    frame.may_raise(frozenset({node.exception}), guards[-1] if guards else UNIFORM, site)
    frame.leave("exit" if node.is_success else "raise", site)


def run_try(frame: Frame, node: n.Try) -> None:
    if not node.final:
        _run_handled(frame, node)
        return
    mark = len(frame.pending)
    body = frame.capture(lambda: _run_handled(frame, node))
    finish(frame, mark, body, lambda: frame.run(node.final))


def finish(frame: Frame, mark: int, body: Effects, final: Callable[[], object]) -> None:
    """Run what follows a block however it ends. The exits since `mark` see its writes too."""
    is_alive = frame.alive
    exits = [i for i in range(mark, len(frame.pending)) if frame.pending[i].state is not None]
    if not is_alive:
        frame.restore(
            frame.pending[exits[-1]].state
            if exits
            else State(frame.variables, frame.cells, frame.modes)
        )
    before = frame.snapshot().cells
    effects = frame.capture(final)
    if frame.cells is not before:
        writes = {cell: x for cell, x in frame.cells.items() if before.get(cell) is not x}
        for index in exits:
            each = frame.pending[index]
            assert each.state is not None
            state = each.state._replace(cells={**each.state.cells, **writes})
            frame.pending[index] = each._replace(state=state)
    frame.alive = frame.alive and is_alive
    frame.effects += [Finally(body, effects)] if effects else body


def _run_handled(frame: Frame, node: n.Try) -> None:
    if not node.handlers:
        frame.run(node.body)
        return
    before, mark, start = frame.snapshot(), len(frame.pending), len(frame.effects)
    failures = [each for line in node.body for each in _run_watched(frame, line, node.handlers)]
    raised = frame.pending[mark:]
    frame.pending[mark:] = [each for each in raised if _gets_out(each, node.handlers)]
    live = (each for each in node.handlers if not _awaits_no_end(node, each, raised))
    handlers = [(each, _meant(each, _caught(each, raised))) for each in live]
    for handler, meant in handlers:  # A rank that fails does not take the body's exits.
        shown = (each.test.variation for each in meant if _shows(each, handler))
        condition_exits(frame, mark, Test(frame.site(handler.at), variation.join_all(*shown)))
    failed = merge_states(frame, PLAIN_JOIN, before, frame.snapshot()) or before
    frame.run(node.orelse)
    start = min(failures, default=(False, start))[1]
    skipped: Effects = tuple(frame.effects[start:])
    del frame.effects[start:]
    state = frame.take()
    for handler, meant in reversed(handlers):
        state, skipped = _handle(frame, handler, meant, failed, state, skipped)
    frame.restore(state)
    frame.effects += skipped


def _gets_out(failure: Pending, handlers: tuple[n.Handler, ...]) -> bool:
    """Whether no handler catches it, or the one that does only raises it again."""
    handler = next((each for each in handlers if _caught(each, [failure])), None)
    if handler is None:
        return True
    match handler.body[-1:]:
        case (n.Raise(exception),) if exception in ("", handler.name):
            return not any(isinstance(each, n.Jump | n.Return) for each in walk(handler.body))
    return False


def _awaits_no_end(node: n.Try, handler: n.Handler, raised: list[Pending]) -> bool:
    """Whether it is there for a `next` whose items never run out."""
    if handler.exceptions != ("StopIteration",) or _caught(handler, raised):
        return False
    return "next" in mentioned(node.body)


def _run_watched(
    frame: Frame, statement: n.Statement, handlers: tuple[n.Handler, ...]
) -> Iterator[tuple[bool, int]]:
    """For each error that is caught: whether it strikes all ranks, and the effects before it."""
    position, known, split = len(frame.effects), len(frame.pending), frame.last_split
    frame.run((statement,))
    if not any(is_by_data(each) for each in frame.pending[known:]):
        may_fail_on_data(frame, statement, handlers)
    failures = [(each, position) for each in frame.pending[known:]]
    latest = frame.last_split
    if (
        latest
        and latest is not split
        and isinstance(statement, n.If)
        and works(frame, statement.body + statement.orelse)
    ):
        may_fail_alone(frame, latest)
        is_nested = latest.site.node != statement.at  # Then collectives may come before it.
        failures.append((frame.pending[-1], len(frame.effects) if is_nested else position))
    for failure, place in failures:
        if any(_caught(handler, [failure]) for handler in handlers):
            yield not failure.test.variation.varies, place


def _shows(failure: Pending, handler: n.Handler) -> bool:
    """Whether the caller can tell. Most handlers give it a stand-in that is as good."""
    cause = failure.test.variation
    match handler.body[-1:]:
        case (n.Return(None | n.Const(None)),):
            return cause.varies
        case (n.Return(result),) if has_a_flag(result):
            return cause.varies and cause.assumption != variation.LOCAL_BY_DEFAULT
    return cause.varies and bool(cause.traits & EXHAUSTED)


def _caught(handler: n.Handler, pending: list[Pending]) -> list[Pending]:
    return [e for e in pending if e.kind == "raise" and catches(handler.exceptions, e.exceptions)]


def _meant(handler: n.Handler, failures: list[Pending]) -> list[Pending]:
    """What a broad handler is meant for is not known, so an explicit error proves nothing."""
    is_broad = not handler.exceptions or not BROAD.isdisjoint(handler.exceptions)
    return [
        each
        for each in failures
        if not is_broad or not each.exceptions.isdisjoint(CAUGHT_BY) or _runs_dry(each, handler)
        if not _checks_the_set_up(each)
    ]


def _handle(
    frame: Frame,
    handler: n.Handler,
    meant: list[Pending],
    failed: State,
    state: State | None,
    skipped: Effects,
) -> tuple[State | None, Effects]:
    site = frame.site(handler.at)
    varied = variation.join_all(*(each.test.variation for each in meant))
    passes = [each.test.variation for each in meant if MEMORY in each.exceptions]
    if any(each.varies for each in passes) and not varied.traits & EXHAUSTED:
        # A pass that fails is midway through its collectives. What fails later may skip none.
        varied = variation.join_all(*passes)
    if not varied.traits & EXHAUSTED:
        varied = varied.assuming("the error strikes only some ranks")
    if not is_seen_to_communicate(skipped) and _starts_over(frame, handler):
        varied = varied.doubted(site, "a rank that fails starts the function over")
    explicit = [each.test.variation for each in meant if each.exceptions.isdisjoint(CAUGHT_BY)]
    is_flagged = sets_a_flag(handler) and not is_seen_to_communicate(skipped)
    explicit += [varied] if is_flagged or IN_STEP in frame.modes else []
    if YIELDED in frame.variables and _drops_an_item(handler, skipped):
        explicit.append(varied.doubted(site, "only some ranks may drop an item here"))
    test = Test(site, variation.join_all(*explicit).through(site, "this catches it"))
    test = test._replace(condition=after_a_failure(site) if varied.varies else NO_CONDITION)
    frame.restore(failed)
    if handler.name:
        names.store(frame, handler.name, v.reference(frame.new_object(site, handler.name)))
    _, handled, effects = run_arm(frame, test, lambda: _run_handler(frame, handler, site))
    only_fails = effects and all(type(each) is Exit and each.kind == "raise" for each in effects)
    if (effects or skipped) and not only_fails:
        choice = Choice(
            site, effects, skipped, varied, role="handler", names=frozenset(handler.exceptions)
        )
        skipped = (choice._replace(holders=holders(frame)) if varied.level >= UNKNOWN else choice,)
    return merge_states(frame, merger(test), handled, state, failed), skipped


def _run_handler(frame: Frame, handler: n.Handler, site: Site) -> None:
    """A rank that opens a debugger stops in plain sight, as one that fails does.

    So does one that sends its traceback to the process that launched it.
    """
    debuggers = frame.machine.program.specs.listed["@debuggers"]
    calls = [each.value for each in handler.body if type(each) is n.Evaluate]
    if any(last_name(each) in debuggers or _sends_a_traceback(each) for each in calls):
        frame.leave("raise", site)
    else:
        frame.run(handler.body)


def _starts_over(frame: Frame, handler: n.Handler) -> bool:
    """Whether it returns only by calling its own function, which then does all the rest."""
    exits = [each for each in walk(handler.body) if isinstance(each, n.Return | n.Jump)]
    if not (exits and frame.function and ends_in(handler.body, n.Return, n.Raise)):
        return False
    calls = (each.value if isinstance(each, n.Return) else None for each in exits)
    callees = {access_path(each.function) if type(each) is n.Call else "" for each in calls}
    return {each.removeprefix("self.") for each in callees} == {frame.function.name}


def _sends_a_traceback(call: n.Expression) -> bool:
    return last_name(call) in ("put", "put_nowait", "send") and "format_exc" in mentioned(call)


def _drops_an_item(handler: n.Handler, skipped: Effects) -> bool:
    """Whether a generator goes on without the item that it was making."""
    is_passed_over = any(isinstance(each, n.Jump) for each in handler.body)
    return is_passed_over or suspends(skipped)


def _runs_dry(failure: Pending, handler: n.Handler) -> bool:
    """Whatever else a handler that leaves is meant for, it takes the end of the items."""
    leaves = any(
        isinstance(each, n.Return) or (isinstance(each, n.Jump) and each.kind == "break")
        for each in handler.body
    )
    return leaves and bool(failure.test.variation.traits & EXHAUSTED)


def _checks_the_set_up(failure: Pending) -> bool:
    is_an_end = any(name.startswith("Stop") for name in failure.exceptions)
    return failure.test.variation.cause == "rank" and not is_an_end
