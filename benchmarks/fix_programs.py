"""Fix every CLD101, CLD201 and CLD202 program in fixtures/hangs, and run it under torchrun.

Each is copied to a scratch folder and gets `collint fix --apply --unsafe-fixes`. The target is that
at least 10 are fixed, check clean and finish, that none is fixed and fails to finish, and that the
others say why no fix is offered.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from verify_programs import copy_program, programs

TARGET = 10
FIXABLE = re.compile(r"# expect: CLD(101|201|202)")
ENVIRONMENT = {
    "ACCELERATE_USE_CPU": "true",
    "DS_ACCELERATOR": "cpu",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


def collint(folder: str, *arguments: str) -> str:
    command = [sys.executable, "-m", "collint", *arguments, "--no-cache"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(f"collint {arguments[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def findings(folder: str) -> list[dict[str, Any]]:
    return list(json.loads(collint(folder, "check", "--output-format=json"))["findings"])


def failure(folder: str, script: str, timeout: float) -> str | None:
    """Why the script did not finish on two ranks, if it did not."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    with subprocess.Popen(
        [*torchrun, *rendezvous, script],
        cwd=folder,
        env=os.environ | ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        try:
            output = job.communicate(timeout=timeout)[0]
        except subprocess.TimeoutExpired:
            job.terminate()  # torchrun ends its ranks.
            return f"still running after {timeout:.0f} s\n{job.communicate()[0]}"
    return f"exit {job.returncode}\n{output}" if job.returncode else None


def attempt(path: Path, timeout: float) -> tuple[str, str]:
    """The outcome, which is "finished", "left" or "FAILED", and its details."""
    with tempfile.TemporaryDirectory() as folder:
        copy_program(path, folder)
        before = findings(folder)
        if len(before) != 1:
            return "FAILED", f"expected one finding, got {len(before)}"
        fix = before[0]["fix"]
        if fix is None:
            return "left", before[0]["help"]
        collint(folder, "fix", "--apply", "--unsafe-fixes")
        if after := findings(folder):
            return "FAILED", f"{after[0]['code']} is reported after the fix"
        if cause := failure(folder, path.name, timeout):
            return "FAILED", cause
    return "finished", f"{fix['safety']}: {fix['description']}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="match hangs/NAME")
    parser.add_argument("--timeout", type=float, default=120)
    args = parser.parse_args()

    outcomes = []
    for name, path in programs("hangs", args.only):
        if FIXABLE.search(path.read_text()):
            outcome, details = attempt(path, args.timeout)
            outcomes.append(outcome)
            print(f"{name:32} {outcome:9} {details}", flush=True)
    finished, left, failed = map(outcomes.count, ("finished", "left", "FAILED"))
    print(f"{finished}/{len(outcomes)} fixed and finished, {left} left unfixed, {failed} failed")
    return 0 if not failed and (args.only or finished >= TARGET) else 1


if __name__ == "__main__":
    sys.exit(main())
