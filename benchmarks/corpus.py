"""Shows what a change does to the findings in real projects.

    python benchmarks/corpus.py [--base REVISION] [--only REGEX] [--pedantic]

It checks each wheel in corpus.txt with the working tree and with a git revision, and prints the
findings that only one of them has. The wheels are unpacked into .corpus, and are never installed
or run. The revision's results are kept there too.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
STORE = ROOT / ".corpus"
_SOURCE_FOLDERS = ("", "rules", "runtime_shim")

Findings = dict[str, dict[str, Any]]


def run(*command: str | Path) -> str:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout.strip()


def unpacked(requirement: str) -> Path:
    project = STORE / requirement.replace("==", "-")
    marker = project / "collint.toml"
    if not marker.exists():
        with tempfile.TemporaryDirectory() as folder:
            options = ("--no-deps", "--only-binary=:all:", "--dest", folder)
            run(sys.executable, "-m", "pip", "download", *options, requirement)
            with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:
                wheel.extractall(project)
        marker.touch()
    return project


def checked_out(commit: str) -> Path:
    tree = STORE / "builds" / commit
    if not tree.exists():
        with tempfile.TemporaryDirectory(dir=STORE) as folder:
            archive = Path(folder, "source.zip")
            run("git", "archive", "--output", archive, commit)
            with zipfile.ZipFile(archive) as source:
                source.extractall(Path(folder, "tree"))
            tree.parent.mkdir(exist_ok=True)
            Path(folder, "tree").rename(tree)
    return tree


def report(build: Path, project: Path, flags: list[str]) -> str:
    path = os.pathsep.join(str(build / folder) for folder in _SOURCE_FOLDERS)
    done = subprocess.run(
        [sys.executable, "-P", "-m", "collint", "check", "--output-format", "json", *flags],
        cwd=project,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    if done.returncode not in (0, 1):
        sys.exit(f"collint from {build} failed on {project.name}:\n{done.stderr}")
    return done.stdout


def by_headline(text: str) -> Findings:
    template = "{path}:{line} {severity}[{code}] {message}"
    return {template.format(**finding): finding for finding in json.loads(text)["findings"]}


def show_difference(name: str, old: Findings, new: Findings) -> None:
    print(f"{name}: {len(old)} findings before, {len(new)} now", flush=True)
    for headline in sorted(old.keys() - new.keys()):
        print(f"- {headline}")
    for headline in sorted(new.keys() - old.keys()):
        print(f"+ {headline}")
        for link in new[headline]["evidence"]:
            print("      {path}:{line} {note}".format(**link))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--base", default="HEAD", help="the revision to compare with")
    parser.add_argument("--only", default="", help="a regular expression over the wheels' names")
    parser.add_argument("--pedantic", action="store_true")
    options = parser.parse_args()
    flags = ["--pedantic"] if options.pedantic else []
    STORE.mkdir(exist_ok=True)
    base = checked_out(run("git", "rev-parse", "--verify", f"{options.base}^{{commit}}"))
    for requirement in (ROOT / "benchmarks" / "corpus.txt").read_text().split():
        if re.search(options.only, requirement):
            project = unpacked(requirement)
            kept = base / f"{project.name}{''.join(flags)}.json"
            if not kept.exists():
                kept.write_text(report(base, project, flags))
            now = report(ROOT, project, flags)
            show_difference(project.name, by_headline(kept.read_text()), by_headline(now))


if __name__ == "__main__":
    main()
