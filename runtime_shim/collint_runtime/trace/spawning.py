"""Refuse a script that starts ranks of its own, since nothing would record them."""

from multiprocessing.process import BaseProcess

import torch.distributed as dist

_REFUSAL = (
    "collint cannot record ranks that the script starts itself. Where RANK is set, call the "
    "worker function directly, with the rank and world size from RANK and WORLD_SIZE"
)


def refuse_spawned_ranks() -> None:
    start = BaseProcess.start

    def checked_start(process: BaseProcess) -> None:
        if not dist.is_initialized() and _is_rank(getattr(process, "_target", None)):
            raise SystemExit(_REFUSAL)
        start(process)

    BaseProcess.start = checked_start  # type: ignore[method-assign, assignment]


def _is_rank(target: object) -> bool:
    """Loader workers and pools are welcome."""
    names = getattr(getattr(target, "__code__", None), "co_names", ())
    spawned = getattr(target, "__module__", None) == "torch.multiprocessing.spawn"
    return spawned or "init_process_group" in names
