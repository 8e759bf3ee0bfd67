"""Each kind of fix on real ranks: the program diverges, is fixed, and then gets the right results.

The reference is the program as written, on unsharded models. Where a fix changes by design which
data is used, the reference is given just that data.
"""

import functools
import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from ranks.harness import run_script

import collint
from collint.cli import main

PROGRAMS = Path(__file__).parent / "programs"
WRAPPERS = ["fsdp1", "fsdp2", "zero3"]
# No program ends with a collective of its own, so a stranded rank fails once its peer has left.
STRANDED = re.compile(r"gloo.*(by peer|Timed out|EnforceNotMet|Broken pipe)|gloo::EnforceNotMet")


class Case(NamedTuple):
    program: str
    code: str
    inserted: str
    safety: str
    config: str = ""
    args: tuple[int, ...] = ()
    reference_args: tuple[int, ...] = ()


CASES = {
    "synced_iter": Case("train", "CLD101", "in synced_iter(", "safe", "", (5,), (4,)),
    "evaluate": Case("evaluate", "CLD101", "lockstep(model):", "safe"),
    "generate": Case("generate", "CLD201", "synced_generate(model, prompt(), max", "safe"),
    "pad": Case("generate", "CLD201", 'strategy="pad")', "safe", 'generate-strategy = "pad"'),
    "lockstep": Case("decode", "CLD202", "lockstep(model):", "safe"),
    "two_models": Case("guided_decode", "CLD202", "lockstep([model, guide]):", "safe"),
    "any_rank": Case("skip_bad_loss", "CLD102", "if any_rank(not ", "unsafe", "", (1,), (0, 1)),
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder


def assemble(folder, config="", **modules):
    Path(folder, "collint.toml").write_text(config)
    for name, source in {"nets": "nets", **modules}.items():
        shutil.copy(PROGRAMS / f"{source}.py", Path(folder, f"{name}.py"))


def run(folder, args=(), **options):
    return run_script("main.py", cwd=folder, args=args, collective_timeout=20, **options)


def results(output):
    return [json.loads(line[7:]) for line in output.splitlines() if line.startswith("result ")]


@functools.cache
def reference(program, args=(), wrappers=("wrapper",)):
    with tempfile.TemporaryDirectory() as folder:
        assemble(folder, main=program, **dict.fromkeys(wrappers, "unsharded"))
        done = run(folder, args)
    assert done.finished, str(done)
    expected = [[pytest.approx(each, abs=1e-5) for each in results(out)] for out in done.stdout]
    assert [len(each) for each in expected] == [len(wrappers)] * 2
    return expected


def fix(code, safety):
    (finding,) = collint.check().findings
    assert (finding.code, finding.fix and finding.fix.safety) == (code, safety), finding.help
    assert main(["fix", "--apply", *(["--unsafe-fixes"] if safety == "unsafe" else [])]) == 0
    assert collint.check().findings == ()
    return Path("main.py").read_text()


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_program_that_diverges_gets_the_reference_results_once_fixed(project, case, wrapper):
    assemble(project, case.config, main=case.program, wrapper=wrapper)
    before = run(project, case.args)
    assert not before.finished and STRANDED.search(str(before)), str(before)

    assert case.inserted in fix(case.code, case.safety)

    after = run(project, case.args)
    assert after.finished, str(after)
    assert list(map(results, after.stdout)) == reference(case.program, case.reference_args)


def test_sorting_a_set_pairs_the_right_sums(project):
    """Set order needs fresh interpreters, which are slow to start, so one run has all wrappers."""
    assemble(project, main="task_order", **{name: name for name in WRAPPERS})
    expected = reference("task_order", wrappers=tuple(WRAPPERS))
    before = run(project, fresh=True, timeout=180)
    assert before.finished, str(before)
    for wrong, right in zip(results(before.stdout[0]), expected[0], strict=True):
        assert wrong != right

    assert "for task in sorted(set(TASKS), key=str):" in fix("CLD304", "safe")

    after = run(project, fresh=True, timeout=180)
    assert after.finished, str(after)
    assert list(map(results, after.stdout)) == expected
