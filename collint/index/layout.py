"""What a file's path says about its role in a project."""

from __future__ import annotations


def is_test_file(path: str) -> bool:
    """Test files are checked when they are reported, but supply no facts about other code."""
    *folders, name = path.split("/")
    if name == "conftest.py" or name.startswith("test_") or name.endswith("_test.py"):
        return True
    return "tests" in folders or "test" in folders


def top_folder(path: str) -> str:
    """The folder of a file's top-level package, or of the scripts that it stands among."""
    parts = path.split("/")[:-1]
    return "/".join(parts[: 2 if parts[:1] == ["src"] else 1])
