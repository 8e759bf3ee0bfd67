"""Runs the alternative paths of a branch and joins them again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.divergence import Kind
from collint.analysis.domain.effects import Op
from collint.analysis.domain.merging import diverge, settle
from collint.analysis.domain.values import NO_CONST, Value
from collint.analysis.interpreter import splits
from collint.analysis.interpreter.conditions import Test, narrow
from collint.analysis.interpreter.frame import Env, Frame
from collint.analysis.interpreter.places import argument
from collint.analysis.interpreter.splits import Split
from collint.analysis.program import syntax
from collint.analysis.program.facts import Premise
from collint.frontend import ir
from collint.frontend.ir import Node
from collint.report import Span

Body = Callable[[], Value | None]


class Path(NamedTuple):
    """The state at the end of one alternative."""

    env: Env
    alive: bool
    ops: Sequence[Op]
    reach: int
    premises: tuple[Premise, ...]
    value: Value | None

    @property
    def raises(self) -> bool:
        return not self.alive and not self.reach


def follow(frame: Frame, env: Env, body: Body, premises: tuple[Premise, ...] = ()) -> Path:
    """Run one alternative from `env`, and take its collectives off the frame."""
    outer, mode = frame.premises, frame.mode & f.SIDES
    ops, first, exits = len(frame.ops), len(frame.splits), len(frame.exits)
    frame.env, frame.alive, frame.premises = env, True, outer + premises
    value = body()
    reach = max(frame.exits[exits:]) if len(frame.exits) > exits else 0
    if len(frame.splits) > first:
        splits.collect(frame, first)
        if not frame.alive:
            for split in frame.splits[first:]:
                split.ended = split.ended or reach in (splits.RETURN, 0)
    path = Path(frame.env, frame.alive, frame.ops[ops:], reach, frame.premises, value)
    del frame.ops[ops:]
    frame.premises, frame.mode = outer, frame.mode & ~f.SIDES | mode
    return path


def merge(frame: Frame, a: Env, b: Env, split: Split | None, *, in_loop: bool = False) -> Env:
    """Join the variables of two paths, which ranks took separately if `split` is given."""
    if split is not None and not split.taints:
        split = None
    merged = dict(a)
    for name, value in b.items():
        other = a.get(name)
        if other is not value:
            _merge_one(frame, merged, name, other, value, split, in_loop)
    if not a.keys() <= b.keys():
        for name in [key for key in a if key not in b]:
            _merge_one(frame, merged, name, None, a[name], split, in_loop)
    return merged


def _merge_one(
    frame: Frame,
    merged: Env,
    name: str,
    a: Value | None,
    b: Value,
    split: Split | None,
    in_loop: bool,
) -> None:
    stored = frame.stored.get(name)
    if a is None:
        if name[0] == "&":
            a = argument(frame, name)
        elif stored is None:
            merged[name] = b.without_const()
            return
        elif split is None or stored.before is None:
            merged.pop(name, None)
            return
        else:
            a = stored.before
    if split is None:
        merged[name] = settle(a, b)
        return
    value = merged[name] = diverge(
        a, b, split.cause, partial(split.witness, frame), in_loop=in_loop
    )
    if stored is not None:
        stored.write(value)


def rejoin(frame: Frame, a: Path, b: Path, first: int, split: Split | None = None) -> Value | None:
    """Continue after two alternatives. `first` indexes the splits that they opened."""
    if a.raises or b.raises:
        if split is not None and frame.raised and not (a.raises and b.raises):
            is_end = bool(split.cause & f.EXHAUSTED) or frame.raised == "StopIteration"
            note = "so only some ranks raise"
            frame.may_fail(frame.raised, split.span[0], note, split.why, is_end=is_end)
        split = None
        frame.ops += b.ops if a.raises else a.ops
    elif split is not None:
        _compare(frame, split, a, b)
    elif a.ops or b.ops:
        frame.ops += effects.either(a.ops, b.ops)
    if len(frame.splits) > first:
        splits.resume(frame, first)
    frame.alive = a.alive or b.alive
    if not (a.alive and b.alive):
        survivor = a if a.alive else b
        frame.env, frame.premises = survivor.env, survivor.premises
        return survivor.value
    if split is not None and split.side:
        _match_up(split, a.env, b.env)
    frame.env = merge(frame, a.env, b.env, split)
    if a.value is None or b.value is None:
        return a.value or b.value
    if split is None or not split.taints:
        return settle(a.value, b.value)
    return diverge(a.value, b.value, split.cause, partial(split.witness, frame))


def _match_up(split: Split, if_true: Env, if_false: Env) -> None:
    """The main rank and the others often come by the same value in different ways.

    Either both arms compute it, or the others fetch what the main rank has stored earlier.
    """
    main, others = (if_true, if_false) if split.cause & f.IS_MAIN else (if_false, if_true)
    for name, theirs in others.items():
        own, before = main.get(name), split.before.get(name)
        if own is None or theirs is before or theirs.const is not NO_CONST:
            continue
        if own is before:
            is_same = own.flags & (f.IMPLIED | f.VARYING) == f.IMPLIED | f.RANK
            is_same = is_same and not theirs.flags & f.VARIES
        else:
            is_same = own.const is NO_CONST and own.key == theirs.key
            is_same = is_same and not own.flags & (f.NUMBER | f.CONTAINER)
        if is_same:
            main[name] = theirs


def _compare(frame: Frame, split: Split, a: Path, b: Path) -> None:
    if (b.reach, not b.alive) > (a.reach, not a.alive):
        a, b, split.is_swapped = b, a, True
        split.side = split.side and split.side ^ f.POLARITY
    split.taken, split.rest = list(a.ops), list(b.ops)
    if a.reach == b.reach and a.alive == b.alive:
        split.judge()
        frame.ops += effects.either(a.ops, b.ops)
        if not a.ops and not b.ops:
            return
    else:
        split.reach, split.open = a.reach, True
        if split.kind is Kind.BRANCH:
            split.kind = Kind.EXIT
        for loop in split.loops if a.reach == splits.RETURN else split.loops[-1:]:
            loop.local_exits += 1
        frame.ops += effects.either(a.ops, b.ops) if a.alive else b.ops
    frame.splits.append(split)


def fork(frame: Frame, test: Test, node: Node, span: Span, yes: Body, no: Body) -> Value | None:
    """Run both arms of a test whose outcome is not known."""
    cause = test.value.flags
    split = None
    if cause & f.VARYING and not frame.has(f.ALONE):
        split = _open(frame, test, node, span)
    control, env, first = frame.control, frame.env, len(frame.splits)
    frame.control = split or control
    tested = {name: env[name] for name in syntax.names(node) if name in env} if split else {}
    narrowed: list[list[Value | None]] = []

    def arm(body: Body, holds: bool) -> Value | None:
        frame.mode |= _side(split, node, holds)
        narrow(frame, node, holds)
        narrowed.append([frame.env.get(name) for name in tested])
        return body()

    a = follow(frame, dict(env), partial(arm, yes, True), test.if_true)
    b = follow(frame, env, partial(arm, no, False), test.if_false)
    frame.control = control
    for (name, value), left, right in zip(tested.items(), *narrowed, strict=True):
        if a.alive and b.alive and a.env.get(name) is left and b.env.get(name) is right:
            a.env[name] = b.env[name] = value  # Only the test told the arms' values apart.
    if frame.loops and cause & f.AGREED and max(a.reach, b.reach) >= splits.BREAK:
        frame.loops[-1].has_agreed_exit = True
        frame.loops[-1].is_capped |= bool(cause & f.LIMIT)
    elif frame.loops and frame.loops[-1].uneven and cause & f.AGREED and cause & f.LIMIT:
        # It communicates only in the passes that every rank has.
        a = a._replace(ops=[effects.doubted(op) for op in a.ops])
    value = rejoin(frame, a, b, first, split)
    if a.raises != b.raises:
        insist(frame, test)
    if split is not None and split.open and a.alive != b.alive:
        frame.mode |= _side(split, node, a.alive)
    return value


def _side(split: Split | None, test: Node, holds: bool) -> int:
    """The mode for the ranks on which a test has this outcome."""
    polarity = 0 if split is None else split.cause & f.POLARITY
    if polarity in (0, f.POLARITY):
        return 0
    if holds == (polarity == f.IS_MAIN):
        return f.ALONE
    is_simple = all(part[0] != ir.BOOL for part in syntax.walk(test))
    return f.OTHERS if is_simple else 0  # `is_main and wanted` can be false on the main rank too.


def insist(frame: Frame, test: Test) -> None:
    """Code that raises over lengths that the ranks have compared goes on only if they are equal."""
    if test.value.flags & (f.LIMIT | f.AGREED) == f.LIMIT | f.AGREED:
        for name, value in frame.env.items():
            if value.flags & f.LENGTH:
                frame.env[name] = value.minus(f.LENGTH).plus(f.EVEN)


def _open(frame: Frame, test: Test, node: Node, span: Span) -> Split:
    cause = test.value.flags & (f.CAUSE | f.POLARITY | f.OUTPUT | f.LIMIT)
    if frame.loops:
        loop = frame.loops[-1]
        if loop.extent.flags & f.FITTED and cause & (f.VARYING | f.POLARITY) == f.RANK:
            cause |= f.FITTED
        loop.tests_length |= bool(cause & f.COUNT) and loop.uneven
    split = Split(frame, Kind.BRANCH, span, cause, test.value.why)
    split.test, split.has_escape = node, test.has_escape
    split.premises += test.if_split
    split.side = cause & f.POLARITY if cause & f.POLARITY != f.POLARITY else 0
    split.before = dict(frame.env) if split.side else {}
    return split


def dispatch(frame: Frame, span: Span, callee: Value, targets: Sequence[Body]) -> Value | None:
    """Run the targets of a call, between which the rank may have chosen."""
    if not callee.flags & f.CHOSEN or len(targets) != 2:
        return choose(frame, targets)
    test = Test(Value(f.SCALAR | f.RANK | f.POLARITY | callee.flags & f.GUESS, callee.why))
    return fork(frame, test, (ir.CONST, None), span, *targets)


def choose(frame: Frame, bodies: Sequence[Body]) -> Value | None:
    """Run alternatives that all ranks choose between alike, such as the targets of a call."""
    if len(bodies) == 1:
        return bodies[0]()
    env, first = frame.env, len(frame.splits)
    a = follow(frame, dict(env), bodies[0])
    b = follow(frame, env, lambda: choose(frame, bodies[1:]))
    return rejoin(frame, a, b, first)
