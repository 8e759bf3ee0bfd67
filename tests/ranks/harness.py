"""Run a script, or the body of a test, on several real gloo ranks over loopback.

Importing torch, transformers and DeepSpeed costs far more than any test here, so each pytest
process keeps one server that imports them once and forks the ranks.
"""

import atexit
import functools
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
STUCK = re.compile(r"Timed out|by peer|EnforceNotMet|finished reduction|out of step|Broken pipe")

# The libraries read these as they are imported, so they belong to the server's environment.
SERVER_ENV = {
    "DS_ACCELERATOR": "cpu",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}


@dataclass(frozen=True)
class Result:
    """What each rank did. Lists are indexed by rank, and a code of -N means signal N."""

    returncodes: list[int]
    stdout: list[str]
    stderr: list[str]
    timed_out: bool

    @property
    def finished(self):
        return not any(self.returncodes)

    def __str__(self):
        parts = ["killed at the wall-clock limit"] if self.timed_out else []
        for rank, code in enumerate(self.returncodes):
            parts.append(f"--- rank {rank}: exit {code}\n{self.stdout[rank]}{self.stderr[rank]}")
        return "\n".join(parts)


def run_script(
    path, nproc=2, timeout=60, cwd=None, env=None, *, args=(), collective_timeout=3, fresh=False
):
    """Run the script at `path` as `__main__` on `nproc` ranks, in torchrun's environment.

    A collective that waits `collective_timeout` seconds raises, and ranks still alive after
    `timeout` seconds are killed. Raise the former for a script that should finish, so that a busy
    machine cannot fail it. `env` adds variables. Forked ranks share a hash seed; with `fresh`,
    each is a new interpreter whose PYTHONHASHSEED is its rank plus one.
    """
    cwd = Path(cwd or ".").resolve()
    script = cwd / path
    if not script.is_file():
        raise FileNotFoundError(f"no script at {script}")
    with tempfile.TemporaryDirectory(prefix="ranks-") as logs:
        reply = _ask(
            {
                "argv": [str(script), *map(str, args)],
                "nproc": nproc,
                "timeout": timeout,
                "collective_timeout": collective_timeout,
                "cwd": str(cwd),
                "env": {name: str(value) for name, value in (env or {}).items()},
                "fresh": fresh,
                "logs": logs,
            }
        )

        def read(stream):
            files = (Path(logs, f"{rank}.{stream}") for rank in range(nproc))
            return [file.read_text(errors="replace") for file in files]

        return Result(reply["returncodes"], read("out"), read("err"), reply["timed_out"])


def run_function(function, *args, nproc=2, timeout=60, collective_timeout=20, **kwargs):
    """Call a module-level function on every rank, inside an initialised gloo process group."""
    call = (function.__module__, function.__name__, args, kwargs)
    return run_script(
        HERE / "call.py",
        nproc,
        timeout,
        args=[pickle.dumps(call).hex()],
        env={"PYTHONPATH": HERE.parent},
        collective_timeout=collective_timeout,
    )


def assert_fails(function, *args, **options):
    result = run_function(function, *args, collective_timeout=2, **options)
    assert not result.finished and STUCK.search(str(result)), str(result)


def on_ranks(nproc=2):
    """Decorate a test so that its body runs on every rank, and must pass on all of them."""

    def decorate(body):
        @functools.wraps(body)
        def test(**parameters):
            result = run_function(body, nproc=nproc, **parameters)
            assert result.finished, str(result)

        return test

    return decorate


@functools.cache
def _server():
    server = subprocess.Popen(
        [sys.executable, str(HERE / "server.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | SERVER_ENV,
        text=True,
    )
    atexit.register(_stop, server)
    return server


def _stop(server):
    server.terminate()
    server.communicate()
    atexit.unregister(_stop)
    _server.cache_clear()


def _ask(request):
    server = _server()
    try:
        print(json.dumps(request), file=server.stdin, flush=True)
        reply = server.stdout.readline()
        if not reply:
            raise RuntimeError("the fork server died; its traceback is in the captured stderr")
    except BaseException:
        # A late reply would be taken for the answer to the next request.
        _stop(server)
        raise
    return json.loads(reply)
