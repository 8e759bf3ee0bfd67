"""The fork server: one JSON request per line in, one JSON reply per line out.

It must do no tensor work itself, since threads do not survive a fork.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import sys
import time
import traceback
from pathlib import Path

import rank as rank_main
import torch.distributed as dist

PRELOAD = [
    "accelerate",
    "deepspeed",
    "deepspeed.runtime.zero.muon.muon_optimizer",
    "peft",
    "pytest",
    "torch._dynamo",
    "torch.distributed.checkpoint.state_dict",
    "torch.distributed.fsdp",
    "transformers.models.gpt2.modeling_gpt2",
    "transformers.models.llama.modeling_llama",
    "transformers.models.t5.modeling_t5",
]
LOOPBACK = "127.0.0.1"


def fork(function, *args):
    """Run `function` in a child that leads its own process group; return the child's id."""
    pid = os.fork()
    if pid:
        with contextlib.suppress(OSError):  # The child may have got there first.
            os.setpgid(pid, pid)
        return pid
    code = 1
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        code = function(*args)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def host_store(listener, lifetime):
    """Stand in for torchrun's agent. Its socket is already bound, so runs cannot race for ports."""
    port = listener.getsockname()[1]
    _store = dist.TCPStore(
        LOOPBACK, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    time.sleep(lifetime)
    return 0


def start_rank(request, rank, port):
    for descriptor, stream in (1, "out"), (2, "err"):
        log = Path(request["logs"], f"{rank}.{stream}")
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), descriptor)
    os.chdir(request["cwd"])
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        ROLE_RANK=str(rank),
        GROUP_RANK="0",
        WORLD_SIZE=str(request["nproc"]),
        LOCAL_WORLD_SIZE=str(request["nproc"]),
        MASTER_ADDR=LOOPBACK,
        MASTER_PORT=str(port),
        TORCHELASTIC_RESTART_COUNT="0",
        TORCHELASTIC_RUN_ID="none",
        TORCHELASTIC_USE_AGENT_STORE="True",
    )
    os.environ.update(request["env"])
    if request["fresh"]:
        os.environ["PYTHONHASHSEED"] = str(rank + 1)
        command = [rank_main.__file__, str(request["collective_timeout"]), *request["argv"]]
        os.execv(sys.executable, [sys.executable, "-u", *command])
    sys.path[1:1] = filter(None, request["env"].get("PYTHONPATH", "").split(os.pathsep))
    importlib.invalidate_caches()
    sys.stdout.reconfigure(line_buffering=True)
    return rank_main.run(request["collective_timeout"], request["argv"])


def has_exited(pid):
    # The child stays unreaped, so its id cannot be reused before `end` signals its group.
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def end(pid):
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def serve(request):
    children = []
    try:
        with socket.create_server((LOOPBACK, 0)) as listener:
            port = listener.getsockname()[1]
            children.append(fork(host_store, listener, request["timeout"] + 5))
        for rank in range(request["nproc"]):
            for stream in "out", "err":
                Path(request["logs"], f"{rank}.{stream}").touch()
            children.append(fork(start_rank, request, rank, port))
        deadline = time.monotonic() + request["timeout"]
        while (running := not all(map(has_exited, children[1:]))) and time.monotonic() < deadline:
            time.sleep(0.01)
    finally:
        codes = [end(pid) for pid in children]
    return {"returncodes": codes[1:], "timed_out": running}


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # Libraries print as they load, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for name in PRELOAD:
        importlib.import_module(name)
    # Otherwise DeepSpeed compiles a C++ extension when it starts.
    sys.modules["deepspeed"].ops.__compatible_ops__["deepspeed_shm_comm"] = False
    sys.stdout.flush()
    gc.freeze()  # DeepSpeed collects garbage often; spare each rank a walk over the libraries.
    for line in sys.stdin:
        print(json.dumps(serve(json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main()
