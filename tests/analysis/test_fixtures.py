"""Each file or folder in fixtures/ is a project that states what must be found in it.

`# expect: CLD101` asks for that finding on its line, and any other finding fails.
`reveal_type(x)  # reveal: length -endless` asks that `x` has the first facet and not the second.
"""

import re
from pathlib import Path

import pytest

from analysis.support import analysed, reported
from collint.analysis.domain.facets import BY_NAME
from collint.analysis.layout import is_launch_file

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
PROJECTS = sorted(
    path
    for path in FIXTURES.glob("*/*")
    if path.suffix == ".py" or (path.is_dir() and path.name != "__pycache__")
)
INFERENCE = [path for path in PROJECTS if path.parent.name == "inference"]


def name(project):
    return project.relative_to(FIXTURES).as_posix()


def read(project):
    if project.is_file():
        return {project.name: project.read_text()}, {}
    files = {path.relative_to(project).as_posix(): path for path in project.rglob("*")}
    return (
        {path: file.read_text() for path, file in files.items() if path.endswith(".py")},
        {path: file.read_text() for path, file in files.items() if is_launch_file(path)},
    )


def comments(sources, keyword):
    for path, text in sources.items():
        for number, line in enumerate(text.splitlines(), 1):
            if match := re.search(rf"# {keyword}: (.+)", line):
                yield path, number, match[1]


@pytest.mark.parametrize("project", PROJECTS, ids=name)
def test_findings_are_exactly_those_expected(project):
    sources, launch_files = read(project)
    expected = set(comments(sources, "expect"))
    found = reported(sources, launch_files=launch_files)
    assert {(each.path, each.line, each.code) for each in found} == expected
    assert expected or project.parent.name != "hangs"
    for each in found:
        assert len({link.topic for link in each.evidence}) >= 2, "a cause and a collective"
        assert each.help


@pytest.mark.parametrize("project", INFERENCE, ids=name)
def test_values_have_the_facets_stated(project):
    sources, _ = read(project)
    inventory = analysed(sources).inventory
    seen = {item[1:3]: item.description.split() for item in inventory if item.kind == "reveal"}
    claims = list(comments(sources, "reveal"))
    assert claims
    for path, line, words in claims:
        for word in words.split():
            facet = word.removeprefix("-")
            assert facet in BY_NAME
            assert (facet in seen[path, line]) == (facet == word), (line, word, seen[path, line])
