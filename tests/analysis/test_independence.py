"""Findings depend only on code that can run together, and a name gives a warning at most."""

from functools import cache

import pytest

from analysis import rewrites
from analysis.programs import program
from analysis.support import PROJECTS, name_of, read, reported

ANY_PROJECT = [
    rewrites.with_unrelated_scripts,
    rewrites.with_definitions_reversed,
    rewrites.with_locals_renamed,
]
GENERATED = [
    rewrites.with_suggestive_names,
    rewrites.with_helpers_moved,
    rewrites.with_imports_aliased,
    rewrites.with_other_callers,
]


def verdicts(texts):
    return sorted((each.code, each.severity, each.path, each.scope) for each in reported(texts))


@cache
def codes_of(seed):
    return [each[:2] for each in verdicts({"main.py": program(seed)})]


@pytest.mark.parametrize("rewrite", ANY_PROJECT + GENERATED)
def test_a_rewrite_changes_no_finding_in_a_generated_program(rewrite):
    seeds = range(8)
    assert any(map(codes_of, seeds))
    for seed in seeds:
        found = verdicts(rewrite({"main.py": program(seed)}))
        assert [each[:2] for each in found] == codes_of(seed), program(seed)


@pytest.mark.parametrize("project", PROJECTS[::4], ids=name_of)
def test_rewrites_change_no_finding_in_a_fixture(project):
    texts = read(project)
    before = verdicts(texts)
    texts = rewrites.with_locals_renamed(rewrites.with_definitions_reversed(texts))
    after = verdicts(rewrites.with_modules_reversed(rewrites.with_unrelated_scripts(texts)))
    assert set(after) <= set(before)
    assert [each for each in after if "error" in each] == [
        each for each in before if "error" in each
    ]
