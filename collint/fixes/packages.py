"""What the folders round a file say about how it is imported."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def import_root(folder: Path) -> Path:
    """The folder on `sys.path` through which code in `folder` is most likely imported."""
    root = _project_root(folder)
    if folder.is_relative_to(root / "src") and not (root / "src/__init__.py").exists():
        return root / "src"
    inside = [each for each in (folder, *folder.parents) if each.is_relative_to(root)]
    packages = [each for each in inside if (each / "__init__.py").exists()]
    return packages[-1].parent if packages else root


def first_party_modules(file: Path) -> frozenset[str]:
    """The top-level names under which the file can import other code of its own project."""
    folder = file.absolute().parent
    root = _project_root(folder)
    places = {root, root / "src", import_root(folder)}
    if not (folder / "__init__.py").exists():
        places.add(folder)  # Scripts import their siblings.
    names: set[str] = set()
    for place in places:
        with contextlib.suppress(OSError):
            names.update(entry.stem for entry in place.iterdir() if _is_module(entry))
    return frozenset(names)


def _is_module(entry: Path) -> bool:
    """A folder of data or logs called `datasets` or `wandb` is not one."""
    if entry.suffix == ".py":
        return True
    try:
        with os.scandir(entry) as children:
            return any(child.name.endswith(".py") for child in children)
    except OSError:
        return False


def _project_root(folder: Path) -> Path:
    for each in (folder, *folder.parents):
        if any((each / name).exists() for name in (".git", "pyproject.toml", "collint.toml")):
            return each
    return Path.cwd() if folder.is_relative_to(Path.cwd()) else folder
