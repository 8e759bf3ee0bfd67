"""`try` and `with`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import element
from collint.analysis.domain.divergence import Kind
from collint.analysis.domain.effects import Certainty, Op
from collint.analysis.domain.values import OPAQUE, PLAIN, Value
from collint.analysis.interpreter import splits
from collint.analysis.interpreter.calls import call_special
from collint.analysis.interpreter.context import Failure, Mishap
from collint.analysis.interpreter.frame import Env, Frame
from collint.analysis.interpreter.paths import Path, follow, merge, rejoin
from collint.analysis.interpreter.places import assign
from collint.analysis.interpreter.splits import Split
from collint.analysis.program import syntax
from collint.frontend import ir
from collint.frontend.ir import Node

_BROAD = frozenset({"Exception", "BaseException"})
# What a library call can raise over one rank's data. Other errors come from the environment or
# the user, and so on every rank or on none.
_FROM_DATA = frozenset(
    {
        *("RuntimeError", "OutOfMemoryError", "MemoryError", "ValueError", "IndexError"),
        *("KeyError", "LookupError", "OSError", "IOError", "FileNotFoundError"),
        *("ArithmeticError", "FloatingPointError", "OverflowError", "ZeroDivisionError"),
    }
)


def run_try(frame: Frame, node: Node) -> None:
    _, _, body, handlers, orelse, final = node
    entry, first, start = dict(frame.env), len(frame.splits), len(frame.ops)
    if handlers:
        outer, frame.failures = frame.failures, {}
        failures: dict[str, Failure] = {}
        after_body: list[Env] = []

        def attempt() -> None:
            frame.run(body)
            failures.update(frame.failures)
            after_body.append(dict(frame.env))
            frame.failures = outer
            frame.run(orelse)

        path = follow(frame, frame.env, attempt)
        if any(_is_broad(names) or "RuntimeError" in names for names, *_ in handlers):
            path = path._replace(ops=[_as_probe(op) for op in path.ops])
        env = merge(frame, entry, after_body[0], None)
        for handler in handlers:
            path = _handle(frame, path, handler, env, failures, start, first)
        frame.env, frame.alive = path.env, path.alive
        frame.ops += path.ops
        splits.resume(frame, first)
        for mishap, failure in failures.items():
            outer.setdefault(mishap, failure)
    else:
        frame.run(body)
    if final:
        _on_every_path(frame, first, partial(frame.run, final))


def _as_probe(op: Op) -> Op:
    return op._replace(kind=effects.PROBE) if op.kind == effects.TIMED else op


def _handle(
    frame: Frame,
    normal: Path,
    handler: Node,
    env: Env,
    failures: dict[str, Failure],
    start: int,
    first: int,
) -> Path:
    """Join the path through one handler with the others, as one path."""
    names, bound, body, span = handler
    mishap = _caught(names, failures) if failures and not frame.has(f.ALONE) else None
    split, skipped = None, 0
    if mishap is not None:
        failure = failures.pop(mishap)
        is_end = failure.is_end
        cause = f.DATA | (f.EXHAUSTED if is_end else f.FAILED)
        split = Split(frame, Kind.BRANCH if is_end else Kind.HANDLER, span, cause, failure.why)
        split.catches_all = _is_broad(names)
        skipped = max(failure.position - start, 0)
    control = frame.control
    frame.control = split or control

    def recover() -> None:
        if bound:
            assign(frame, (ir.NAME, bound), Value(f.UNKNOWN))
        frame.run(body)

    caught = follow(frame, dict(env), recover)
    frame.control = control
    if caught.raises:
        if mishap is not None:  # It goes on, under the same name or another.
            name = mishap if frame.raised in ("", bound) else frame.raised
            failures.setdefault(name, failure)
        return normal
    if split is not None and mishap == Mishap.DATA and not caught.reach:
        split.floor = Certainty.WEAK
    reach = normal.reach

    def both() -> None:
        frame.ops += normal.ops[:skipped]
        rejoin(frame, caught, normal._replace(ops=normal.ops[skipped:]), first, split)

    joined = follow(frame, frame.env, both)
    return joined._replace(reach=max(reach, caught.reach))


def _is_broad(names: tuple[str, ...]) -> bool:
    return not names or not _BROAD.isdisjoint(names)


def _caught(names: tuple[str, ...], failures: dict[str, Failure]) -> str | None:
    """The local failure that a handler catches, if there is one."""
    is_broad = _is_broad(names)
    raised = [name for name in failures if name in names or (is_broad and name[0] != "<")]
    if raised:
        return min(raised, key=lambda name: not failures[name].is_end)
    if not is_broad and _FROM_DATA.isdisjoint(names):
        return None
    return next((m for m in (Mishap.FORWARD, Mishap.DATA) if m in failures), None)


def _on_every_path(frame: Frame, first: int, cleanup: Callable[[], object]) -> None:
    """Run what a path that leaves early runs too: a `finally` block, or an `__exit__`."""
    alive, start, opened = frame.alive, len(frame.ops), frame.splits[first:]
    frame.alive, frame.env = True, dict(frame.env)
    cleanup()
    frame.alive = frame.alive and alive
    for split in opened:
        if split.open:
            split.taken += frame.ops[start:]
            if split.ended:
                split.rest += frame.ops[start:]


def run_with(frame: Frame, node: Node) -> None:
    _, line, items, body = node
    last = items[-1][0]
    if last[0] == ir.CALL and syntax.label(last) == "suppress":
        handler = (tuple(map(syntax.label, last[2])), None, (), last[4])
        items, body = items[:-1], ((ir.TRY, line, body, (handler,), (), ()),)
    modes, first = frame.mode & f.REGION_MODES, len(frame.splits)
    managers = []
    staggered = None
    for expression, target in items:
        manager = frame.eval(expression)
        frame.mode |= manager.flags & f.REGION_MODES
        entered = call_special(frame, manager, "__enter__", line) if manager.refs else None
        if entered is not None:
            managers.append(manager)
        elif manager.flags & f.GENERATOR:
            entered = element(manager) if manager.elem else OPAQUE
        if target is not None:
            assign(frame, target, (entered or manager).minus(f.REGION_MODES | f.STAGGERED))
        if manager.flags & f.STAGGERED:
            staggered = (expression, manager)
    if staggered is None:
        frame.run(body)
    else:
        _run_staggered(frame, body, *staggered)
    frame.mode = frame.mode & ~f.REGION_MODES | modes
    for manager in reversed(managers):
        leave = partial(call_special, frame, manager, "__exit__", line, (PLAIN,) * 3)
        _on_every_path(frame, first, leave)


def _run_staggered(frame: Frame, body: ir.Block, expression: Node, manager: Value) -> None:
    """The main rank runs the body while the others wait in a barrier."""
    start = len(frame.ops)
    frame.run(body)
    inside = [op for op in effects.known(frame.ops[start:]) if op.kind != "barrier"]
    if inside and expression[0] == ir.CALL and not frame.has(f.ALONE):
        note = f"{syntax.label(expression)} lets the main rank go first"
        cause = f.RANK | f.IS_MAIN | manager.flags & f.GUESS
        split = Split(frame, Kind.BRANCH, expression[4], cause, frame.why(expression[4][0], note))
        split.taken, split.position = inside, len(frame.ops)
        split.rest = [op for op in frame.ops[:start][-1:] if op.kind == "barrier"]
        split.judge()
        frame.splits.append(split)
