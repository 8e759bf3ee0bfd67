"""End this rank when the `collint verify` that started it is gone, even if it was killed."""

import contextlib
import os
import signal
import threading


def hold_lifeline(path: str) -> None:
    """`path` stays locked for as long as the supervisor lives."""
    threading.Thread(target=_hold, args=(path,), name="collint-lifeline", daemon=True).start()


def _hold(path: str) -> None:
    import fcntl  # POSIX only, and recording alone does not need it.

    with contextlib.suppress(FileNotFoundError), open(path, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
    # torchrun makes each rank the leader of a process group, which holds its loader workers too.
    if os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)
    os.kill(os.getpid(), signal.SIGKILL)
