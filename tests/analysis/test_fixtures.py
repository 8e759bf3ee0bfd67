"""Each file or folder of the sets in fixtures/ is a project that states what must be found.

`# expect: CLD101` asks for that finding on its line, and any other finding fails.
`# unproven` asks that `inspect` lists the line.
`reveal_type(x)  # reveal: length varies` asks for that much of the value's description.
"""

import pytest

from analysis.support import PROJECTS, analysed, comments, name_of, read


@pytest.mark.parametrize("project", PROJECTS, ids=name_of)
def test_a_project_gives_what_it_states(project):
    texts = read(project)
    analysis = analysed(texts)
    expected = {(path, line): codes for path, line, codes in comments(texts, "expect")}
    assert {(each.path, each.line) for each in analysis.findings} == set(expected)
    assert expected or project.parent.name != "hangs"
    for each in analysis.findings:
        assert each.code == expected[each.path, each.line]
        assert sum(len(link.note.split("; ")) for link in each.evidence) >= 2, (
            "a cause and an effect"
        )
        assert len({(link.path, link.line) for link in each.evidence}) == len(each.evidence)
        assert each.help

    listed = {entry[1:3] for entry in analysis.unproven}
    assert {(path, line) for path, line, _ in comments(texts, "unproven")} <= listed

    revealed = {note[1:3]: note[3] for note in analysis.notes if note[0] == "reveal"}
    for path, line, claim in comments(texts, "reveal"):
        assert claim in revealed[path, line], line
