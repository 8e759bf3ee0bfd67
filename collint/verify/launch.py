"""Start the ranks through torchrun, pass on their output, and make sure that they end."""

import codecs
import contextlib
import fcntl
import importlib.util
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from .errors import VerifyError
from .reader import trace_files
from .recorder_command import recorder_command

_STOP_SECONDS = 5.0
_LOG_LINES = 30


def require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise VerifyError(
            f"verify runs the script with {sys.executable}, which has no torch. Install collint "
            "in the environment that you train in, or read recorded traces with --traces"
        )


class Job:
    """A torchrun on this machine. `scratch` is an empty folder that outlives it."""

    def __init__(
        self, command: Sequence[str], *, nproc: int, traces: Path, scratch: Path, stdout: int
    ) -> None:
        self._traces = traces
        self._scratch = scratch
        self._offsets: dict[Path, int] = {}
        self._decoders: dict[Path, codecs.IncrementalDecoder] = {}
        self._seen: set[int] = set()
        self._pids: set[int] = set()
        # The ranks end themselves once this lock is free, which covers our being killed.
        self._lifeline = (scratch / "lifeline").open("wb")
        fcntl.flock(self._lifeline, fcntl.LOCK_EX)
        torchrun = [
            *(sys.executable, "-m", "torch.distributed.run"),
            *("--nnodes=1", f"--nproc-per-node={nproc}", "--max-restarts=0"),
            *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
            # The ranks' stderr goes to files, to keep it apart from torchrun's own.
            *(f"--log-dir={scratch / 'logs'}", "--redirects=2"),
            # Without "--", torchrun reads the script's options as abbreviations of its own.
            *("--no-python", "--", *recorder_command()),
            *(f"--dir={traces}", f"--lifeline={self._lifeline.name}", *command),
        ]
        with (scratch / "torchrun.log").open("wb") as log:
            self._process = subprocess.Popen(
                torchrun, stdout=stdout, stderr=log, env=_environment(), start_new_session=True
            )

    def poll(self) -> int | None:
        """torchrun's exit status, once it has one."""
        status = self._process.poll()
        self._track_ranks()
        return status

    def relay_stderr(self) -> None:
        for path in sorted(self._scratch.glob("logs/*/*/*/stderr.log")):
            with path.open("rb") as file:
                file.seek(self._offsets.get(path, 0))
                data = file.read()
                self._offsets[path] = file.tell()
            if path not in self._decoders:
                self._decoders[path] = codecs.getincrementaldecoder("utf-8")("backslashreplace")
            if text := self._decoders[path].decode(data):
                sys.stderr.write(text)
                sys.stderr.flush()

    def cause_of_death(self) -> tuple[int | None, str]:
        """The rank that torchrun blames, if it blames one, and what it says."""
        log = (self._scratch / "torchrun.log").read_text(errors="replace")
        blamed = re.search(
            r"Root Cause.*?rank\s*: (\d+).*?exitcode\s*: (-?\d+)", log, flags=re.DOTALL
        )
        if not blamed:
            return None, "\n".join(log.splitlines()[-_LOG_LINES:])
        status = int(blamed[2])
        if status >= 0:
            return int(blamed[1]), f"exited with {status}"
        return int(blamed[1]), f"was killed by signal {-status} ({signal.strsignal(-status)})"

    def stop(self) -> None:
        """End torchrun, the ranks and their children. A rank in a collective ignores SIGTERM."""
        deadline = time.monotonic() + _STOP_SECONDS
        self._kill_ranks()
        self._process.terminate()  # It passes this on to ranks that have no trace yet.
        while self._process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
            self._kill_ranks()
        self._process.kill()
        self._process.wait()
        self._kill_ranks()
        self._lifeline.close()

    def _kill_ranks(self) -> None:
        self._track_ranks()
        for pid in self._pids:
            _signal_group(pid, signal.SIGKILL)

    def _track_ranks(self) -> None:
        """Keep the ids of the ranks' process groups, dropping each before it can be reused."""
        with contextlib.suppress(VerifyError):
            for rank, path in trace_files(self._traces).items():
                if rank not in self._seen and (pid := _recorded_pid(path)):
                    self._seen.add(rank)
                    self._pids.add(pid)
        self._pids = {pid for pid in self._pids if _signal_group(pid, 0)}


def _recorded_pid(path: Path) -> int | None:
    try:
        with path.open("rb") as file:
            return int(json.loads(file.readline())["pid"])
    except (OSError, ValueError, LookupError):
        return None


def _signal_group(pid: int, number: int) -> bool:
    try:
        os.killpg(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _environment() -> dict[str, str]:
    environment = dict(os.environ)
    for _, interface in socket.if_nameindex():
        if interface in ("lo", "lo0"):
            environment.setdefault("GLOO_SOCKET_IFNAME", interface)
            environment.setdefault("NCCL_SOCKET_IFNAME", interface)
    return environment
