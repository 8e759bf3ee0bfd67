"""The cache and parallel parsing may change how long a check takes, and nothing else."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import collint
import collint_rules
from collint.api import Session, pool

from .support import (
    BROKEN,
    EVEN_DATA,
    HANG,
    LOOP,
    RANK_GUARD,
    TRAIN,
    UNEVEN_DATA,
    UNUSED,
    collint_command,
    execute,
    places,
)


def entries(cache):
    return sorted(path for path in cache.iterdir() if len(path.name) == 64)


def parsed_by(session):
    """How many files a run parses."""
    stages = []
    session.run(progress=lambda stage, *_: stages.append(stage))
    return stages.count("parsing")


def test_an_unchanged_run_imports_neither_the_parser_nor_the_analysis(project):
    cold = project.run("check")
    done = execute(sys.executable, "-X", "importtime", *collint_command("check")[1:], check=False)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout == cold.out and "collint.api.session" in imported
    assert not imported & {"libcst", "networkx", "collint_rules", "collint.solve.rounds", "torch"}


def test_only_changed_files_are_parsed_again(project):
    assert parsed_by(Session()) == 2
    project.write({"data.py": EVEN_DATA})
    assert parsed_by(Session()) == 1


def test_an_edit_that_keeps_size_and_time_is_seen(project):
    path = project.root / "data.py"
    assert project.found() == [HANG]
    before = path.stat()
    path.write_text(UNEVEN_DATA.replace("dist.get_rank()", "0".ljust(15)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size and project.found() == []


def test_no_cache_writes_nothing_and_clean_removes_only_entries(project, cache):
    project.run("check", "--no-cache")
    assert not cache.exists() and project.run("clean").out == "The cache is empty.\n"
    project.run("check")
    count = len(entries(cache))
    (cache / "notes.txt").write_text("mine")
    assert project.run("clean").out.startswith(f"Removed {count} entries")
    assert [path.name for path in cache.iterdir()] == ["notes.txt"]


def test_old_entries_are_swept(project, cache):
    project.run("check")
    old = entries(cache)
    for path in cache.iterdir():
        os.utime(path, (time.time() - 40 * 24 * 3600,) * 2)
    project.write({"data.py": EVEN_DATA})
    project.run("check")
    assert entries(cache) and set(old) - set(entries(cache))
    assert all(time.time() - path.stat().st_mtime < 3600 for path in entries(cache))


def test_the_cache_is_cut_down_to_its_size_limit(project, cache, monkeypatch):
    project.run("check")
    for age in range(1, 6):
        (filler := cache / (str(age) * 64)).write_bytes(bytes(100_000))
        os.utime(filler, (time.time() - age * 3600,) * 2)
    (cache / "swept").unlink()
    monkeypatch.setattr("collint.api.cache.MAX_BYTES", 290_000)
    project.write({"data.py": EVEN_DATA})
    project.run("check")
    assert [path.name[0] for path in entries(cache) if len(set(path.name)) == 1] == ["1", "2"]


DAMAGE = {
    "emptied": lambda data, other: b"",
    "cut short": lambda data, other: data[:-9],
    "one bit flipped": lambda data, other: data[:60] + bytes([data[60] ^ 1]) + data[61:],
    "noise": lambda data, other: random.Random(0).randbytes(len(data)),
    "swapped": lambda data, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_cache_changes_nothing_and_heals(project, cache, damage):
    cold = project.report()
    contents = [path.read_bytes() for path in entries(cache)]
    for index, path in enumerate(entries(cache)):
        path.write_bytes(DAMAGE[damage](contents[index], contents[index - 1]))
    assert project.report() == cold
    assert parsed_by(Session()) == 0


@pytest.mark.parametrize("obstacle", ["read-only", "a file", "entries are folders"])
def test_a_cache_that_cannot_be_written_changes_nothing(project, cache, obstacle):
    cold = project.report()
    if obstacle == "a file":
        shutil.rmtree(cache)
        cache.write_text("")
    elif obstacle == "read-only":
        cache.chmod(0o500)
    else:
        for path in entries(cache):
            path.unlink()
            path.mkdir()
    try:
        assert project.report() == cold
        project.write({"data.py": EVEN_DATA})
        assert project.found() == []
    finally:
        cache.chmod(0o700)


def test_runs_can_share_a_cache_while_it_is_cleaned(project):
    expected = project.report("--no-cache")
    command = collint_command("check", "--output-format", "json")
    pipe = subprocess.PIPE
    runs = [subprocess.Popen(command, stdout=pipe, stderr=pipe) for _ in range(3)]
    while any(run.poll() is None for run in runs):
        assert project.run("clean").status == 0
        time.sleep(0.02)
    assert [json.loads(run.communicate()[0]) for run in runs] == [expected] * 3


def test_keys_follow_collints_own_code_and_models(tmp_path):
    copy = tmp_path / "copy"
    for package in (collint, collint_rules):
        source = Path(package.__file__).parent
        shutil.copytree(source, copy / source.name)
    script = "from collint.api.cache import *; print(parser_stamp().hex(), checker_stamp().hex())"

    def stamps():
        return execute(sys.executable, "-c", script, cwd=copy).stdout.split()

    before = stamps()
    for pattern, parser_changes in (
        ("collint/libraries/*/*.toml", False),
        ("collint_rules/*.py", False),
        ("collint/frontend/lower.py", True),
    ):
        with next(copy.glob(pattern)).open("a") as file:
            file.write("# changed\n")
        after = stamps()
        assert (after[0] != before[0], after[1] != before[1]) == (parser_changes, True), pattern
        before = after


MODULE_GENERATE = """\
import deepspeed


def sample(model, prompt, args):
    engine, *_ = deepspeed.initialize(model=model, args=args)
    return engine.module.generate(prompt)
"""
# The versions that each file goes through; None deletes it.
VERSIONS = {
    "data.py": [UNEVEN_DATA, UNEVEN_DATA, EVEN_DATA, "\n" + UNEVEN_DATA, BROKEN, None],
    "train.py": [TRAIN, "\n" + TRAIN, TRAIN.replace(LOOP, LOOP + "  # noqa: CLD101"), RANK_GUARD],
    "jobs/train.py": [TRAIN, UNUSED, MODULE_GENERATE, None],
    "jobs/data.py": [EVEN_DATA, UNEVEN_DATA, None],
    "tests/test_save.py": [RANK_GUARD, BROKEN, None],
    "sample.py": [MODULE_GENERATE, None],
    "ds.json": [*(json.dumps({"zero_optimization": {"stage": n}}) for n in (2, 3)), None],
    ".gitignore": ["jobs/data.py", "ds.json", None],
    "ours.toml": ["", '["torch.nn"]\nLinear = { collective = "barrier" }'],
    "collint.toml": [
        'even-loaders = ["data.Records"]',
        'uneven-data = "finish"\ngenerate-strategy = "pad"',
        'models = ["ours.toml"]',
        'ignore = ["CLD301"]\npedantic = true',
        None,
    ],
}


@pytest.mark.parametrize("seed", range(3))
def test_cached_results_equal_cold_ones_after_random_edits(project, seed):
    rng = random.Random(seed)
    project.write({"ours.toml": ""})
    lasting = Session()
    reports = set()
    for _ in range(15):
        for name in rng.sample(sorted(VERSIONS), rng.randint(1, 2)):
            if (text := rng.choice(VERSIONS[name])) is None:
                (project.root / name).unlink(missing_ok=True)
            else:
                project.write({name: text})
        path = rng.choice([".", ".", "train.py"])
        cold = Session(cache=False).run(path)
        for session in rng.sample([Session(), lasting], 2):
            assert session.run(path) == cold
        reports.add(cold.report)
    assert len(reports) > 3


def test_parallel_parsing_gives_the_same_result(project, cache):
    deep = "x = a" + " + a" * 2100
    project.write({"bad.py": BROKEN, "deep.py": deep, "empty.py": "", "a.py": UNUSED})
    serial = Session(jobs=1, cache=False).run()
    assert Session(jobs=2).run() == serial
    assert len(entries(cache)) > 6


def test_a_child_that_dies_costs_one_file_and_is_not_remembered(project, monkeypatch):
    dying = (
        "import os, collint.api.worker as w; real = w.parse_source; "
        "w.parse_source = lambda data: os._exit(9) if b'fatal' in data else real(data); w.serve()"
    )
    project.write({"a.py": "fatal = 1\n" * 100})
    with monkeypatch.context() as patch:
        patch.setattr(pool, "_COMMAND", ("-P", "-c", dying))
        report = project.report("--jobs", "2")
    assert places(report) == [("a.py", 1, "CLD001"), HANG]
    assert "died" in report["findings"][0]["message"]
    assert project.found() == [HANG]


@pytest.mark.parametrize("child", ["raise SystemExit", "print('another parser ' * 9)"])
def test_parsing_goes_on_when_children_are_of_no_use(project, monkeypatch, child):
    monkeypatch.setattr(pool, "_COMMAND", ("-c", child))
    assert project.found("--jobs", "2") == [HANG]
