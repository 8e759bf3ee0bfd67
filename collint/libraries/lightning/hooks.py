"""Calls the hooks of a module, a data module and callbacks, as a Trainer does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from collint.domain import values as v
from collint.domain.effects import Choice
from collint.domain.merging import Test
from collint.domain.values import Value
from collint.domain.variation import Variation
from collint.domain.witness import Site
from collint.index.symbols import Class, Function
from collint.interpret import collectives
from collint.interpret.branches import alternatives, branch
from collint.interpret.calls import Call, call_method
from collint.interpret.facets import with_facets
from collint.interpret.frame import PROCESS, Frame
from collint.interpret.truth import truth

MONITOR = "<monitor>"
"""The field of a callback that holds the name of the metric by which it saves or stops."""
PERIOD = "<period>"
"""That which holds the steps or the time between two of its actions. It is None for an epoch."""
_HOOK = (PROCESS, "<lightning hook>")


def current_hook(frame: Frame) -> str:
    name = (frame.read(_HOOK) or v.PLAIN).constant
    return name if isinstance(name, str) else ""


def in_hook(frame: Frame, name: str, action: Callable[[], Value]) -> Value:
    frame.write(_HOOK, v.literal(name))
    result = action()
    frame.write(_HOOK, v.NONE)
    return result


def methods(frame: Frame, owner: Value, name: str) -> list[tuple[Value, Function]]:
    """The objects that a value can be and whose class in the project has this hook."""
    program = frame.machine.program
    return [
        (owner._replace(refs=(obj,), literals=()), method)
        for obj in owner.objects
        if isinstance(obj.cls, Class) and (method := program.method(obj.cls, name))
    ]


def deciding_test(local: Variation) -> Test:
    """The test that made a value one thing on some ranks and another on the rest."""
    return Test(local.witness[-1].site, local)


def on_first_rank(frame: Frame, site: Site, action: Callable[[], object]) -> None:
    """What it stores counts for all ranks: each is expected to find the same on disk later."""
    note = "Lightning calls prepare_data on one rank of each node"
    if effects := frame.capture(action):
        is_first = with_facets(frame, v.PLAIN, frozenset({"rank", "is-main"}), site, note)
        test = truth(frame, is_first, site)
        frame.effects.append(Choice(site, effects, (), test.variation, test.ranks))


@dataclass(frozen=True)
class Hooks:
    """The objects of one run."""

    call: Call
    trainer: Value
    module: Value
    data: Value
    callbacks: tuple[Value, ...]

    def of(self, owner: Value, name: str, *args: Value) -> Value | None:
        """Call a hook, if the project overrides it."""
        frame, site = self.call.frame, self.call.site

        def run(option: tuple[Value, Function]) -> Value:
            receiver, method = option
            hook = partial(call_method, frame, receiver, name, method.site, *args)
            return in_hook(frame, name, hook)

        found = methods(frame, owner, name)
        return alternatives(frame, Test(site), found, run) if found else None

    def fire(self, name: str, *args: Value) -> Value | None:
        """Call a hook of the callbacks and then of the module, whose result it returns."""
        for callback in self.callbacks:
            self.of(callback, name, self.trainer, self.module, *args)
        return self.of(self.module, name, *args)

    def prepare_data(self) -> None:
        frame = self.call.frame
        for owner in (self.data, self.module):
            for receiver, method in methods(frame, owner, "prepare_data"):
                on_first_rank(frame, method.site, partial(self.of, receiver, "prepare_data"))

    def save_or_stop(self) -> None:
        """The callbacks for checkpoints and early stopping communicate, so all ranks need them."""
        call = self.call
        for callback in self.callbacks:
            if call.field(MONITOR, callback) is not None and callback.choice.varies:
                test = deciding_test(callback.choice)
                branch(call.frame, test, lambda: collectives.emit(call, "broadcast"))
