"""Flags through which a callback tells its framework to stop, save or evaluate.

The framework acts on each rank's own copy, so setting one decides which collectives come next.
"""

from __future__ import annotations

from collint.analysis.domain import effects
from collint.analysis.domain.effects import Op, Site
from collint.analysis.domain.values import NO_CONST, Value
from collint.analysis.interpreter.conditions import test_of
from collint.analysis.interpreter.frame import Frame
from collint.analysis.interpreter.paths import fork
from collint.analysis.program import syntax
from collint.frontend.ir import Node


def set_attribute(frame: Frame, target: Node, expression: Node, value: Value) -> None:
    """Call this for each assignment to an attribute. It does nothing unless that is a switch."""
    name, line = f"{syntax.label(target[1])}.{target[2]}", target[3]
    if not frame.engine.library.is_switch(name, frame.module.tree.imports):
        return

    def turn_on() -> None:
        frame.emit(Op(effects.SWITCH, effects.WORLD, (Site(frame.path, line, name),)))

    test = test_of(expression, value)
    if test.value.const is NO_CONST:
        fork(frame, test, expression, (line, 1, line + 1, 1), turn_on, lambda: None)
    elif test.value.const:
        turn_on()
