"""Puts the parts of the interpreter together."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from collint.domain.values import Value
from collint.interpret.attributes import attribute
from collint.interpret.calls import Call
from collint.interpret.dispatch import dispatch
from collint.interpret.expressions import EVALUATORS
from collint.interpret.frame import Semantics
from collint.interpret.statements import EXECUTORS

Handler = Callable[[Call], Value]


def semantics(handlers: Mapping[str, Handler]) -> Semantics:
    return Semantics(EVALUATORS, EXECUTORS, dispatch, attribute, handlers, {})
