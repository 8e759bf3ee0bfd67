"""Watch the main thread while the rank issues nothing, to tell waiting from working.

An asynchronous collective says nothing about when its rank starts to wait for it, and DDP waits
in C++. Looking from a second thread costs the collectives themselves nothing.
"""

import threading
import time
from types import CodeType

from .private_torch import reveal_waits
from .recorder import Recorder
from .sites import Site

_TICK = 0.25
_TICKS_TO_WAIT = 3
_TICKS_BETWEEN_RECORDS = 4
_IDLE_SHARE = 0.05
# An idle process whose innermost frame is in one of these is held up by a peer.
_WAITING_MODULES = (
    "torch.autograd.",
    "torch.distributed._functional_collectives",
    "torch.distributed.distributed_c10d",
    "torch.distributed.fsdp.",
    "torch.nn.parallel.",
    "torch._ops",
)


def start_sampler(recorder: Recorder) -> None:
    arguments = recorder, reveal_waits()
    threading.Thread(target=_sample, args=arguments, name="collint-trace", daemon=True).start()


def _sample(recorder: Recorder, wait: CodeType) -> None:
    while recorder.active:
        _watch_pause(recorder, recorder.issued, wait)


def _watch_pause(recorder: Recorder, issued: int, wait: CodeType) -> None:
    """Report on the main thread until the rank issues its next operation."""
    reported: tuple[Site | None, bool] = (None, False)
    last_site = None
    still = ticks = 0
    while True:
        cpu = time.process_time()
        time.sleep(_TICK)
        idle = time.process_time() - cpu < _IDLE_SHARE * _TICK
        if recorder.issued != issued or not recorder.active:
            return
        site, on_handle, in_torch = _look(recorder, wait)
        still = still + 1 if idle and (on_handle or in_torch) and site == last_site else 0
        last_site = site
        ticks += 1
        waiting = still >= _TICKS_TO_WAIT
        if waiting != reported[1] or (site != reported[0] and ticks % _TICKS_BETWEEN_RECORDS == 0):
            reported = site, waiting
            recorder.pause(issued, site, waiting, on_handle)


def _look(recorder: Recorder, wait: CodeType) -> tuple[Site, bool, bool]:
    """The main thread's site, and whether it is in a handle's `wait` or in a waiting module."""
    # The frame must not outlive this call: it would keep the script's tensors alive.
    frame = recorder.main_frame()
    site = recorder.sites.of(frame)
    if frame is None:
        return site, False, False
    module = str(frame.f_globals.get("__name__"))
    return site, frame.f_code is wait, module.startswith(_WAITING_MODULES)
