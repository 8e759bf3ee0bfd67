"""`join`, by which a rank that has run out of data keeps the others company."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.values import Value
from collint.interpret import collectives
from collint.interpret.calls import Call
from collint.libraries.registry import handler


@handler
def do_join_the_rest(call: Call) -> Value:
    """It answers every all-reduce until all ranks have joined."""
    collectives.emit(call, "all_reduce", tags=frozenset({"draining"}))
    return v.FLAG
