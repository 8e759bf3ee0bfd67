"""Asks git which files it tracks, without letting a repository's own settings run anything."""

from __future__ import annotations

import os

from collint.api.paths import absolute, ancestors
from collint.errors import CollintError

# Reading the index can start two kinds of command that .git/config names: a file monitor, and the
# transport with which a partial clone fetches what it lacks. Both of these outrank that file.
_NO_MONITOR = ("-c", "core.fsmonitor=")
_NO_FETCH = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


def tracked_files(cwd: str) -> frozenset[str]:
    """Every file in the index of the repository round `cwd`, and in those of its submodules."""
    import subprocess

    command = ["git", *_NO_MONITOR, "ls-files", "-z", "--recurse-submodules", "--", ":/"]
    try:
        listed = subprocess.run(
            command, cwd=cwd, env=_environment(cwd), stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise CollintError(f"cannot run git to list the tracked files: {error.strerror}") from None
    if listed.returncode:
        reason = os.fsdecode(listed.stderr).strip().partition("\n")[0]
        raise CollintError(f"cannot list the tracked files: {reason}")
    names = os.fsdecode(listed.stdout).split("\0")
    return frozenset(absolute(name, cwd) for name in names if name)


def _environment(folder: str) -> dict[str, str]:
    """Git tells a hook where its index is, which holds only for the repository that it runs in."""
    environment = os.environ | _NO_FETCH
    here = _repository(os.path.realpath(os.curdir)) if "GIT_INDEX_FILE" in environment else None
    if here is not None and here != _repository(folder):
        for name in ("GIT_INDEX_FILE", "GIT_DIR", "GIT_WORK_TREE"):
            environment.pop(name, None)
    return environment


def _repository(folder: str) -> str | None:
    marked = (each for each in ancestors(folder) if os.path.lexists(os.path.join(each, ".git")))
    return next(marked, None)


class Tracked:
    """Answers for any repository, and runs git only for one that it is asked about."""

    def __init__(self) -> None:
        self.failures: dict[str, str] = {}
        """Why git gave no answer for a repository."""
        self._repositories: dict[str, str | None] = {}
        self._held: dict[str, set[str]] = {}

    def holds(self, path: str) -> bool:
        """Whether `path` is a tracked file, or a folder with one somewhere under it."""
        folder = os.path.dirname(path)
        if folder not in self._repositories:
            self._repositories[folder] = _repository(folder)
        if (repository := self._repositories[folder]) is None:
            return False
        if repository not in self._held:
            self._held[repository] = self._list(repository)
        return path in self._held[repository]

    def _list(self, repository: str) -> set[str]:
        held: set[str] = set()
        mark = os.path.join(repository, ".git")
        if os.path.isdir(mark) and not os.path.exists(os.path.join(mark, "index")):
            return held
        try:
            files = tracked_files(repository)
        except CollintError as error:
            self.failures[repository] = str(error)
            return held
        for file in files:
            for path in ancestors(file):
                if path in held:
                    break
                held.add(path)
        return held
