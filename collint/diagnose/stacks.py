"""Read the stacks that py-spy, faulthandler, pystack and Python's own tracebacks print."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from ..verify.records import Frame
from .evidence import Snapshot
from .sources import Sources

_PROCESS = re.compile(r"Process (\d+): ")
_THREAD = re.compile(
    r"(?P<spy>Thread \S+ \((?:idle|active)[^)]*\))"
    r"|(?:(?:Current thread|Thread) (?P<id>0x\w+)(?: \[.*\])?|Stack) \(most recent call first\)"
    r"|Traceback for thread (?P<pid>\d+) .*\(most recent call last\)"
    r"|(?P<traceback>Traceback \(most recent call last\):)"
)
_FILE_FRAME = re.compile(r'\s*(?:\(Python\) )?File "(.+)", line (\d{1,9}),? in (\S+)')
_SPY_FRAME = re.compile(r"\s*(\S+) \((.+):(\d{1,9})\)$")
_NATIVE = re.compile(r"\.(?:c|cc|cpp|cu|h|hpp)$")
_LOCAL_RANK = re.compile(r"\s+(?:global_)?rank: \"?(\d{1,6})\"?$")
_EXCEPTION = re.compile(r"(?:[a-z_]\w*\.)*[A-Z]\w*(?:: .*|:)?$")
_MAX_DEPTH = 2000
_MAX_THREADS = 2000

_COMMUNICATES = re.compile(
    r"torch/(?:distributed/(?!checkpoint|elastic)|autograd/|nn/parallel/|_ops\.py)"
    r"|deepspeed/(?:comm/|runtime/zero/|utils/nvtx)"
)
_HOST_SIDE = re.compile(r"torch/(?:utils/data/|serialization|distributed/checkpoint)")
_USES_DEVICE = re.compile(r"(?:torch\w*|accelerate|deepspeed|lightning|transformers|triton)/")
_DEVICE_SYNC = re.compile(
    r"\.(?:item|cpu|tolist|numpy|to|cuda|any|all|nonzero|synchronize)\(|torch\."
    r"|\b(?:int|float|bool|print)\(|^(?:if|elif|while|assert)\b"
)
_NOT_A_RANK = re.compile(
    r"torch/distributed/(?:run|launch)\.py|deepspeed/launcher/|accelerate/commands/"
    r"|torch/utils/data/_utils/worker\.py|torch/_inductor/compile_worker/(?:__main__|subproc_pool)"
)
_PEER_ERROR = re.compile(r"gloo|NCCL|DistBackendError|DistNetworkError|DistStoreError")


@dataclass
class Thread:
    frames: list[Frame] = field(default_factory=list)
    innermost_first: bool = True
    process: str = ""
    """Whatever tells it from the main threads of other processes in the same output."""
    pid: int | None = None
    rank: int | None = None
    error: str = ""

    @property
    def stack(self) -> tuple[Frame, ...]:
        return tuple(self.frames if self.innermost_first else self.frames[::-1])

    @property
    def is_main_of_a_rank(self) -> bool:
        stack = self.stack
        return (
            bool(stack)
            and not stack[-1].path.endswith("threading.py")
            and not any(_NOT_A_RANK.search(frame.path) for frame in stack)
            and not any(f.function == "join" and f.path.endswith("spawn.py") for f in stack)
        ) or (bool(stack) and stack[-1].function == "_shutdown")


class StackParser:
    """Takes the lines of one speaker, without their prefixes."""

    def __init__(self) -> None:
        self._threads: dict[str, Thread] = {}
        self._open: Thread | None = None
        self._style = ""
        self._pid: int | None = None
        self._fatal = ""

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def feed(self, line: str) -> None:
        if process := _PROCESS.match(line):
            self.close()
            self._pid = int(process[1][:18])
        elif header := _THREAD.search(line):
            self._start(header)
        elif line.startswith("Fatal Python error: ") and not line.endswith("Aborted"):
            self._fatal = line
        elif self._open:
            self._continue(self._open, line)

    def finish(self) -> list[Thread]:
        """The latest stack of each process."""
        self.close()
        return list(self._threads.values())

    def close(self) -> None:
        thread, self._open = self._open, None
        if thread and thread.is_main_of_a_rank and len(self._threads) < _MAX_THREADS:
            self._threads.pop(thread.process, None)
            self._threads[thread.process] = thread

    def _start(self, header: re.Match[str]) -> None:
        self.close()
        self._style = header.lastgroup or "id"
        pid = int(header["pid"][:18]) if header["pid"] else self._pid if header["spy"] else None
        self._open = Thread(
            innermost_first=self._style in ("spy", "id"),
            process=header["id"] or str(pid or ""),
            pid=pid,
            error=self._fatal if self._style == "id" else "",
        )

    def _continue(self, thread: Thread, line: str) -> None:
        frames = thread.frames
        if len(frames) > _MAX_DEPTH:
            self.close()
        elif found := _FILE_FRAME.match(line):
            frames.append(Frame(found[1], int(found[2]), found[3], ""))
        elif self._style == "spy":
            if (found := _SPY_FRAME.match(line)) and not _NATIVE.search(found[2]):
                frames.append(Frame(found[2], int(found[3]), found[1], ""))
            elif rank := _LOCAL_RANK.match(line):
                thread.rank = int(rank[1])  # The outermost one is the job's, and not a group's.
            elif not line.startswith(" "):
                self.close()
        elif line.startswith(" "):
            if frames and not frames[-1].source and not line.lstrip().startswith(("(C)", "[", ".")):
                frames[-1] = frames[-1]._replace(source=line.strip())
        elif self._style != "traceback":
            self.close()
        elif _EXCEPTION.match(line):
            thread.error = line
            self.close()


def py_spy_threads(data: Any) -> Iterator[Thread]:
    """The main threads in the output of `py-spy dump --json`."""
    for each in data:
        frames = [
            Frame(str(f["filename"]), int(f["line"]), str(f["name"]), "")
            for f in each["frames"]
            if f["line"] and not _NATIVE.search(f["filename"])
        ]
        thread = Thread(frames, process=str(each["pid"]), pid=int(each["pid"]))
        if thread.is_main_of_a_rank:
            yield thread


def snapshot(thread: Thread, sources: Sources) -> Snapshot:
    stack = thread.stack
    site = sources.site(stack)
    if _PEER_ERROR.search(thread.error):
        return Snapshot(site, "waiting", thread.error)
    if thread.error and not thread.error.startswith(("KeyboardInterrupt", "SystemExit")):
        return Snapshot(site, "failed", thread.error)
    if stack[-1].function == "_shutdown":
        return Snapshot(site, "exited")
    outside = takewhile(lambda frame: sources.own(frame) not in site.stack, stack)
    inner = [frame.path.replace("\\", "/") for frame in outside]
    line = site.stack[0].source if site.stack else ""
    if any(map(_HOST_SIDE.search, inner)) and not _COMMUNICATES.search(inner[0]):
        return Snapshot(site, "busy")
    if _COMMUNICATES.search(inner[0]) if inner else ".wait(" in line:
        return Snapshot(site, "waiting")
    if any(map(_USES_DEVICE.search, inner)) if inner else not line or _DEVICE_SYNC.search(line):
        return Snapshot(site, "unclear")
    return Snapshot(site, "busy")
