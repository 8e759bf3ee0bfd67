"""Ordinary mistakes, planted one at a time in projects that are written as tutorials would be."""

import tomllib

import pytest
from analysis.support import FIXTURES, comments, read, reported

MISTAKES = {
    f"{path.parent.name}-{name}": (path.parent, mistake)
    for path in sorted(FIXTURES.glob("tutorials/*/mistakes.toml"))
    for name, mistake in tomllib.loads(path.read_text()).items()
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_planted_mistake_is_found(name):
    project, mistake = MISTAKES[name]
    texts = read(project)
    assert texts[mistake["file"]].count(mistake["old"]) == 1
    texts[mistake["file"]] = texts[mistake["file"]].replace(mistake["old"], mistake["new"])
    found = {(each.path, each.line, each.code) for each in reported(texts)}
    expected = set(comments(texts, "expect"))
    if elsewhere := mistake.get("reported"):
        before = texts[elsewhere["file"]].partition(elsewhere["at"])[0]
        expected.add((elsewhere["file"], before.count("\n") + 1, elsewhere["code"]))
    assert found == expected
