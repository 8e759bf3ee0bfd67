"""Ignore comments, and CLD002 for those that hide nothing."""

import pytest

from .support import BROKEN, HANG, LOOP, TRAIN

IGNORE = "# collint: ignore[CLD101] the rows divide evenly"


def codes(project, loop):
    project.write({"train.py": TRAIN.replace(LOOP, loop)})
    return sorted(code for _, _, code in project.found())


@pytest.mark.parametrize(
    "loop",
    [
        f"{LOOP}  {IGNORE}",
        f"    {IGNORE}\n{LOOP}",
        f"    {IGNORE},\n    # as the loader's test shows.\n{LOOP}",
        f"    for batch in (  {IGNORE}\n        loader\n    ):",
        f"    for batch in (\n        loader\n    ):  {IGNORE}",
        f"    for batch in (\n        loader\n        {IGNORE}\n    ):",
        f"    {IGNORE}\n    for (\n        batch\n    ) in loader:",
        f"    [\n        model(x).backward()  {IGNORE}\n        for x in loader\n    ]\n    if 0:",
        f"{LOOP}  #collint:ignore[ cld101 ]",
        f"{LOOP}  # type: ignore[misc]  {IGNORE}  # pragma: no cover",
        f"{LOOP}  # noqa: CLD101",
        f"{LOOP}  # NOQA:E501,CLD101 B007 because",
    ],
)
def test_comments_that_hide_the_finding(project, loop):
    assert codes(project, loop) == []


@pytest.mark.parametrize(
    "loop",
    [
        f"{LOOP}  # noqa",
        f"{LOOP}  # noqa: E501",
        f"{LOOP}  # see collint: ignore[CLD101] in the manual",
        f"    '{IGNORE}'\n{LOOP}",
        f'    """\n    {IGNORE}"""\n{LOOP}',
    ],
)
def test_text_that_is_no_suppression(project, loop):
    assert codes(project, loop) == ["CLD101"]


@pytest.mark.parametrize(
    "loop",
    [
        f"    pass  {IGNORE}\n{LOOP}",
        f"    {IGNORE}\n\n{LOOP}",
        f"{LOOP}\n        {IGNORE}",
        f"{LOOP}  # collint: ignore[CLD201]",
        f"{LOOP}  # collint: ignore[CLD1]",
        f"{LOOP}  # collint: ignore",
        f"{LOOP}  # collint: ignore[CLD101",
    ],
)
def test_comments_that_miss_are_reported_beside_the_finding(project, loop):
    assert codes(project, loop) == ["CLD002", "CLD101"]


def test_a_comment_is_in_use_even_if_its_rule_is_not_selected(project):
    project.write({"train.py": TRAIN.replace(LOOP, f"{LOOP}  {IGNORE}")})
    assert project.found("--ignore", "CLD101") == []


def test_naming_cld002_keeps_a_comment_that_may_be_unused(project):
    project.write({"a.py": "x = 1  # collint: ignore[CLD101, CLD002]\n"})
    assert project.found() == [HANG]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            f"{LOOP}  # collint: ignore[CLD201, CLD101] why",
            f"{LOOP}  # collint: ignore[CLD101] why",
        ),
        (f"{LOOP}  # noqa: B007, CLD201", f"{LOOP}  # noqa: B007"),
        (f"{LOOP}  # collint: ignore[CLD201] see #12  # fmt: skip", f"{LOOP}  # fmt: skip"),
        (f"    # collint: ignore[CLD201] why\n{LOOP}", LOOP),
        (f"{LOOP}  # collint: ignore[CLD011] a slip", f"{LOOP}  # collint: ignore[CLD011] a slip"),
    ],
)
def test_the_fix_removes_only_what_is_unused(project, before, after):
    project.write({"train.py": TRAIN.replace(LOOP, before)})
    project.run("fix", "--apply", "--select", "CLD002")
    assert (project.root / "train.py").read_text() == TRAIN.replace(LOOP, after)


def test_a_comment_is_not_removed_because_another_file_is_broken(project):
    text = TRAIN.replace("barrier()", f"barrier()  {IGNORE}")
    project.write({"train.py": text, "data.py": BROKEN})
    assert project.report("train.py")["findings"][0]["fix"]["safety"] == "unsafe"
    project.run("fix", "--apply")
    assert (project.root / "train.py").read_text() == text


def test_a_comment_settles_an_unproven_loop(project):
    project.write({"data.py": "from vendor import Records\n"})
    assert "lists 1 unproven loop," in project.run("check").out
    project.write({"train.py": TRAIN.replace(LOOP, f"{LOOP}  {IGNORE}")})
    result = project.run("check")
    assert result.status == 0 and "unproven" not in result.out
    assert "train.py:14" not in project.run("inspect").out


def test_a_notebook_is_a_blind_spot_until_it_is_excluded(project):
    project.write({"lab/try.ipynb": "{}"})
    assert "and 1 blind spot." in project.run("check").out
    assert "lab/try.ipynb:1" in project.run("inspect").out
    assert "blind spot" not in project.run("check", "--exclude", "lab").out
