"""What a file's path says about its role in a project."""

from __future__ import annotations

_LAUNCH_SUFFIXES = (".json", ".yaml", ".yml")
_REQUIREMENTS = ("pyproject.toml", "setup.cfg", "setup.py", "environment.yml")
MAX_LAUNCH_FILE_BYTES = 64_000


def is_test_file(path: str) -> bool:
    """Test files are checked when they are reported, but supply no facts about other code."""
    *folders, name = path.split("/")
    if name == "conftest.py" or name.startswith("test_") or name.endswith("_test.py"):
        return True
    return "tests" in folders or "test" in folders


def is_requirements_file(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in _REQUIREMENTS or (name.startswith("requirements") and name.endswith(".txt"))


def is_launch_file(path: str) -> bool:
    """Whether the analysis wants this file's text, given that it is small enough."""
    return not is_test_file(path) and (
        path.endswith(_LAUNCH_SUFFIXES) or is_requirements_file(path)
    )
