"""Naming the static finding behind a divergence. The check is real; the traces are synthetic."""

import pytest

import collint
from collint.api import Session

from .support import read, verify

SOURCE = """\
import torch
import torch.distributed as dist


def sync():
    dist.barrier()  # in sync


def save():
    if dist.get_rank() == 0:  # guard in save
        sync()  # in save


def report():
    if dist.get_rank() == 0:  # guard in report
        sync()  # in report


def train():
    sync()  # in train
    dist.all_reduce(torch.ones(1))  # reduction


dist.init_process_group("gloo")
save()  # calls save
report()  # calls report
train()  # calls train
"""


def line_of(comment):
    [line] = (i for i, text in enumerate(SOURCE.splitlines(), 1) if text.endswith(f"# {comment}"))
    return line


@pytest.fixture
def barrier_from(job, tmp_path, monkeypatch):
    """Traces in which rank 0 reaches the barrier from one function, and rank 1 the reduction."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "train.py").write_text(SOURCE)

    def frame(comment, function):
        return tmp_path / "train.py", line_of(comment), function

    def barrier(caller):
        outer = [frame(f"in {caller}", caller), frame(f"calls {caller}", "<module>")]
        return [frame("in sync", "sync"), *outer]

    def write(caller, *, after_pairing=None):
        ranks = job()
        if after_pairing:
            for rank in 0, 1:
                ranks[rank].issue("barrier", at=barrier(after_pairing[rank]))
        ranks[0].issue("barrier", at=barrier(caller))
        ranks[1].issue(at=[frame("reduction", "train"), frame("calls train", "<module>")])
        return ranks.folder

    return write


@pytest.mark.parametrize("caller", ["save", "report"])
def test_of_two_findings_on_one_helper_the_one_that_ran_is_named(barrier_from, caller):
    folder = barrier_from(caller)
    line = line_of(f"guard in {caller}")
    assert [(each["code"], each["line"]) for each in read(folder)[1]["findings"]] == [
        ("CLD301", line)
    ]
    assert (
        f"Explained by CLD301 (rank-guard) at train.py:{line}" in verify("--traces", folder).stdout
    )


def test_findings_elsewhere_explain_nothing(barrier_from):
    run = verify("--traces", barrier_from("train"))
    assert len(collint.check("train.py").findings) == 2
    assert "No static finding explains this." in run.stdout


def test_the_cause_may_lie_at_an_earlier_mispairing(barrier_from):
    _, report = read(barrier_from("train", after_pairing=("save", "train")))
    assert [each["line"] for each in report["findings"]] == [line_of("guard in save")]


def test_a_check_that_cannot_run_leaves_the_verdict(barrier_from, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.collint]\nselct = []\n")
    status, report = read(barrier_from("save"))
    assert (status, report["findings"]) == (1, [])
    assert "selct" in report["check_error"]


@pytest.mark.parametrize("how", ["comment", "baseline", "ignore"])
def test_a_dismissed_finding_still_explains(barrier_from, tmp_path, how):
    if how == "comment":
        dismissed = SOURCE.replace("# guard in", "# collint: ignore[CLD301]")
        (tmp_path / "train.py").write_text(dismissed)
    else:
        setting = 'baseline = "known.json"' if how == "baseline" else 'ignore = ["CLD301"]'
        (tmp_path / "pyproject.toml").write_text(f"[tool.collint]\n{setting}\n")
        Session().run(update_baseline=how == "baseline")
    assert not collint.check("train.py").findings
    _, report = read(barrier_from("save"))
    assert [each["line"] for each in report["findings"]] == [line_of("guard in save")]


@pytest.mark.usefixtures("barrier_from")
def test_a_run_that_agreed_names_the_findings_that_it_did_not_clear(job, tmp_path):
    at = [(tmp_path / "train.py", line_of(f"in {name}"), name) for name in ("sync", "save")]
    folder = job().issue("barrier", at=at).exit().folder
    status, report = read(folder)
    assert status == 0
    assert [(each["line"], each["reached"]) for each in report["uncleared"]] == [
        (line_of("guard in save"), True),
        (line_of("guard in report"), False),
    ]
    assert "The ranks happened to agree" in verify("--traces", folder).stdout
