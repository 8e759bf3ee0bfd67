"""CPU time and peak memory of `collint check`, beside pyflakes and ruff.

    python benchmarks/speed.py FOLDER [--edit FILE] [--rounds N]

It works on a copy of FOLDER's project, with a cache of its own. Each round runs every command once,
so that other load on the machine falls on all of them alike, and the table gives the medians.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

_COPIED = (".py", ".toml", ".cfg", ".txt", ".json", ".yaml", ".yml", ".gitignore")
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


def copy_project(folder: Path, copy: Path) -> Path:
    """Copy the sources of the project round `folder`, and return that project's root."""
    chain = [folder, *folder.parents]
    marked = [
        each for mark in (".git", "pyproject.toml") for each in chain if (each / mark).exists()
    ]
    root = marked[0] if marked else folder

    def unwanted(parent: str, names: list[str]) -> list[str]:
        if "pyvenv.cfg" in names:
            return names
        return [
            name
            for name in names
            if not name.endswith(_COPIED) and (name[0] == "." or not Path(parent, name).is_dir())
        ]

    shutil.copytree(root, copy, symlinks=True, ignore=unwanted)
    (copy / ".git").mkdir()
    return root


def run_rounds(
    copy: Path, target: str, edited: Path, rounds: int
) -> tuple[dict[str, list[Sample]], dict[str, int]]:
    cache = copy.with_name("cache")
    # An installed tool has its bytecode; an editable one gets it from a run that is not timed.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    env |= {"XDG_CACHE_HOME": str(cache), "PYTHONPYCACHEPREFIX": str(copy.with_name("bytecode"))}
    collint = [tool("collint"), "check", "--output-format", "json", target]
    ruff = [tool("ruff"), "check", "--isolated", "--no-cache", target]
    samples: dict[str, list[Sample]] = {}

    def run(name: str, command: list[str]) -> bytes:
        sample, printed = measure(command, copy, env)
        samples.setdefault(name, []).append(sample)
        return printed

    for command in ([tool("pyflakes"), str(edited)], [*collint, "--jobs=1"]):
        measure(command, copy, env)
    for number in range(rounds):
        run("pyflakes", [tool("pyflakes"), target])
        run("ruff, no cache", ruff)
        shutil.rmtree(cache, ignore_errors=True)
        cold = run("collint, cold", collint)
        if run("collint, nothing changed", collint) != cold:
            sys.exit("the cached report differs from the cold one")
        with edited.open("ab") as file:
            file.write(b"\nedited_%d = %d\n" % (number, number))
        run("collint, one file edited", collint)
    report = json.loads(cold)
    return samples, {**report["summary"], "findings": len(report["findings"])}


def print_table(samples: dict[str, list[Sample]]) -> None:
    print("| Run | CPU, s | Range, s | Against pyflakes | Wall, s | Peak, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, taken in samples.items():
        cpu, wall, megabytes = map(statistics.median, zip(*taken, strict=True))
        pairs = zip(taken, samples["pyflakes"], strict=True)
        ratio = statistics.median(ours.cpu / theirs.cpu for ours, theirs in pairs)
        spread = f"{min(taken).cpu:.2f}-{max(taken).cpu:.2f}"
        print(f"| {name} | {cpu:.2f} | {spread} | {ratio:.2f}x | {wall:.2f} | {megabytes:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="what to check")
    parser.add_argument("--edit", type=Path, help="the file to edit, in FOLDER (default: largest)")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if not args.folder.is_dir() or args.rounds < 1:
        parser.error("expected a folder and at least one round")
    folder = args.folder.resolve()

    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch).resolve() / "project"
        target = folder.relative_to(copy_project(folder, copy))
        files = [path for path in (copy / target).rglob("*.py") if path.resolve() == path]
        if not files:
            parser.error(f"no Python files in {folder}")
        edited = max(files, key=lambda path: path.stat().st_size)
        if args.edit and (edited := copy / target / args.edit) not in files:
            parser.error(f"{args.edit} is not the relative path of a Python file in {folder}")
        lines = sum(path.read_bytes().count(b"\n") for path in files)
        samples, seen = run_rounds(copy, str(target), edited, args.rounds)

    print(
        f"{seen['files']:,} files, {lines:,} lines, {seen['findings']} findings; "
        f"edited {edited.relative_to(copy)}; medians of {args.rounds} rounds; "
        f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}\n"
    )
    print_table(samples)
    cold = statistics.median(sample.cpu for sample in samples["collint, cold"])
    print(f"\nCold: {cold / max(lines, 1) * 1e6:.0f} microseconds of CPU a line.")


if __name__ == "__main__":
    main()
