"""CLD303: a handler that carries on after a local failure has skipped collectives."""

from __future__ import annotations

from collint.judge.failures import FAILS
from collint.judge.partings import Parting
from collint_rules.evidence import phrase
from collint_rules.queries import runs_dry
from collint_rules.rule import Check

EXPLANATION = """\
An error that depends on one rank's data, such as running out of memory on a long batch, skips the
rest of the `try` block on that rank alone. The handler then carries on, one collective behind.

    try:
        model(batch).sum().backward()
    except torch.OutOfMemoryError:
        continue

A handler that skips a batch which could not be read or prepared has the same effect.

Let the error end the job, or prevent it. To skip a bad batch, check it before the first collective
and agree on the verdict with `any_rank`.

A handler that raises again is reported too if it communicates first, as one that saves a sharded
model does. The rank waits there, and its error is never shown.

It is a false alarm when the error can only happen on all ranks at once.
"""


def matches(parting: Parting) -> bool:
    return parting.kind == "handler" and not runs_dry(parting)


def message(parting: Parting) -> str:
    if parting.detail == FAILS:
        return f"a rank that fails alone waits here in {phrase(parting.reach)}, and never raises"
    return f"a rank that fails carries on from here, out of step over {phrase(parting.reach)}"


RULE = Check(
    "CLD303",
    "swallowed-error",
    "An except clause resumes after a local failure has skipped collectives.",
    EXPLANATION,
    precedence=10,
    matches=matches,
    message=message,
    topics=("one rank alone can fail", "only some ranks reach"),
    advice="re-raise at once, or agree on skipping before the first collective",
)
