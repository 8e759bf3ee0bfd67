"""docs/rules.md says what `collint explain` says."""

from pathlib import Path

import pytest

from collint_rules import RULES

PAGE = Path(__file__).resolve().parents[2] / "docs" / "rules.md"


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_the_page_has_the_rules_own_text(rule):
    page = PAGE.read_text()
    assert f"| {rule.name} | {rule.summary} |" in page
    assert f"## {rule.code}\n\n**{rule.name}.** {rule.explanation}" in page
