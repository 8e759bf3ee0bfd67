"""Asks git which files are in the next commit."""

from __future__ import annotations

import os

from collint.api.paths import absolute
from collint.errors import CollintError


def tracked_files(cwd: str) -> frozenset[str]:
    """Every file in the index of the repository round `cwd`, and in those of its submodules."""
    import subprocess

    command = ["git", "ls-files", "-z", "--recurse-submodules", "--", ":/"]
    try:
        listed = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise CollintError(f"--tracked-only cannot run git: {error.strerror}") from None
    if listed.returncode:
        reason = os.fsdecode(listed.stderr).strip().partition("\n")[0]
        raise CollintError(f"--tracked-only cannot list the tracked files: {reason}")
    names = os.fsdecode(listed.stdout).split("\0")
    return frozenset(absolute(name, cwd) for name in names if name)
