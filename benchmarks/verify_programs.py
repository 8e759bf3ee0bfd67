"""Run `collint verify` on every example program, one at a time.

Each program in fixtures/hangs must be reported within 5 s of its divergence, and each one in
fixtures/safe that runs on a CPU must exit 0. The delay runs from the last record that shows the
divergence to the end of the command, so it includes ending the ranks and the static check.
Each program runs as a project of its own, in a scratch folder.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
TARGET_SECONDS = 5.0
NEEDS_MORE_THAN_A_CPU = re.compile(r'"nccl"|from_pretrained\(')


def programs(folder: str, only: str) -> list[tuple[str, Path]]:
    paths = [*(FIXTURES / folder).glob("*.py"), *(FIXTURES / folder).glob("*/main.py")]
    named = [(path.parent.name if path.stem == "main" else path.stem, path) for path in paths]
    return sorted(each for each in named if re.search(only, f"{folder}/{each[0]}"))


def copy_program(path: Path, folder: str) -> None:
    Path(folder, "pyproject.toml").touch()
    if path.stem == "main":
        shutil.copytree(path.parent, folder, dirs_exist_ok=True)
    else:
        shutil.copy(path, folder)


def verify(path: Path, timeout: float) -> tuple[int, dict[str, Any], float]:
    options = ["--nproc=2", f"--timeout={timeout}", "--output-format=json"]
    environment = {**os.environ, "DS_ACCELERATOR": "cpu", "ACCELERATE_USE_CPU": "true"}
    with tempfile.TemporaryDirectory() as scratch:
        copy_program(path, scratch)
        done = subprocess.run(
            [sys.executable, "-m", "collint", "verify", *options, path.name],
            cwd=scratch,
            env=environment,
            capture_output=True,
            text=True,
        )
        ended = time.time()
    if not done.stdout:
        sys.exit(f"{path}: no report\n{done.stderr}")
    return done.returncode, json.loads(done.stdout), ended


def is_expected(program: Path, finding: dict[str, Any]) -> bool:
    """Whether the program marks this finding's line with its code."""
    line = (program.parent / finding["path"]).read_text().splitlines()[finding["line"] - 1]
    return f"# expect: {finding['code']}" in line


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="match FOLDER/NAME")
    parser.add_argument("--timeout", type=float, default=600)  # DeepSpeed may compile C++.
    args = parser.parse_args()

    hangs = programs("hangs", args.only)
    delays = []
    explained = 0
    for name, path in hangs:
        status, report, ended = verify(path, args.timeout)
        if status == 1:
            delays.append(ended - report["divergence"]["time"])
            code = report["findings"][0]["code"] if report["findings"] else "-"
            explained += any(is_expected(path, each) for each in report["findings"][:1])
            result = f"{report['divergence']['kind']:10} {delays[-1]:4.1f} s  {code}"
        else:
            result = f"MISSED: {report['verdict']} {report['failure'] or ''}"
        print(f"hangs/{name:45} {result}", flush=True)

    passed = ran = 0
    for name, path in programs("safe", args.only):
        if NEEDS_MORE_THAN_A_CPU.search(path.read_text()):
            result = "not run: needs a GPU or a downloaded model"
        else:
            status, report, _ = verify(path, args.timeout)
            ran += 1
            passed += status == 0
            if status == 0:
                counts = report["summary"]["collectives"], len(report["warnings"])
                result = "agreed on {} collectives, {} warnings".format(*counts)
            else:
                result = f"EXIT {status}: {report['verdict']} {report['failure'] or ''}"
        print(f"safe/{name:46} {result}", flush=True)

    in_time = sum(delay <= TARGET_SECONDS for delay in delays)
    if delays:
        print(f"delay: median {statistics.median(delays):.1f} s, longest {max(delays):.1f} s")
    print(
        f"{in_time}/{len(hangs)} hangs reported within {TARGET_SECONDS:.0f} s "
        f"({explained} with the expected finding); {passed}/{ran} safe programs exit 0"
    )
    return 0 if in_time == len(hangs) and passed == ran else 1


if __name__ == "__main__":
    sys.exit(main())
