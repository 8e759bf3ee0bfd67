"""CLD401: a collective that all ranks reach, with arguments that differ by rank."""

from __future__ import annotations

from collint.judge.partings import Parting
from collint_rules.evidence import phrase
from collint_rules.rule import Check

EXPLANATION = """\
All members of a group must give a collective the same shape, dtype, root and reduction, and all
ranks must give `new_group` the same members. Nothing checks this. The job hangs, aborts, or goes on
with wrong numbers, depending on the backend and the sizes.

    kept = scores[scores > threshold]  # a different length on each rank
    parts = [torch.empty_like(kept) for _ in range(world_size)]
    dist.all_gather(parts, kept)

For a shape, gather the sizes first, pad to the largest and trim afterwards, or use
`all_gather_object`. For a dtype, name one on every path. A root is the rank that sends, and not the
caller's own. Create every group on every rank, in one order, and keep the one that you are in.

It is a false alarm when the sizes are equal for a reason that the source does not show, as when
every batch is padded to one length.
"""


def message(parting: Parting) -> str:
    return f"all ranks reach {phrase(parting.reach)}, but its {parting.detail} differs by rank"


RULE = Check(
    "CLD401",
    "mismatched-collective",
    "All ranks reach a collective, with arguments that do not match.",
    EXPLANATION,
    precedence=2,
    matches=lambda parting: parting.kind == "payload",
    message=message,
    topics=("it differs by rank", "all ranks must pass the same"),
    advice="agree on it first; for a shape, exchange the sizes and pad, or use all_gather_object",
)
