"""Run `SCRIPT ARGS` until no rank moves, then leave each rank's dump and stack in `OUT`."""

import contextlib
import faulthandler
import os
import runpy
import sys
import threading
import time
from pathlib import Path

import psutil
import torch
import torch.distributed as dist

OUT = Path(sys.argv.pop(1))
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
TICK = 0.1
QUIET_TICKS = 6


def is_dead(rank):
    with contextlib.suppress(FileNotFoundError, ValueError):
        pid = int((OUT / f"pid-{rank}").read_text())
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return False


def all_have(mark):
    return all((OUT / f"{mark}-{rank}").exists() or is_dead(rank) for rank in range(SIZE))


def watch(main):
    last, quiet = None, 0
    while quiet < QUIET_TICKS and not (OUT / "hung").exists():
        time.sleep(TICK)
        frame = sys._current_frames()[main]
        now = frame.f_code, frame.f_lasti, len(dump())
        running = psutil.Process().status() == psutil.STATUS_RUNNING
        mark = OUT / f"still-{RANK}"
        mark.touch() if now == last and dist.is_initialized() and not running else mark.unlink(True)
        last, quiet = now, quiet + 1 if all_have("still") else 0
    (OUT / "hung").touch()
    (OUT / f"flight/comm_lib_trace_rank_{RANK}").write_bytes(dump())
    with (OUT / f"stacks/rank{RANK}.txt").open("w") as file:
        faulthandler.dump_traceback(file)
    (OUT / f"dumped-{RANK}").touch()
    while not all_have("dumped"):
        time.sleep(TICK)
    os._exit(0)


def dump():
    return torch._C._distributed_c10d._dump_fr_trace()


for folder in "flight", "stacks":
    (OUT / folder).mkdir(parents=True, exist_ok=True)
(OUT / f"pid-{RANK}").write_text(str(os.getpid()))
threading.Thread(target=watch, args=(threading.get_ident(),), daemon=True).start()
del sys.argv[0]
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
except RuntimeError:  # A peer hung up. Stay, as a rank does under NCCL, to be dumped.
    sys.excepthook(*sys.exc_info())
    sys.stderr.flush()
    threading.Event().wait()
os._exit(0)
