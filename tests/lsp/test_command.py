import subprocess
import sys

from collint.cli import main


def test_without_pygls_the_error_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert main(["server"]) == 2
    assert "`lsp` extra" in capsys.readouterr().err


def test_the_server_ends_when_its_client_goes_away():
    command = [sys.executable, "-m", "collint", "server", "--stdio"]
    done = subprocess.run(command, input=b"", capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (1, b"", b"")
