import pytest

from .support import HANGING, Workspace


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """The folder of a cache that belongs to this test alone."""
    for name in ("NO_COLOR", "FORCE_COLOR", "COLLINT_TRACEBACK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "collint"


@pytest.fixture
def folder(tmp_path, monkeypatch, capsys):
    """An empty working directory that is no project."""
    root = tmp_path.resolve() / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Workspace(root, capsys)


@pytest.fixture
def empty(folder):
    """A project without files."""
    (folder.root / ".git").mkdir()
    return folder


@pytest.fixture
def project(empty):
    """A project whose loop in train.py hangs because of the dataset in data.py."""
    empty.write(HANGING)
    return empty
