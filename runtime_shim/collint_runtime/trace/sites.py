"""Reduce a Python stack to the user's own frames."""

import linecache
import os
import sysconfig
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

import torch

Frames = tuple[tuple[str, int, str], ...]
"""The path, line and function of each, innermost first."""


class Site(NamedTuple):
    via: str | None
    """The library function that communicates."""
    stack: Frames
    framework: Frames
    """The frames of libraries other than torch."""
    stand_in: bool
    """The shim issues it in order to pair with whatever line a peer is at."""


_USER, _FRAMEWORK, _LIBRARY, _STAND_IN, _PLUMBING, _LAUNCHER = range(6)
_STAND_INS = tuple(
    os.path.join("collint_runtime", name) for name in ("_lockstep.py", "_fillers.py")
)
_HERE = os.path.dirname(os.path.abspath(__file__))
_TORCH = os.path.dirname(os.path.abspath(torch.__file__))
_STANDARD = sysconfig.get_path("stdlib")
# Frames that every collective passes through say nothing about who issued it.
_TORCH_PLUMBING = frozenset(
    os.path.join(_TORCH, *name.split("/"))
    for name in ("_ops.py", "distributed/c10d_logger.py", "distributed/distributed_c10d.py")
)


class Sites:
    """Tells the user's code from libraries. `own` paths count as the user's wherever they lie."""

    def __init__(self, own: Iterable[str]) -> None:
        self._own = tuple(os.path.abspath(path) for path in own)
        self._kinds: dict[str, int] = {}
        self._paths: dict[str, str] = {}

    def of(self, frame: FrameType | None) -> Site:
        # This runs for every collective, over stacks that are dozens of frames deep.
        kinds = self._kinds
        via = None
        frames = []
        framework = []
        stand_in = False
        while frame is not None:
            code = frame.f_code
            kind = kinds.get(code.co_filename)
            if kind is None:
                kind = self._classify(code.co_filename)
            if kind == _USER:
                frames.append((code.co_filename, frame.f_lineno or 0, code.co_name))
            elif kind in (_FRAMEWORK, _LIBRARY):
                if via is None and not frames:
                    via = f"{frame.f_globals.get('__name__')}.{code.co_name}"
                if kind == _FRAMEWORK:
                    framework.append((code.co_filename, frame.f_lineno or 0, code.co_name))
            elif kind == _STAND_IN:
                stand_in = True
            elif kind == _LAUNCHER:
                break  # Whatever started the recorder is no part of the script.
            frame = frame.f_back
        return Site(via, tuple(frames), tuple(framework), stand_in)

    def fields(self, site: Site) -> dict[str, object]:
        """The record of a site. It holds the source, since the reader may be on another machine."""
        stack, framework = self._describe(site.stack), self._describe(site.framework)
        return {"via": site.via, "stack": stack, "framework": framework, "stand_in": site.stand_in}

    def _describe(self, frames: Frames) -> list[dict[str, object]]:
        return [
            {
                "path": self._paths[name],
                "line": line,
                "function": function,
                "source": linecache.getline(self._paths[name], line).strip()[:200],
            }
            for name, line, function in frames
        ]

    def _classify(self, name: str) -> int:
        path = self._paths[name] = os.path.abspath(name)
        if path == os.path.join(_HERE, "__main__.py"):
            kind = _LAUNCHER
        elif name.startswith("<") or _within(path, _HERE) or _is_plumbing(path):
            kind = _PLUMBING
        elif path.endswith(_STAND_INS):
            kind = _STAND_IN
        elif any(_within(path, own) for own in self._own):
            kind = _USER
        elif (
            _within(path, _TORCH)
            or _within(path, os.path.dirname(_HERE))
            or f"{os.sep}torchinductor_" in path
        ):
            kind = _LIBRARY
        elif not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep)):
            kind = _FRAMEWORK
        else:
            kind = _PLUMBING if _within(path, _STANDARD) else _USER
        self._kinds[name] = kind
        return kind


def _is_plumbing(path: str) -> bool:
    # torch marks its deprecated collectives with a decorator from typing_extensions.
    return path in _TORCH_PLUMBING or os.path.basename(path) == "typing_extensions.py"


def _within(path: str, root: str) -> bool:
    return path == root or path.startswith(root + os.sep)
