"""Lists the files of one project."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

from collint.api.config import OWN_FILE, PYPROJECT
from collint.api.git import Tracked
from collint.api.paths import ancestors, relative, within
from collint.api.patterns import Patterns, ignore_file
from collint.api.roots import Root, starts_project
from collint.index.launch import is_launch_file

_NEVER_SOURCE = frozenset({"__pycache__", "node_modules", "site-packages", "dist-packages"})
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
_PROJECT_MARKS = frozenset({".git", OWN_FILE, PYPROJECT})


class Listing:
    """What a walk of the project found. It follows no symlink to a folder, so it always ends."""

    def __init__(
        self, root: Root, excludes: Sequence[Patterns], only: frozenset[str] | None
    ) -> None:
        self.python: set[str] = set()
        self.aliases: set[str] = set()
        """Python files that are symlinks to another file of the project."""
        self.launch: set[str] = set()
        self.notebooks: set[str] = set()
        self.nested: list[str] = []
        """Folders that are projects of their own."""
        self.unlisted: dict[str, str] = {}
        """Why each folder that could not be opened could not."""
        self.tracked = Tracked()
        self._root = root
        self._excludes = excludes
        self._only = only
        self._ignores: dict[str, list[Patterns]] = {}
        self._ignored: set[str] = set()
        """The ignored folders that are walked for the sake of the tracked files in them."""
        self.include(root.folder)

    def include(self, folder: str) -> None:
        """Walk `folder`, even if it is ignored or excluded, unless that has been done."""
        if folder in self._ignores and folder not in self._ignored:
            return
        self._ignored = {each for each in self._ignored if not within(each, folder)}
        excludes = [each for each in self._excludes if not each.verdict(folder, is_folder=True)]
        pending = [(folder, _inherited_ignores(folder))]
        while pending:
            current, ignores = pending.pop()
            try:
                with os.scandir(current) as found:
                    entries = {entry.name: entry for entry in found}
            except OSError as error:
                self.unlisted[current] = error.strerror or str(error)
                continue
            if current != folder and _is_generated(current, entries.keys()):
                continue
            if current == self._root.folder and self._root.entries is not None:
                entries = {name: entries[name] for name in entries.keys() & self._root.entries}
            elif current != folder and _PROJECT_MARKS & entries.keys() and starts_project(current):
                self.nested.append(current)
            self._ignores[current] = ignores = _with_own_ignores(current, entries.keys(), ignores)
            for entry in entries.values():
                if not entry.is_dir(follow_symlinks=False):
                    self._add_file(entry, ignores, excludes)
                elif not (
                    entry.name.startswith(".")
                    or entry.name in _NEVER_SOURCE
                    or self._skips(entry.path, ignores, excludes, is_folder=True)
                ):
                    pending.append((entry.path, ignores))

    def admits(self, path: str) -> bool:
        """Whether the walk would have taken this file, had it been on disk."""
        folder = os.path.dirname(path)
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        ignores = self._ignores.get(folder)
        return ignores is not None and not self._skips(path, ignores, self._excludes)

    def is_excluded(self, path: str) -> bool:
        return self._skips(path, (), self._excludes, is_folder=os.path.isdir(path))

    def _skips(
        self,
        path: str,
        ignores: Sequence[Patterns],
        excludes: Sequence[Patterns],
        *,
        is_folder: bool = False,
    ) -> bool:
        """As in git, an ignore file has no say about what is tracked."""
        if any(patterns.verdict(path, is_folder=is_folder) for patterns in excludes):
            return True
        if not ignores:
            return False
        if os.path.dirname(path) not in self._ignored and not _is_ignored(path, ignores, is_folder):
            return False
        if is_folder:
            self._ignored.add(path)
        return not self.tracked.holds(path)

    def _add_file(
        self, entry: os.DirEntry[str], ignores: Sequence[Patterns], excludes: Sequence[Patterns]
    ) -> None:
        is_python = entry.name.endswith(".py")
        is_notebook = entry.name.endswith(".ipynb")
        is_launch = is_launch_file(relative(entry.path, self._root.folder))
        if not (is_python or is_launch or is_notebook) or entry.name.startswith("."):
            return
        if self._only is not None and entry.path not in self._only:
            return
        if not os.path.isfile(entry) or self._skips(entry.path, ignores, excludes):
            return
        if is_launch:
            self.launch.add(entry.path)
        if is_notebook:
            self.notebooks.add(entry.path)
        if is_python:
            self.python.add(entry.path)
            if entry.is_symlink() and within(os.path.realpath(entry), self._root.folder):
                self.aliases.add(entry.path)


def _is_generated(folder: str, names: Collection[str]) -> bool:
    """A virtual environment, or the copy of the sources that setuptools leaves behind."""
    if not _ENVIRONMENT_MARKS.isdisjoint(names):
        return True
    return os.path.basename(folder) == "build" and "lib" in names and "__init__.py" not in names


def _is_ignored(path: str, ignores: Sequence[Patterns], is_folder: bool) -> bool:
    for patterns in reversed(ignores):
        if (verdict := patterns.verdict(path, is_folder=is_folder)) is not None:
            return verdict
    return False


def _with_own_ignores(folder: str, names: Collection[str], outer: list[Patterns]) -> list[Patterns]:
    """The ignore files that apply inside `folder`, outermost first."""
    if ".git" in names:
        private = ignore_file(folder, os.path.join(folder, ".git", "info", "exclude"))
        outer = [private] if private else []
    if ".gitignore" in names and (own := ignore_file(folder, os.path.join(folder, ".gitignore"))):
        return [*outer, own]
    return outer


def _inherited_ignores(folder: str) -> list[Patterns]:
    """The ignore files above `folder` in its repository, less those that would hide all of it."""
    chain = []
    for above in ancestors(folder):
        chain.append(above)
        if os.path.lexists(os.path.join(above, ".git")):
            break
    else:
        return []
    ignores: list[Patterns] = []
    for above in reversed(chain[1:]):
        names = (".git", ".gitignore") if above == chain[-1] else (".gitignore",)
        ignores = _with_own_ignores(above, names, ignores)
    return [patterns for patterns in ignores if not patterns.verdict(folder, is_folder=True)]
