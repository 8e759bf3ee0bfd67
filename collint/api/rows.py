"""Findings as the cache stores them: the nested tuples that `dataclasses.astuple` gives."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from collint.report import Evidence, Finding, Fix, Rewrite


def finding_of(fields: tuple[Any, ...]) -> Finding:
    flat: Any = Finding(*fields)
    fix: Any = flat.fix and Fix(*flat.fix)
    finding: Finding = replace(
        flat,
        evidence=tuple(Evidence(*link) for link in flat.evidence),
        related=tuple(Evidence(*link) for link in flat.related),
        fix=fix and replace(fix, rewrites=tuple(Rewrite(*each) for each in fix.rewrites)),
    )
    return finding
