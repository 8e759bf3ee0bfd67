"""The rules: each picks its divergences out of the analysis, explains them and offers a fix."""

from collint_rules.registry import RULES, findings
from collint_rules.rule import FixChoices, Rule

__all__ = ["RULES", "FixChoices", "Rule", "findings"]
