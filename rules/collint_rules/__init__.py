"""The rules: each picks its partings out of the solved program, explains them and offers a fix."""

from collint_rules.files import Files
from collint_rules.registry import RULES
from collint_rules.repairs.scene import FixChoices
from collint_rules.reporting import findings
from collint_rules.rule import Rule
from collint_rules.unproven import unproven

__all__ = ["RULES", "Files", "FixChoices", "Rule", "findings", "unproven"]
