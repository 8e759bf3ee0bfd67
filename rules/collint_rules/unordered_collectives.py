"""CLD304: collectives issued in an order that differs by rank."""

from __future__ import annotations

from collint.analysis.domain.divergence import Divergence, Kind
from collint.report import Fix, Rewrite
from collint_rules.evidence import phrase
from collint_rules.rule import FixChoices, Rule, Verdict

EXPLANATION = """\
Python hashes strings differently in every process, so a set of strings has a different order on
each rank. Collectives pair up by position, not by name: the ranks reduce the wrong tensors with
each other, which gives wrong numbers if the sizes match and a hang or an abort if they do not.

    for task in set(tasks):
        dist.all_reduce(counts[task])

The fix wraps the iterable in `sorted`. That settles the order only: if ranks have different
members, loop over their union.

It is a false alarm when the launch sets PYTHONHASHSEED, or the members are not strings after all.
"""


def matches(divergence: Divergence) -> bool:
    return divergence.kind is Kind.ORDER


def judge(divergence: Divergence, choices: FixChoices) -> Verdict:
    message = (
        f"ranks visit these items in different orders, and each one issues {phrase(divergence.op)}"
    )
    return Verdict(message, "order differs by rank", _remedy(divergence))


def _remedy(divergence: Divergence) -> Fix | str:
    loop = divergence.loop
    assert loop is not None
    if not loop.is_sortable or loop.is_async or loop.is_map:
        return "no fix is offered, because sorting these items may not work; sort them by name"
    rewrite = Rewrite("call", loop.header, "sorted")
    return Fix("safe", "wrap the iterable in sorted(...)", (rewrite,))


RULE = Rule(
    "CLD304",
    "unordered-collectives",
    "A loop issues collectives in an order that differs by rank.",
    EXPLANATION,
    matches,
    judge,
)
