"""Watch the main thread while the rank issues nothing, to tell waiting from working.

An asynchronous collective says nothing about when its rank starts to wait for it, and DDP waits
in C++. Looking from a second thread costs the collectives themselves nothing.
"""

import dis
import functools
import sys
import threading
import time
from types import CodeType, FrameType

from .recorder import Recorder
from .sites import Site

_TICK = 0.25
_TICKS_TO_WAIT = 3
_TICKS_BETWEEN_RECORDS = 4
_IDLE_SHARE = 0.05
# An idle process whose innermost frame is in one of these is held up by a peer.
_WAITING_MODULES = (
    "torch.autograd.",
    "torch.distributed.",
    "torch.futures",
    "torch.nn.parallel.",
    "torch._ops",
)


def start_sampler(recorder: Recorder) -> None:
    threading.Thread(target=_sample, args=(recorder,), name="collint-trace", daemon=True).start()


def _sample(recorder: Recorder) -> None:
    while recorder.active:
        _watch_pause(recorder, recorder.issued)


def _watch_pause(recorder: Recorder, issued: int) -> None:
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
        site, at_wait = _look(recorder)
        still = still + 1 if idle and at_wait and site == last_site else 0
        last_site = site
        ticks += 1
        waiting = still >= _TICKS_TO_WAIT
        if waiting != reported[1] or (site != reported[0] and ticks % _TICKS_BETWEEN_RECORDS == 0):
            reported = site, waiting
            recorder.pause(issued, site, waiting)


def _look(recorder: Recorder) -> tuple[Site, bool]:
    # The frame must not outlive this call: it would keep the script's tensors alive.
    frame = recorder.main_frame()
    return recorder.sites.of(frame), frame is not None and _at_wait(frame)


def _at_wait(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module.startswith(_WAITING_MODULES) or frame.f_lasti in _wait_offsets(frame.f_code)


@functools.lru_cache(maxsize=64)
def _wait_offsets(code: CodeType) -> frozenset[int]:
    """The instructions that call a method named `wait`.

    While one is the innermost frame the method is a native one, as on torch's work handles and
    futures. Those of `threading` and `subprocess` have Python frames of their own.
    """
    offsets = set()
    loaded = set()  # A call starts at the same place in the source as the method that it calls.
    for instruction in dis.get_instructions(code):
        start = instruction.positions and instruction.positions[::2]
        if instruction.argval == "wait" and _loads_method(instruction):
            loaded.add(start)
        elif start in loaded and instruction.opname in ("PRECALL", "CALL", "CALL_KW"):
            offsets.add(instruction.offset)
            if instruction.opname != "PRECALL":
                loaded.remove(start)
    return frozenset(offsets)


def _loads_method(instruction: dis.Instruction) -> bool:
    if sys.version_info >= (3, 12):
        return instruction.opname == "LOAD_ATTR" and bool((instruction.arg or 0) & 1)
    return instruction.opname == "LOAD_METHOD"
