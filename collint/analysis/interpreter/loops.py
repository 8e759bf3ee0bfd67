"""`for` and `while`."""

from __future__ import annotations

from collections.abc import Callable

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import element, structure_cause
from collint.analysis.domain.divergence import Kind
from collint.analysis.domain.values import NO_CONST, PLAIN, Value, join_optional, varies
from collint.analysis.interpreter import splits
from collint.analysis.interpreter.frame import YIELDED, Env, Exit, Frame
from collint.analysis.interpreter.iteration import stream
from collint.analysis.interpreter.logic import evaluate_test
from collint.analysis.interpreter.paths import fork, merge
from collint.analysis.interpreter.places import assign
from collint.analysis.interpreter.splits import LoopState, Split
from collint.analysis.program import syntax
from collint.frontend import ir
from collint.frontend.ir import Block, Node

_MAX_PASSES = 4


def run_for(frame: Frame, node: Node) -> None:
    _, line, target, iterable, body, orelse, _ = node
    start = len(frame.ops)
    extent = stream(frame, frame.eval(iterable), line)
    if not frame.alive:
        return
    item, origin = element(extent), syntax.visited(iterable)

    def one_pass() -> None:
        assign(frame, target, item, origin)
        frame.run(body)

    state = LoopState(frame, node, extent)
    if extent.flags & f.GENERATOR:
        state.pulled = [op for op in frame.ops[start:] if op.maybe]
    _loop(frame, state, one_pass, orelse, ends=not extent.flags & f.ENDLESS)


def run_while(frame: Frame, node: Node) -> None:
    _, _, condition, body, orelse, details = node
    state = LoopState(frame, node, PLAIN)

    def one_pass() -> None:
        test = evaluate_test(frame, condition)
        if test.value.const is NO_CONST:
            count = len(frame.splits)
            fork(frame, test, condition, details[0], lambda: None, lambda: run_break(frame, node))
            for split in frame.splits[count:]:
                split.kind = Kind.WHILE
        elif not test.value.const:
            run_break(frame, node)
        frame.run(body)

    _loop(frame, state, one_pass, (), ends=False)
    frame.run(orelse)


def run_break(frame: Frame, node: Node) -> None:
    if frame.loops:
        frame.loops[-1].breaks.append(_leave(frame, splits.BREAK))


def run_continue(frame: Frame, node: Node) -> None:
    if frame.loops:
        frame.loops[-1].continues.append(_leave(frame, splits.CONTINUE))


def _leave(frame: Frame, reach: int) -> Exit:
    frame.exits.append(reach)
    frame.alive = False
    split = frame.control
    return Exit(frame.env, split if split and len(split.loops) == len(frame.loops) else None)


def _loop(
    frame: Frame, state: LoopState, one_pass: Callable[[], None], orelse: Block, *, ends: bool
) -> None:
    """Run passes until the variables are stable. Only the last pass leaves a trace."""
    entry = frame.env
    for name in state.node[-1][2]:
        if name in entry and entry[name].const is not None:
            entry[name] = entry[name].without_const()
    whole = _whole_loop(frame, state)
    premises, side = frame.premises, frame.mode & f.SIDES
    ops, first, exits = len(frame.ops), len(frame.splits), len(frame.exits)
    returns, divergences = len(frame.returns), len(frame.divergences)
    frame.loops.append(state)
    head = entry
    for _ in range(_MAX_PASSES):
        del frame.ops[ops:], frame.splits[first:], frame.exits[exits:]
        del frame.returns[returns:], frame.divergences[divergences:]
        state.breaks, state.continues, state.local_exits = [], [], 0
        state.start, state.head = ops, head
        frame.env, frame.alive = dict(head), True
        one_pass()
        frame.premises, frame.mode = premises, frame.mode & ~f.SIDES | side
        end = _end_pass(frame, state, first)
        before, head = head, head if end is None else merge(frame, _revoked(head, end), end, None)
        if _is_stable(before, head):
            break
    frame.loops.pop()
    frame.yielded = join_optional(frame.yielded, head.get(YIELDED))
    for leaving in state.breaks:
        # It may follow earlier passes, whose changes were too dull to run another pass for.
        changed = (name for name in head if leaving.env.get(name) is state.head.get(name))
        leaving.env.update({name: head[name] for name in changed})
    frame.exits[exits:] = [reach for reach in frame.exits[exits:] if reach == splits.RETURN]
    frame.ops[ops:] = state.ops
    if whole is not None:
        _judge_whole(frame, state, whole, first)
    elif state.extent.flags & f.UNKNOWN and effects.known(state.ops):
        frame.note("unknown-loop", state.node[1], "communicates, and its length is unknown")
    splits.resume(frame, first)
    frame.env, frame.alive = head, ends
    if ends:
        frame.run(orelse)
    _leave_loop(frame, state, entry, whole)


def _revoked(head: Env, end: Env) -> Env:
    """What the ranks agreed on before a pass no longer holds once that pass makes it vary."""
    undone = {
        name: value.minus(f.AGREED | f.EVEN)
        for name, value in head.items()
        if value.flags & (f.AGREED | f.EVEN) and end.get(name, value).flags & f.VARIES
    }
    return {**head, **undone} if undone else head


def _whole_loop(frame: Frame, state: LoopState) -> Split | None:
    extent = state.extent
    if not (state.uneven or extent.flags & f.ORDER) or frame.has(f.ALONE):
        return None
    kind = Kind.LENGTH if state.uneven else Kind.ORDER
    cause = structure_cause(extent) & ~f.EXHAUSTED | f.COUNT | extent.flags & f.LIMIT
    split = Split(frame, kind, state.node[-1][0], cause, extent.why)
    split.loop = state
    return split


def _end_pass(frame: Frame, state: LoopState, first: int) -> Env | None:
    """Judge the exits whose paths rejoin here, and return the state for the next pass."""
    splits.collect(frame, first)
    state.ops = effects.repeated(frame.ops[state.start :])
    for split in frame.splits[first:]:
        if not split.open:
            continue
        if split.reach >= splits.BREAK and not split.ended:
            split.rest += [*state.pulled, *state.ops]
        if split.reach == splits.CONTINUE and _only_filters(state, split):
            split.open, split.excused = False, True
        elif split.reach < splits.RETURN:
            split.judge()
    end = frame.env if frame.alive else None
    for leaving in reversed(state.continues):
        end = leaving.env if end is None else merge(frame, leaving.env, end, leaving.split)
    return end


def _only_filters(state: LoopState, split: Split) -> bool:
    """Whether a `continue` just picks the next item, in a loop that counts only full passes."""
    if not split.is_first or effects.known(split.taken) or not effects.known(split.rest):
        return False
    if state.node[0] == ir.FOR:
        counted = {"enumerate", "count"} & syntax.names(state.node[3])
        return bool(state.extent.flags & f.ENDLESS) and not counted
    skipping = [leaving.env for leaving in state.continues if leaving.split is split]
    return not any(
        env[name] is not value and env[name].flags & f.NUMBER
        for env in skipping
        for name, value in state.head.items()
        if name in env and (state.node[2][0] == ir.CONST or name in syntax.names(state.node[2]))
    )


def _is_stable(before: Env, after: Env) -> bool:
    """Whether another pass could show anything new."""
    for name, old in before.items():
        new = after.get(name, old)
        if new is old or name == YIELDED or new.key == old.key:
            continue
        if old.const is not NO_CONST or new.refs != old.refs or varies(new):
            return False
        if (new.flags ^ old.flags) & (f.WRAPPED | f.GRAD):
            return False
    return True


def _judge_whole(frame: Frame, state: LoopState, whole: Split, first: int) -> None:
    whole.rest = list(state.ops)
    whole.judge()
    whole.excused = state.is_capped or any(op.kind == effects.PROBE for op in state.ops)
    if state.extent.flags & f.BY_RANK and len(element(state.extent).refs) > 1:
        # Hooks of several classes. Those that one rank adds are seldom the ones that communicate.
        whole.doubt()
    if whole.cause & f.LIMIT:
        # It tops the number of passes up to one that the ranks agreed on.
        whole.excused = bool(whole.verdict)
        for earlier in frame.splits[:first]:
            earlier.excused |= earlier.kind is Kind.LENGTH
    for inner in frame.splits[first:]:
        if inner.parent is whole.parent and inner.cause & (f.COUNT | f.EXHAUSTED):
            inner.parent = whole
    frame.splits.append(whole)


def _leave_loop(frame: Frame, state: LoopState, entry: Env, whole: Split | None) -> None:
    end = frame.env if frame.alive else None
    for leaving in state.breaks:
        end = leaving.env if end is None else merge(frame, end, leaving.env, None)
    frame.alive = end is not None
    if end is None:
        return
    causes = [leaving.split for leaving in state.breaks if leaving.split is not None]
    if whole is not None and whole.kind is Kind.LENGTH:
        causes.insert(0, whole)
    if causes and all(split.taints for split in causes):
        end = merge(frame, entry, end, causes[0], in_loop=True)
    if whole is not None and whole.kind is Kind.ORDER:
        end = {name: _reordered(entry.get(name), value, whole) for name, value in end.items()}
    frame.env = end


def _reordered(before: Value | None, after: Value, whole: Split) -> Value:
    """A list that grows in a loop inherits the loop's order."""
    if before is None or after.grown <= before.grown or not after.flags & (f.LIST | f.STREAM):
        return after
    return after if whole.verdict else after.plus(f.ORDER, after.why or whole.why)
