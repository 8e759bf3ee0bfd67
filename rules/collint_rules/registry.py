"""Turns divergences into findings, one for each cause."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from collint.analysis.domain.divergence import Divergence
from collint.analysis.domain.effects import Certainty
from collint.report import Finding, Fix
from collint_rules import (
    data_branch,
    eos_exit,
    local_exit,
    notices,
    rank_guard,
    swallowed_error,
    uneven_loop,
    unordered_collectives,
    unsynced_generate,
)
from collint_rules.evidence import chain
from collint_rules.rule import FixChoices, Rule

if TYPE_CHECKING:
    from collint.analysis.run import Analysis

_BY_PRECEDENCE = (
    swallowed_error.RULE,
    unsynced_generate.RULE,
    eos_exit.RULE,
    uneven_loop.RULE,
    unordered_collectives.RULE,
    rank_guard.RULE,
    local_exit.RULE,
    data_branch.RULE,
)
RULES: dict[str, Rule] = {
    rule.code: rule
    for rule in sorted((*notices.RULES, *_BY_PRECEDENCE), key=lambda rule: rule.code)
}


def findings(analysis: Analysis, choices: FixChoices) -> list[Finding]:
    """One place can diverge in several calling contexts. Its fix must suit them all."""
    places: dict[tuple[str, int], list[tuple[Rule, Divergence]]] = {}
    for divergence in analysis.divergences:
        rule = next(rule for rule in _BY_PRECEDENCE if rule.matches(divergence))
        if rule is uneven_loop.RULE:
            divergence = uneven_loop.at_header(divergence)
        places.setdefault((divergence.path, divergence.span[0]), []).append((rule, divergence))
    found = [_finding(candidates, choices) for candidates in places.values()]
    return sorted(found, key=lambda finding: (finding.path, finding.line, finding.column))


def _finding(candidates: list[tuple[Rule, Divergence]], choices: FixChoices) -> Finding:
    def preference(pair: tuple[Rule, Divergence]) -> tuple[object, ...]:
        rule, each = pair
        links = [(link.path, link.line) for link in chain(each, "")]
        return (each.certainty, _BY_PRECEDENCE.index(rule), len(each.op.trail), each.span, links)

    rule, divergence = min(candidates, key=preference)
    assert rule.judge is not None
    message, source, remedy = rule.judge(divergence, choices)
    for other_rule, other in candidates:
        if other_rule is rule and other.span == divergence.span:
            other = replace(other, certainty=divergence.certainty)
            remedy = _more_careful(remedy, rule.judge(other, choices).remedy)
    if divergence.certainty and divergence.op.assumption:
        message += f" (if {divergence.op.assumption})"
    fix = remedy if isinstance(remedy, Fix) else None
    return Finding(
        rule.code,
        rule.name,
        "warning" if divergence.certainty else "error",
        message,
        divergence.path,
        *divergence.span,
        chain(divergence, source),
        fix,
        remedy if isinstance(remedy, str) else _how_to_apply(remedy),
        divergence.scope,
        divergence.certainty is Certainty.WEAK,
    )


def _more_careful(a: Fix | str, b: Fix | str) -> Fix | str:
    if isinstance(a, str) or isinstance(b, str):
        return a if isinstance(a, str) else b
    if a.rewrites != b.rewrites:
        return "no fix is offered, because the callers of this function need different ones"
    return b if a.safety == "safe" else a


def _how_to_apply(fix: Fix) -> str:
    if fix.safety == "safe":
        return f"`collint fix` can {fix.description}"
    return f"`collint fix --unsafe-fixes` can {fix.description}; {fix.caveat}"
