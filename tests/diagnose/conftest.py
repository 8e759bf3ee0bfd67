import pytest

from .support import SOURCE


@pytest.fixture(autouse=True)
def _own_surroundings(monkeypatch, tmp_path, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "diagnose-cache"))
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").touch()


@pytest.fixture
def source(tmp_path):
    (tmp_path / "train.py").write_text(SOURCE)
    return tmp_path / "train.py"
