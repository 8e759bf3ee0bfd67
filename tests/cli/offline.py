"""Lets pip install collint, with its real dependencies, from this machine alone."""

from __future__ import annotations

import os
import shutil
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from .support import REPOSITORY, git

# Whatever else collint came to need, torch included, would fail to install.
_AVAILABLE = ("hjson", "libcst", "networkx", "packaging", "pathspec", "pyyaml", "setuptools")
_SOURCES = ("collint", "rules", "runtime_shim")
_TOP_FILES = ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml", ".gitignore")


def source_repository(folder: Path) -> Path:
    """A git repository with the working tree's code as its one commit."""
    litter = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in _SOURCES:
        shutil.copytree(REPOSITORY / name, folder / name, ignore=litter)
    for name in _TOP_FILES:
        shutil.copy(REPOSITORY / name, folder)
    for command in (["init"], ["add", "."], ["commit", "-m", "Release"]):
        git(*command, cwd=folder)
    return folder


def offline_environment(folder: Path) -> dict[str, str]:
    """Variables under which pip sees only wheels made from what is installed here."""
    wheels = folder / "wheels"
    wheels.mkdir(parents=True)
    pending, done = list(_AVAILABLE), set()
    while pending:
        distribution = metadata.distribution(pending.pop())
        if distribution.name not in done:
            done.add(distribution.name)
            _repack(distribution, wheels)
            needs = map(Requirement, distribution.requires or ())
            pending += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    foreign = ("PIP_", "GIT_", "PYTHON", "PRE_COMMIT", "VIRTUAL_ENV")
    return {key: value for key, value in os.environ.items() if not key.startswith(foreign)} | {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheels),
        "PIP_COMPILE": "0",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PRE_COMMIT_HOME": str(folder / "pre-commit"),
        "VIRTUALENV_OVERRIDE_APP_DATA": str(folder / "virtualenv"),
        "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
    }


def _repack(distribution: metadata.Distribution, wheels: Path) -> None:
    lines = distribution.read_text("WHEEL").splitlines()
    tag = next(line.removeprefix("Tag: ") for line in lines if line.startswith("Tag: "))
    name = f"{distribution.name.replace('-', '_')}-{distribution.version}-{tag}.whl"
    with zipfile.ZipFile(wheels / name, "w", strict_timestamps=False) as wheel:
        for file in distribution.files:
            if not {"..", "__pycache__", "tests"} & set(file.parts):
                wheel.write(file.locate(), file.as_posix())
