"""`with` statements."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from collint.domain import values as v
from collint.domain.effects import Effects, Invoke
from collint.domain.merging import Test
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.interpret.assignments import assign
from collint.interpret.branches import alternatives
from collint.interpret.calls import call_method
from collint.interpret.errors import finish, run_try
from collint.interpret.frame import Cell, Frame
from collint.interpret.generators import joint_modes
from collint.interpret.iteration import has_method
from collint.interpret.references import Manager


def run_with(frame: Frame, node: n.With) -> None:
    site = frame.site(node.at)
    manager = frame.evaluate(node.manager)

    def body(target: Value) -> None:
        if node.target is not None:
            assign(frame, node.target, target, site)
        swallowed = [
            name for ref in manager.refs if isinstance(ref, Manager) for name in ref.swallows
        ]
        if swallowed:
            run_try(
                frame, n.Try(node.body, (n.Handler(tuple(swallowed), None, (), node.at),), (), ())
            )
        else:
            frame.run(node.body)

    if not _reduces_on_some_ranks(manager):
        inside(frame, manager, site, body)
        return

    def one(ref: Hashable) -> Value:
        inside(frame, v.reference(ref), site, body)
        return v.NONE

    alternatives(frame, Test(site, manager.choice), manager.refs, one)


def _reduces_on_some_ranks(manager: Value) -> bool:
    """Whether each rank picks by its own data between `no_sync` and another manager."""
    ways = {isinstance(ref, Manager) and "no-sync" in ref.modes for ref in manager.refs}
    return len(ways) > 1 and manager.choice.varies and "by-pass" not in manager.notes


def inside(frame: Frame, manager: Value, site: Site, body: Callable[[Value], object]) -> None:
    modes, mark = frame.modes, len(frame.pending)
    target = enter(frame, manager, site)
    effects = frame.capture(lambda: body(target))
    finish(frame, mark, effects, lambda: leave(frame, manager, site))
    frame.modes = modes
    for index, each in enumerate(frame.pending[mark:], mark):
        if each.state is not None and each.state.modes != modes:
            frame.pending[index] = each._replace(state=each.state._replace(modes=modes))


def enter(frame: Frame, manager: Value, site: Site) -> Value:
    """Returns what `as` binds. The manager's modes hold until the enclosing `with` ends."""

    def one(ref: object) -> Value:
        if isinstance(ref, Manager):
            _replay(frame, ref.before, ref.writes_before, site)
            return ref.target or v.PLAIN
        if isinstance(ref, Object) and has_method(frame, ref, "__enter__"):
            return call_method(frame, manager._replace(refs=(ref,)), "__enter__", site)
        return manager

    if not manager.refs:
        return manager
    target = alternatives(frame, Test(site, manager.choice), manager.refs, one)
    options = [ref.modes if isinstance(ref, Manager) else frozenset[str]() for ref in manager.refs]
    modes = joint_modes(options)
    if "by-pass" in manager.notes and "maybe-no-sync" in modes:
        modes |= {"last-pass-sync"}
    frame.modes |= modes
    return target


def leave(frame: Frame, manager: Value, site: Site) -> None:
    def one(ref: object) -> Value:
        if isinstance(ref, Manager):
            _replay(frame, ref.after, ref.writes_after, site)
        elif isinstance(ref, Object) and has_method(frame, ref, "__exit__"):
            call_method(frame, manager._replace(refs=(ref,)), "__exit__", site, *[v.NONE] * 3)
        return v.NONE

    if manager.refs:
        alternatives(frame, Test(site, manager.choice), manager.refs, one)


def _replay(
    frame: Frame, effects: Effects, writes: tuple[tuple[Cell, Value], ...], site: Site
) -> None:
    for each in effects:
        frame.effects.append(
            replace(each, site=site, role="manager") if isinstance(each, Invoke) else each
        )
    for cell, value in writes:
        frame.write(cell, value)
