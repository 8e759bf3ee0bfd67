import pytest

from collint.verify import monitor

from .traces import Job


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    """Traces read in this process are complete, so a suspicion has nothing to wait for."""
    monkeypatch.setattr(monitor, "_SETTLE_SECONDS", 0.0)


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "verify-cache"))


@pytest.fixture
def job(tmp_path):
    """Start the synthetic traces of a job with this many ranks."""
    return lambda size=2: Job(tmp_path / "traces", size)
