"""Adopting collint on code that already has findings."""

import json
import shutil

import pytest

from .support import BROKEN, EVEN_DATA, HANG, LOOP, RANK_GUARD, TRAIN

ENTRY = {"path": "train.py", "code": "CLD101", "scope": "main", "source": "loader", "count": 1}


@pytest.fixture
def adopted(project):
    project.write({"collint.toml": 'baseline = "known.json"'})
    result = project.run("check", "--update-baseline")
    assert result.status == 0 and "known.json now holds 1 finding" in result.err
    return project


def entries(project):
    return json.loads((project.root / "known.json").read_text())["entries"]


def document(*rows):
    return json.dumps({"version": 1, "entries": rows})


def test_the_file_is_versioned_and_holds_no_line_numbers(adopted):
    assert json.loads((adopted.root / "known.json").read_text()) == json.loads(document(ENTRY))
    result = adopted.run("check")
    assert (result.status, result.err) == (0, "")
    assert result.out.startswith("No findings (1 in the baseline).")


def test_entries_survive_moved_and_reformatted_lines(adopted):
    adopted.write({"save.py": RANK_GUARD})
    adopted.run("check", "--update-baseline")
    wrapped = RANK_GUARD.replace("dist.get_rank() == 0", "(\n\t\tdist.get_rank()\n\t\t==0\n\t)")
    adopted.write({"train.py": "import os\n\n" + TRAIN.replace("    ", "\t"), "save.py": wrapped})
    report = adopted.report()
    assert (report["findings"], report["stale_baseline_entries"]) == ([], [])
    assert report["summary"]["baselined"] == 2


def test_a_second_identical_finding_is_new(adopted):
    again = f"{LOOP}\n        model(batch).sum().backward()\n    dist.barrier()\n{LOOP}"
    adopted.write({"train.py": TRAIN.replace(LOOP, again)})
    assert adopted.found() == [("train.py", 17, "CLD101")]
    adopted.run("check", "--update-baseline")
    assert entries(adopted) == [{**ENTRY, "count": 2}]


def test_the_same_code_in_another_function_is_new(adopted):
    adopted.write({"train.py": TRAIN.replace("main", "other")})
    assert adopted.found() == [HANG]


@pytest.mark.parametrize("change", ["repaired", "deleted"])
def test_stale_entries_are_reported_and_dropped_on_update(adopted, change):
    if change == "repaired":
        adopted.write({"data.py": EVEN_DATA})
    else:
        (adopted.root / "train.py").unlink()
    result = adopted.run("check")
    assert result.status == 0
    assert "stale baseline entry in known.json: CLD101 at train.py in main: loader" in result.err
    assert "dropped 1 stale entry" in adopted.run("check", "--update-baseline").err
    assert entries(adopted) == []


@pytest.mark.parametrize(
    "narrowing", [["data.py"], ["--select", "CLD301"], ["--exclude", "train.py"]]
)
def test_a_narrower_run_neither_doubts_nor_drops_other_entries(adopted, narrowing):
    assert adopted.report(*narrowing)["stale_baseline_entries"] == []
    adopted.run("check", "--update-baseline", *narrowing)
    assert entries(adopted) == [ENTRY]


def test_the_entries_of_an_unreadable_file_are_not_stale(adopted):
    adopted.write({"train.py": BROKEN})
    assert adopted.report()["stale_baseline_entries"] == []


@pytest.mark.parametrize("name", ["known.json", "ci/known.json"])
def test_a_baseline_works_from_any_folder_and_in_any_checkout(project, monkeypatch, name):
    project.run("check", "--baseline", name, "--update-baseline")
    shutil.copytree(project.root, project.root.with_name("clone"))
    monkeypatch.chdir("..")
    assert project.found("clone", "--baseline", f"clone/{name}") == []


def test_accents_match_however_they_are_composed(adopted):
    (adopted.root / "train.py").rename("e\u0301.py")
    adopted.write({"known.json": document({**ENTRY, "path": "\xe9.py"})})
    assert adopted.found() == []


def test_fix_leaves_known_findings_alone(adopted):
    adopted.run("fix", "--apply")
    assert (adopted.root / "train.py").read_text() == TRAIN


def test_a_missing_baseline_is_an_error(project):
    assert "create it with --update-baseline" in project.error("check", "--baseline", "gone.json")
    assert "needs --baseline FILE" in project.error("check", "--update-baseline")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("{\n<<<<<<< HEAD\n", "merge conflict markers"),
        ("[]", "not a collint baseline"),
        ('{"version": 1, "findings": []}', "no list of entries"),
        ('{"version": 2, "entries": []}', "has version 2, and this collint reads version 1"),
        (document(ENTRY, 3), "entry 2 is not an object"),
        (document({**ENTRY, "scope": None}), "entry 1 needs a string for 'scope'"),
        (document({**ENTRY, "code": "E501"}), "unknown code 'E501'"),
        (document({**ENTRY, "count": "1"}), "has the count '1'"),
    ],
)
def test_a_faulty_baseline_is_named_and_never_overwritten(adopted, content, message):
    adopted.write({"known.json": content})
    assert message in adopted.error("check")
    assert message in adopted.error("check", "--update-baseline")
    assert (adopted.root / "known.json").read_text() == content


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_saved_on_windows(adopted, encoding):
    text = (adopted.root / "known.json").read_text()
    adopted.write({"known.json": text.replace("\n", "\r\n").encode(encoding)})
    assert adopted.found() == []
