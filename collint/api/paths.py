"""Path arithmetic on strings. Inside the API every path is absolute and free of symlinks."""

from __future__ import annotations

import os
from collections.abc import Iterator

StrPath = str | os.PathLike[str]


def resolve(path: StrPath, cwd: str) -> str:
    return os.path.realpath(os.path.join(cwd, path))


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it."""
    return path == folder or path.startswith(os.path.join(folder, ""))


def relative(path: str, folder: str) -> str:
    """`path` as seen from `folder`, with forward slashes."""
    prefix = os.path.join(folder, "")
    if path.startswith(prefix):
        return path[len(prefix) :].replace(os.sep, "/")
    try:
        return os.path.relpath(path, folder).replace(os.sep, "/")
    except ValueError:  # Another drive.
        return path.replace(os.sep, "/")


def absolute(path: str, folder: str) -> str:
    """The inverse of `relative`."""
    return os.path.normpath(os.path.join(folder, path))


def ancestors(folder: str) -> Iterator[str]:
    """`folder` itself, then each folder above it."""
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)
