"""What one rank does: shorten the collective timeout, then run the script as `__main__`."""

import os
import runpy
import sys
from datetime import timedelta

import numpy
import torch
from torch.distributed import distributed_c10d


def shorten_timeouts(seconds):
    """Reach every group: `new_group`, and so DeepSpeed, does not inherit WORLD's timeout."""
    create = distributed_c10d._new_process_group_helper

    def create_with_short_timeout(*args, **kwargs):
        # Connecting keeps the long timeout, as fresh ranks arrive at different times.
        group, store = create(*args, **kwargs)
        if isinstance(group, distributed_c10d.ProcessGroup):
            distributed_c10d.ProcessGroup.set_timeout(group, timedelta(seconds=seconds))
        return group, store

    distributed_c10d._new_process_group_helper = create_with_short_timeout


def run(collective_timeout, argv):
    """Return the script's exit status. An uncaught exception propagates."""
    shorten_timeouts(collective_timeout)
    # Forked ranks would otherwise share the server's random state.
    torch.seed()
    numpy.random.seed()
    sys.argv = argv
    sys.path[0] = os.path.dirname(argv[0])
    try:
        runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        raise
    return 0


if __name__ == "__main__":
    # Gloo's threads can abort an interpreter that shuts down round them. Output is unbuffered.
    os._exit(run(float(sys.argv[1]), sys.argv[2:]))
