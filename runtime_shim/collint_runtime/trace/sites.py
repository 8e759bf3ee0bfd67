"""Reduce a Python stack to the user's own frames."""

import linecache
import os
import sysconfig
from collections.abc import Iterable
from types import FrameType

import torch

Site = tuple[str | None, tuple[tuple[str, int, str], ...]]
"""The library function that communicates, and (path, line, function) frames, innermost first."""

_USER, _LIBRARY, _PLUMBING, _LAUNCHER = range(4)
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
        while frame is not None:
            code = frame.f_code
            kind = kinds.get(code.co_filename)
            if kind is None:
                kind = self._classify(code.co_filename)
            if kind == _USER:
                frames.append((code.co_filename, frame.f_lineno or 0, code.co_name))
            elif via is None and kind == _LIBRARY and not frames:
                via = f"{frame.f_globals.get('__name__')}.{code.co_name}"
            elif kind == _LAUNCHER:
                break  # Whatever started the recorder is no part of the script.
            frame = frame.f_back
        return via, tuple(frames)

    def fields(self, site: Site) -> dict[str, object]:
        """The record of a site. It holds the source, since the reader may be on another machine."""
        via, frames = site
        stack = [
            {
                "path": self._paths[name],
                "line": line,
                "function": function,
                "source": linecache.getline(self._paths[name], line).strip()[:200],
            }
            for name, line, function in frames
        ]
        return {"via": via, "stack": stack}

    def _classify(self, name: str) -> int:
        path = self._paths[name] = os.path.abspath(name)
        if path == os.path.join(_HERE, "__main__.py"):
            kind = _LAUNCHER
        elif name.startswith("<") or _within(path, _HERE) or _is_plumbing(path):
            kind = _PLUMBING
        elif any(_within(path, own) for own in self._own):
            kind = _USER
        elif (
            _within(path, _TORCH)
            or _within(path, os.path.dirname(_HERE))
            or not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))
            or f"{os.sep}torchinductor_" in path
        ):
            kind = _LIBRARY
        else:
            kind = _PLUMBING if _within(path, _STANDARD) else _USER
        self._kinds[name] = kind
        return kind


def _is_plumbing(path: str) -> bool:
    # torch marks its deprecated collectives with a decorator from typing_extensions.
    return path in _TORCH_PLUMBING or os.path.basename(path) == "typing_extensions.py"


def _within(path: str, root: str) -> bool:
    return path == root or path.startswith(root + os.sep)
