"""An adaptive method takes as many steps as the rank's own state needs."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.constants import closed
from collint.domain.values import Value
from collint.domain.variation import UNIFORM, Variation
from collint.frontend.names import last_name
from collint.interpret.calls import Call
from collint.libraries.registry import handler
from collint.libraries.torch.solvers import iterate, until_it_converges

_ADAPTIVE = {None, "dopri5", "dopri8", "bosh3", "fehlberg2", "adaptive_heun", "scipy_solver"}


@handler
def do_integrate(call: Call) -> Value:
    state = call.get("y0") or v.PLAIN
    methods = closed((call.get("method") or call.more_keywords or v.NONE).literals)

    def step() -> Value:
        inner = Call(call.frame, call.site, last_name(call.written("func")), [v.FLAG, state])
        slope = inner.run(call.get("func") or v.PLAIN)
        return v.derived((state, slope), v.TENSOR)

    def trips(reached: Value) -> Variation:
        steps = until_it_converges(call, reached)
        if not methods:
            return steps.doubted(call.site, "the solver's method may be adaptive")
        return UNIFORM if _ADAPTIVE.isdisjoint(methods) else steps

    return iterate(call, step, trips)
