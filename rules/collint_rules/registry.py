"""All the rules, and which of them reports a parting."""

from __future__ import annotations

from importlib import import_module
from pkgutil import iter_modules

from collint.judge.partings import Parting
from collint_rules import checks, notices
from collint_rules.rule import Check, Rule

_MODULES = [import_module(f"{checks.__name__}.{m.name}") for m in iter_modules(checks.__path__)]
_CHECKS: list[Check] = sorted((each.RULE for each in _MODULES), key=lambda rule: rule.precedence)
RULES: dict[str, Rule] = {
    rule.code: rule for rule in sorted((*notices.RULES, *_CHECKS), key=lambda rule: rule.code)
}


def rule_for(parting: Parting) -> Check:
    return next(rule for rule in _CHECKS if rule.matches(parting))
