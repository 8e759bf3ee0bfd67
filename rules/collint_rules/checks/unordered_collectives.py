"""CLD304: collectives issued in an order that differs by rank."""

from __future__ import annotations

from collint.judge.partings import Parting
from collint_rules.evidence import phrase
from collint_rules.repairs.ordering import ordering
from collint_rules.rule import Check

EXPLANATION = """\
Python hashes strings differently in every process, so a set of strings has a different order on
each rank. Collectives pair up by position, not by name: the ranks reduce the wrong tensors with
each other, which gives wrong numbers if the sizes match and a hang or an abort if they do not.

    for task in set(tasks):
        dist.all_reduce(counts[task])

The fix wraps the iterable in `sorted`. That settles the order only: if ranks have different
members, loop over their union. A set of modules or parameters is ordered by their addresses, and
gets no fix: use `dict.fromkeys`, which keeps the order.

It is a false alarm when the launch sets PYTHONHASHSEED, or the members are not strings after all.
"""


def message(parting: Parting) -> str:
    return f"ranks visit these items in different orders, and each issues {phrase(parting.reach)}"


RULE = Check(
    "CLD304",
    "unordered-collectives",
    "A loop issues collectives in an order that differs by rank.",
    EXPLANATION,
    precedence=50,
    matches=lambda parting: parting.kind == "order",
    message=message,
    topics=("order differs by rank", "each pass communicates"),
    advice="sort the items by name",
    repair=ordering,
)
