"""Unusual files give the usual findings, and unreadable ones cost only themselves."""

import codecs
import os

import pytest

from .support import BROKEN, HANG, TRAIN, UNEVEN_DATA


def first_line(text, line):
    """Add a line at the top and drop a blank one, so that the code stays where it was."""
    return line + "\n" + text.replace("\n\n\n", "\n\n", 1)


SPELLINGS = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace("    ", "\t"),
    "tabs and spaces": lambda text: text.replace("\n        ", "\n\t    "),
    "no final newline": lambda text: text.rstrip(),
    "latin-1": lambda text: first_line(text + "# é", "# coding: latin-1").encode("latin-1"),
    "gbk": lambda text: first_line(text.replace("batch", "批次"), "# coding: gbk").encode("gbk"),
    "non-ascii names": lambda text: text.replace("Records", "Données").replace("model", "模型"),
    "other line separators": lambda text: first_line(text, "x = '\u2028\x0c\x85'"),
    "newer syntax": lambda text: (
        text.replace("def main()", "def main[T = int]()")
        + 'type Pair[T] = tuple[T, T]\nf"{"nested"}"\nt"{Pair}"\n'
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_spelling_of_a_file_does_not_matter(project, spelling):
    def evidence(report):
        return [(link["path"], link["line"]) for link in report["findings"][0]["evidence"]]

    plain = project.report()
    spell = SPELLINGS[spelling]
    project.write({"train.py": spell(TRAIN), "data.py": spell(UNEVEN_DATA)})
    assert project.found() == [HANG]
    assert evidence(project.report()) == evidence(plain)
    source = project.run("check").out.splitlines()[2]
    assert source.startswith("14 |     for ") and source.endswith(" in loader:")


UNREADABLE = {
    "syntax": ("x = 1\n" + BROKEN, 2, "syntax error"),
    "python 2": ("print 'x'\n", 1, "syntax error"),
    "conflict": ("x = 1\n<<<<<<< HEAD\n", 2, "syntax error"),
    "bad bytes": (b"\n\nx = '\xff'\n", 3, "not valid utf-8"),
    "unknown cookie": ("# coding: klingon\n", 1, "cannot be decoded"),
    "not a text codec": ("# coding: rot13\n", 1, "cannot be decoded"),
    "utf-16": ("x = 1\n".encode("utf-16"), 1, "cannot be decoded"),
    "binary": (bytes(range(256)), 3, "not valid utf-8"),
    "too large": ("#" * 2_000_001, 1, "over the limit of 2,000,000"),
    "too deep": ("x = " + "[" * 50_000 + "]" * 50_000, 1, "nesting limit"),
    "too long a chain": ("x = a" + " or a" * 100_000, 1, "nesting limit"),
}


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_an_unreadable_file_is_reported_and_the_rest_is_checked(project, jobs):
    project.write({f"{name}.py": content for name, (content, _, _) in UNREADABLE.items()})
    findings = {each["path"]: each for each in project.report("--jobs", jobs)["findings"]}
    assert findings.pop("train.py")["code"] == "CLD101"
    for name, (_, line, cause) in UNREADABLE.items():
        finding = findings.pop(f"{name}.py")
        assert (finding["code"], finding["line"]) == ("CLD001", line), name
        assert cause in finding["message"], name
    assert not findings
    assert project.run("check").out.count("error[CLD001]") == len(UNREADABLE)


def test_an_unreadable_file_outside_the_named_paths_is_a_warning(project):
    project.write({"data.py": BROKEN})
    result = project.run("check", "train.py")
    assert result.status == 0 and "data.py is missing from the analysis" in result.err


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read anything")
def test_missing_permissions(project):
    project.write({"secret.py": "", "vault/a.py": ""})
    for name in ("secret.py", "vault"):
        os.chmod(name, 0)
    report = project.report()
    os.chmod("vault", 0o700)
    assert "Permission denied" in report["findings"][0]["message"]
    assert report["warnings"] == ["skipped the folder vault: Permission denied"]


def test_a_fault_in_the_parser_costs_one_file(project, monkeypatch):
    from collint.frontend import parse

    real = parse.parse
    monkeypatch.setattr(parse, "parse", lambda data: real(data) if data else {}["oops"])
    project.write({"a.py": ""})
    assert project.found() == [("a.py", 1, "CLD001"), HANG]


def test_a_file_name_that_is_not_utf8(empty):
    name = os.fsdecode(b"caf\xe9.py")
    try:
        empty.write({name: BROKEN})
    except OSError:
        pytest.skip("this file system refuses such names")
    assert empty.found() == [(name, 1, "CLD001")]
    for output_format in ("full", "sarif", "github", "gitlab"):
        assert empty.run("check", "--output-format", output_format).status == 1


def test_import_cycles_and_recursion_end(project):
    project.write(
        {
            "a.py": "from b import *\nfrom b import g, B\nclass A(B): ...\ndef f(): return g(f)",
            "b.py": "from a import *\nfrom a import f, A\nclass B(A): ...\ndef g(x): return x()",
        }
    )
    assert project.found() == [HANG]
