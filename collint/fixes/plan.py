"""Decides which of one file's fixes can be made together, and makes them in memory."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from collint.fixes.errors import FixError
from collint.fixes.rewrite import rewritten
from collint.report import Finding, Rewrite


class Plan(NamedTuple):
    text: str
    fixed: list[Finding]
    failed: dict[Finding, str]
    """Why each of the other fixes could not be made."""


def is_wanted(finding: Finding, *, unsafe: bool) -> bool:
    fix = finding.fix
    return fix is not None and bool(fix.rewrites) and (unsafe or fix.safety == "safe")


def plan(
    text: str, findings: Sequence[Finding], runtime_module: str, first_party: Collection[str] = ()
) -> Plan:
    """Make each finding's fix whole or not at all.

    Raises `FixError` for a fault that no one fix is known to cause.
    """
    fixed = list(findings)
    failed: dict[Finding, str] = {}
    while True:
        rewrites = [rewrite for finding in fixed for rewrite in _rewrites(finding)]
        try:
            return Plan(rewritten(text, rewrites, runtime_module, first_party), fixed, failed)
        except FixError as error:
            if error.rewrite is None:
                raise
            failed |= {each: str(error) for each in fixed if error.rewrite in _rewrites(each)}
            fixed = [each for each in fixed if each not in failed]


def _rewrites(finding: Finding) -> tuple[Rewrite, ...]:
    return () if finding.fix is None else finding.fix.rewrites
