"""Lists the loops and branches that control a collective, and are neither agreed nor reported."""

from __future__ import annotations

from collections.abc import Iterable

from collint.domain.effects import BACKWARD, FORWARD
from collint.domain.variation import UNKNOWN
from collint.judge.distance import is_distant, is_far_fetched
from collint.judge.partings import Certainty, Parting
from collint.report import Finding
from collint.solve.solution import Solution
from collint_rules.evidence import phrase
from collint_rules.files import Files, line_of
from collint_rules.queries import is_while_test, runs_dry
from collint_rules.registry import rule_for

Entry = tuple[str, str, int, str]
"""Kind, path, line and description."""


def unproven(solution: Solution, files: Files, findings: Iterable[Finding]) -> list[Entry]:
    """One entry for each place, the most suspicious first. A pedantic finding is still listed."""
    reported = {
        place
        for finding in findings
        if not finding.pedantic
        for place in [(finding.path, finding.line), *((r.path, r.line) for r in finding.related)]
    }
    ranked = sorted(
        (_suspicion(parting), _entry(parting, files))
        for parting in solution.partings
        if parting.certainty >= Certainty.WEAK and parting.kind != "payload"
    )
    entries: dict[tuple[str, int], Entry] = {}
    for _, entry in ranked:
        if entry[1:3] not in reported:
            entries.setdefault(entry[1:3], entry)
    return list(entries.values())


def _suspicion(parting: Parting) -> tuple[bool, ...]:
    """Low for what is known to vary, then for loops that feed a model, which hang most often."""
    feeds = runs_dry(parting) and parting.reach.operation.kind in (FORWARD, BACKWARD)
    return (
        not parting.variation.varies,
        not feeds,
        bool(parting.reach.assumption),
        parting.variation.level < UNKNOWN,
    )


def _entry(parting: Parting, files: Files) -> Entry:
    site = rule_for(parting).place(parting)
    is_loop = runs_dry(parting) or is_while_test(parting) or parting.kind == "order"
    reach = parting.reach
    controlled = f"{phrase(reach)} at {reach.site.path}:{line_of(files, reach.site)}"
    description = f"it controls {controlled}; {_missing_link(parting, files)}"
    kind = "unknown-loop" if is_loop else "unknown-branch"
    return kind, site.path, line_of(files, site), description


def _missing_link(parting: Parting, files: Files) -> str:
    variation = parting.variation
    if not variation.witness:
        return "it depends on something from outside the visible program"
    site, note = variation.witness[0]
    link = f"{note} ({site.path}:{line_of(files, site)})"
    if not variation.varies:
        return link
    if is_far_fetched(parting) or is_distant(parting):
        return f"{link}, but too much lies between that and the collective to be sure"
    if parting.certainty == Certainty.WEAK:
        return f"{link}, but an option or a cache may keep the ranks together"
    return f"{link}, but it is not shown that this splits the collective's group"
