import pytest

from collint.fixes.comments import suppression_edits
from collint.fixes.errors import FixError
from collint.fixes.text import apply_edits

from .marks import GENERATE, body, fixed


@pytest.mark.parametrize(
    ("before", "codes", "after"),
    [
        ("x  «# collint: ignore[CLD101] see #12»\n", [], "x\n"),
        ("x  «# collint: ignore[CLD101]»\r\ny", ["CLD101"], "x\r\ny"),
        ("if a:\n    «# collint: ignore[CLD101] old»\n    x\n", [], "if a:\n    x\n"),
        ("x «# collint: ignore[CLD101, CLD201] ok»", ["CLD101"], "x # collint: ignore[CLD201] ok"),
        ("x  «# noqa: E501,CLD101,F401»", ["CLD101"], "x  # noqa: E501,F401"),
        ("x  «# noqa: E501, CLD101»", [], "x  # noqa: E501"),
        ("x  «# noqa: CLD101 - old»", ["CLD101"], "x"),
        ("x  # type: ignore  «# collint: ignore[CLD101]»", [], "x  # type: ignore"),
        ("x  «# noqa: E501  # collint: ignore[CLD101]»", [], "x  # noqa: E501"),
        ("x  «# collint: ignore[CLD101] old  # type: ignore»", [], "x  # type: ignore"),
        ("f(a,  «# collint: ignore»\n  b)", [], "f(a,\n  b)"),
    ],
)  # fmt: skip
def test_dropping_codes(before, codes, after):
    assert fixed(before, ("comment", "", *codes)) == after


def test_two_findings_empty_one_comment():
    changes = [("comment", "", "CLD101"), ("comment", "", "CLD201")]
    assert fixed("x  ««# collint: ignore[CLD101, CLD201]»»\n", *changes) == "x\n"


def test_two_suppressions_in_one_comment():
    before = "x  «# noqa: CLD201»  «# collint: ignore[CLD101]»\n"
    assert fixed(before, ("comment", ""), ("comment", "")) == "x\n"


def test_a_comment_inside_a_call_that_is_rewritten():
    before = "«m.generate(  «# collint: ignore[CLD101]»\n    a,\n)»\n"
    assert body(before, GENERATE, ("comment", "")) == "synced_generate(\n    m,\n    a,\n)\n"


def test_a_string_is_not_a_comment():
    with pytest.raises(FixError, match="not where the finding says"):
        fixed('x = "«# collint: ignore[CLD101]»"\n', ("comment", ""))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("for x in y:\r\n  f()", "for x in y:  # collint: ignore[CLD101]\r\n  f()"),
        ("f()  # why", "f()  # why  # collint: ignore[CLD101]"),
        ("f()  # collint: ignore[CLD201] why\n", "f()  # collint: ignore[CLD201, CLD101] why\n"),
        ('f("""\n""")\n', 'f("""\n""")  # collint: ignore[CLD101]\n'),
        ("x = a \\\n  + b\n", "x = a \\\n  + b  # collint: ignore[CLD101]\n"),
        ("f(\n  a)\n", "f(  # collint: ignore[CLD101]\n  a)\n"),
    ],
)
def test_adding_a_suppression(before, after):
    assert apply_edits(before, suppression_edits(before, 1, "CLD101")) == after
