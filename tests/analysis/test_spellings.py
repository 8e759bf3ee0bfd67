"""A program gets as many findings however its statements are spelt."""

import ast

import pytest

from analysis import respellings
from analysis.support import FIXTURES, reported

PROGRAMS = [
    path for folder in ("hangs", "safe") for path in sorted((FIXTURES / folder).glob("*.py"))
]


@pytest.mark.parametrize("respelling", respellings.ALL, ids=lambda each: each.__name__)
def test_a_respelling_neither_adds_a_finding_nor_loses_one(respelling):
    changed = 0
    for path in PROGRAMS:
        text = path.read_text()
        other = respellings.respelt(text, respelling)
        if other != ast.unparse(ast.parse(text)):
            changed += 1
            assert len(reported({path.name: other})) == text.count("# expect:"), other
    assert changed
