"""`collint.check` and `Session`."""

import threading
from pathlib import Path

import pytest

import collint
from collint.api import Session

from .support import EVEN_DATA, LOOP, TRAIN, UNEVEN_DATA, UNUSED


def test_the_public_names(project):
    assert sorted(collint.__all__) == [
        *("CollintError", "Evidence", "Finding", "Fix", "Report", "Summary"),
        *("__version__", "check"),
    ]
    report = collint.check()
    (finding,) = report.findings
    assert isinstance(report, collint.Report) and isinstance(report.summary, collint.Summary)
    assert isinstance(finding, collint.Finding) and isinstance(finding.fix, collint.Fix)
    assert isinstance(finding.evidence[0], collint.Evidence)


def test_arguments_take_one_value_or_several(project):
    expected = collint.check(["train.py"], select=["CLD101"])
    assert expected.findings
    assert collint.check("train.py", select="CLD101") == expected
    assert collint.check(Path("train.py"), ignore="CLD3") == expected
    assert collint.check(project.root.glob("t*.py"), exclude="other") == expected


def test_cwd_is_where_paths_start(project):
    (finding,) = collint.check("project", cwd=project.root.parent).findings
    assert finding.path == "project/train.py"


def test_mistakes_raise_and_doubts_warn(project):
    with pytest.raises(collint.CollintError, match="cannot check 'gone'"):
        collint.check("gone")
    project.write({"collint.toml": 'sharded = ["train.gone"]'})
    with pytest.warns(UserWarning, match="matches nothing"):
        collint.check()


def test_pedantic_findings_are_shown_on_request(project, monkeypatch):
    from dataclasses import replace

    import collint_rules

    real = collint_rules.findings
    monkeypatch.setattr(
        collint_rules, "findings", lambda *args: [replace(f, pedantic=True) for f in real(*args)]
    )
    assert not collint.check().findings and collint.check(pedantic=True).findings
    project.write({"collint.toml": "pedantic = true"})
    assert project.found() and not project.found("--no-pedantic")


def test_overlays_stand_in_for_files_and_stay_off_the_disk(project, cache):
    assert collint.check().findings
    cached = set(cache.iterdir())
    assert not collint.check(overlays={Path("data.py"): EVEN_DATA}).findings
    assert set(cache.iterdir()) == cached
    assert collint.check().findings


def test_an_unsaved_new_file_is_context_unless_it_is_ignored(project):
    (project.root / "data.py").unlink()
    assert collint.check("train.py", overlays={"data.py": UNEVEN_DATA}).findings
    project.write({".gitignore": "data.py"})
    assert not collint.check("train.py", overlays={"data.py": UNEVEN_DATA}).findings


def test_overlay_text_is_taken_as_already_decoded(project):
    text = "# coding: latin-1\n" + TRAIN.replace("batch", "été")
    (finding,) = collint.check(overlays={"train.py": text}).findings
    assert (finding.line, finding.column) == (15, LOOP.replace("batch", "été").index("loader") + 1)


def test_a_session_parses_only_what_changed_and_rereads_the_configuration(project):
    session = Session(cache=False)
    assert session.run().report.findings
    steps = []
    outcome = session.run(overlays={"train.py": "\n" + TRAIN}, progress=lambda *s: steps.append(s))
    assert outcome.report.findings[0].line == 15
    assert [step for step in steps if step[0] == "parsing"] == [("parsing", 1, 1)]
    project.write({"collint.toml": 'ignore = ["CLD101"]\nruntime-module = "ours.shim"'})
    assert not session.run().report.findings
    assert session.runtime_module("train.py") == "ours.shim"


def test_force_exclude_leaves_out_a_named_file(project):
    project.write({"collint.toml": 'exclude = ["vendor"]', "vendor/a.py": UNUSED})
    assert Session().run("vendor/a.py").report.findings
    assert Session().run("vendor/a.py", force_exclude=True).report.summary.files == 0


def test_progress_can_cancel_a_parallel_run(project):
    def cancel(*_):
        raise TimeoutError

    threads = set(threading.enumerate())
    session = Session(jobs=2)
    with pytest.raises(TimeoutError):
        session.run(progress=cancel)
    assert set(threading.enumerate()) <= threads
    assert session.run().report == collint.check(cache=False)


def test_a_fault_in_one_function_spares_the_rest(project, monkeypatch):
    from collint.interpret import entries

    def run_function(machine, function, original=entries.run_function):
        if function.name == "odd":
            raise KeyError("slip")
        return original(machine, function)

    monkeypatch.setattr(entries, "run_function", run_function)
    Path("other.py").write_text("import torch\n\n\ndef odd():\n    torch.distributed.barrier()\n")
    with pytest.warns(UserWarning, match=r"other\.py:4: this function is unchecked.*slip"):
        report = collint.check(cache=False)
    assert [each.code for each in report.findings] == ["CLD101"]
    assert report.summary.unfinished == 1


def test_progress_can_cancel_the_analysis(project):
    def cancel(stage, done, total):
        if stage == "analysing":
            raise LookupError("enough")

    with pytest.raises(LookupError, match="enough"):
        collint.check(progress=cancel)
