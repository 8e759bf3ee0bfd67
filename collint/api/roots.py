"""Decides which project a path belongs to."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from collint.api.config import OWN_FILE, PYPROJECT, config_files
from collint.api.paths import ancestors, within

_INSTALLED = ("site-packages", "dist-packages")
_STANDARD = re.compile(r"Lib|(python|pypy)[\d.]+t?")


class Root(NamedTuple):
    """The folder that a project's paths and imports start from."""

    folder: str
    entries: frozenset[str] | None = None
    """The names in the folder that belong to the project; None for all of them."""
    marked: bool = True
    """False if nothing on disk says that this is a project."""


def starts_project(folder: str) -> bool:
    """Whether `folder` is a project even if it lies inside another one.

    A pyproject.toml without [tool.collint] is not enough: the packages of one repository call
    each other, and a file must get the same findings from wherever it is checked.
    """
    return os.path.lexists(os.path.join(folder, ".git")) or bool(config_files(folder))


def is_installed(path: str) -> bool:
    """Whether `path` belongs to an installed library, or to the standard library."""
    for folder in ancestors(os.path.dirname(path)):
        name = os.path.basename(folder)
        if name in _INSTALLED:
            return True
        if _STANDARD.fullmatch(name) and os.path.isfile(os.path.join(folder, "os.py")):
            return True
    return False


def group_by_root(targets: Iterable[str]) -> dict[Root, list[str]]:
    """Sort files and folders into projects. Unmarked ones join a neighbour that holds them."""
    roots = {target: _find_root(target) for target in targets}
    whole = sorted(root for root in set(roots.values()) if not root.marked and not root.entries)
    groups: dict[Root, list[str]] = {}
    for target, root in roots.items():
        if not root.marked:
            root = next((outer for outer in whole if within(root.folder, outer.folder)), root)
        groups.setdefault(root, []).append(target)
    return groups


def _find_root(target: str) -> Root:
    is_folder = os.path.isdir(target)
    start = target if is_folder else os.path.dirname(target)
    outermost = None
    for folder in ancestors(start):
        if os.path.basename(folder) in _INSTALLED:
            break
        is_python = any(os.path.isfile(os.path.join(folder, n)) for n in (PYPROJECT, OWN_FILE))
        # A repository of dotfiles does not make everything in the home folder one project.
        if folder != target and _is_common_ground(folder) and (outermost or not is_python):
            break
        if starts_project(folder):
            return Root(folder)
        if is_python:
            outermost = folder
    if outermost:
        return Root(outermost)

    package = None
    for folder in ancestors(start):
        if not _is_package(folder):
            break
        package = folder
    if package:
        parent, name = os.path.split(package)
        return Root(parent, frozenset([name]), marked=False)
    if not is_folder and (_is_common_ground(start) or os.path.basename(start) in _INSTALLED):
        return Root(start, _importable(start) | {os.path.basename(target)}, marked=False)
    return Root(start, marked=False)


def _is_package(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))


def _is_common_ground(folder: str) -> bool:
    """Whether `folder` holds unrelated things, so that walking all of it would take long."""
    common = ("~", os.environ.get("TMPDIR", "/tmp"), "/tmp")
    return folder == os.path.dirname(folder) or any(
        folder == os.path.realpath(os.path.expanduser(each)) for each in common
    )


def _importable(folder: str) -> frozenset[str]:
    """The modules that lie directly in `folder`, and its packages unless they were installed."""
    try:
        names = os.listdir(folder)
    except OSError:
        return frozenset()
    own = os.path.basename(folder) not in _INSTALLED
    return frozenset(
        name
        for name in names
        if name.endswith(".py") or (own and _is_package(os.path.join(folder, name)))
    )
