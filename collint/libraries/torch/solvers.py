"""Optimizers and solvers that call a function of the project, perhaps until it converges."""

from __future__ import annotations

from collections.abc import Callable

from collint.domain import values as v
from collint.domain.effects import Loop
from collint.domain.values import Value
from collint.domain.variation import Variation
from collint.interpret.calls import Call
from collint.libraries.registry import handler


def iterate(call: Call, step: Callable[[], Value], trips: Callable[[Value], Variation]) -> Value:
    """`trips` says, from what a step gives, whether the ranks take as many."""
    results: list[Value] = []
    if body := call.frame.capture(lambda: results.append(step())):
        call.frame.effects.append(Loop(call.site, body, trips(results[0]), role="framework"))
    return results[0]


def until_it_converges(call: Call, result: Value) -> Variation:
    """Each rank judges that by its own result."""
    own = v.contents(result).through(call.site, f"{call.name}() goes on until this converges")
    return own.assuming("the ranks need different numbers of evaluations")


@handler
def do_step(call: Call) -> Value:
    closure = call.given("closure")
    return call.invoke(closure) if closure else v.NONE


@handler
def do_quasi_newton_step(call: Call) -> Value:
    """It compares the loss that the closure returns, which no wrapper reduces."""
    return iterate(call, lambda: do_step(call), lambda loss: until_it_converges(call, loss))
