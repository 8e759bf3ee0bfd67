"""CPU time and peak memory of `collint check`, cold and after edits, beside pyflakes and ruff.

    python benchmarks/speed.py SOURCE... [--edits N] [--seed N]

Each SOURCE is a folder or a wheel such as `trl==1.20.0`. They are copied into one project, which
has a cache of its own. An edit adds a statement to the end of a function that is drawn at random.
pyflakes runs before, between and after, so that other load on the machine falls on both tools.
"""

from __future__ import annotations

import argparse
import ast
import json
import os
import platform
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from corpus import ROOT, unpacked

_SKIPPED = shutil.ignore_patterns(".*", "collint.toml", "node_modules", "site-packages")
_WARM_UP = ROOT / "fixtures" / "hangs" / "zero3_module_generate.py"
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Sample(NamedTuple):
    cpu: float
    """User and system seconds, those of child processes included."""
    wall: float
    megabytes: float
    """The peak resident size of the largest process."""


def measure(command: list[str], cwd: Path, env: dict[str, str]) -> tuple[Sample, bytes]:
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, env=env, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode not in (0, 1):
            sys.exit(f"{' '.join(command)} failed:\n{err.read().decode(errors='replace')}")
        megabytes = usage.ru_maxrss * _MAXRSS_UNIT / 1e6
        return Sample(usage.ru_utime + usage.ru_stime, wall, megabytes), out.read()


def tool(name: str) -> str:
    beside = shutil.which(name, path=os.path.dirname(sys.executable))
    return beside or shutil.which(name) or sys.exit(f"{name} is not installed")


def function_ends(file: Path) -> list[tuple[int, bytes]]:
    """The line and the indentation of each function's last statement, if it starts its line."""
    data = file.read_bytes()
    try:
        nodes = ast.walk(ast.parse(data))
    except (SyntaxError, ValueError):
        return []
    lines = data.splitlines()
    lasts = (node.body[-1] for node in nodes if isinstance(node, ast.FunctionDef))
    return [
        (last.lineno, margin)
        for last in lasts
        if not getattr(last, "decorator_list", ())
        and (margin := lines[last.lineno - 1][: last.col_offset]).isspace()
    ]


def add_line(file: Path, above: int, text: bytes) -> None:
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join([*lines[: above - 1], text, b"\n", *lines[above - 1 :]]))


def run_edits(project: Path, edits: int, seed: int) -> tuple[dict[str, list[Sample]], bytes]:
    """The samples of each kind of run, and the last report."""
    # An installed tool has its bytecode; an editable one gets it from a run that is not timed.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    env["XDG_CACHE_HOME"] = str(project.with_name("cache"))
    collint = [tool("collint"), "check", "--output-format", "json"]
    (warm_up := project.with_name("warm-up")).mkdir()
    pyflakes = [tool("pyflakes"), "."]
    measure([*collint, "--no-cache", shutil.copy(_WARM_UP, warm_up)], project, env)
    samples: dict[str, list[Sample]] = {}

    def run(name: str, command: list[str]) -> bytes:
        sample, printed = measure(command, project, env)
        samples.setdefault(name, []).append(sample)
        return printed

    files = [path for path in sorted(project.rglob("*.py")) if not path.name.startswith("test_")]
    weights = [len(function_ends(path)) for path in files]
    if not any(weights):
        sys.exit("there is no function to edit")
    run("pyflakes", pyflakes)
    run("ruff, no cache", [tool("ruff"), "check", "--isolated", "--no-cache"])
    run("collint, cold", collint)
    run("collint, nothing changed", collint)
    add_line(files[weights.index(max(weights))], 1, b"# An edit that changes no code.")
    report = run("collint, a comment", collint)
    run("pyflakes", pyflakes)
    draw = random.Random(seed)
    for number, file in enumerate(draw.choices(files, weights, k=edits)):
        line, margin = draw.choice(function_ends(file))
        add_line(file, line, b"%sprint(%d)" % (margin, number))
        report = run("edit", collint)
    run("pyflakes", pyflakes)
    if report != measure([*collint, "--no-cache"], project, env)[1]:
        sys.exit("the cached report differs from a cold one")
    ranked = sorted(samples.pop("edit"))
    samples["collint, median edit"] = [ranked[len(ranked) // 2]]
    samples["collint, 90th percentile"] = [ranked[len(ranked) * 9 // 10]]
    return samples, report


def print_table(samples: dict[str, list[Sample]]) -> None:
    print("| Run | CPU, s | Against pyflakes | Wall, s | Peak, MB |")
    print("|---|--:|--:|--:|--:|")
    unit = statistics.median(sample.cpu for sample in samples["pyflakes"])
    for name, taken in samples.items():
        cpu, wall, megabytes = map(statistics.median, zip(*taken, strict=True))
        print(f"| {name} | {cpu:.2f} | {cpu / unit:.2f}x | {wall:.2f} | {megabytes:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="a folder, or NAME==VERSION")
    parser.add_argument("--edits", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    folders = [unpacked(each) if "==" in each else Path(each) for each in args.sources]
    if not all(folder.is_dir() for folder in folders) or args.edits < 1:
        parser.error("expected folders or wheels, and at least one edit")

    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch).resolve() / "project"
        for folder in folders:
            shutil.copytree(
                folder, project, ignore=_SKIPPED, ignore_dangling_symlinks=True, dirs_exist_ok=True
            )
        (project / ".git").mkdir()
        lines = sum(path.read_bytes().count(b"\n") for path in project.rglob("*.py"))
        samples, printed = run_edits(project, args.edits, args.seed)

    report = json.loads(printed)
    print(
        f"{report['summary']['files']:,} files, {lines:,} lines, "
        f"{len(report['findings'])} findings; {args.edits} edits with seed {args.seed}; "
        f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}\n"
    )
    print_table(samples)


if __name__ == "__main__":
    main()
