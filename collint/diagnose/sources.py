"""Map the frames of a cluster's stacks onto the local checkout."""

import os
import re
import sys
from collections import defaultdict
from itertools import takewhile
from pathlib import Path, PurePosixPath

from ..verify.paths import installed_path
from ..verify.records import Frame, Site
from .source_file import SourceFile

_NEVER_SOURCE = frozenset({"__pycache__", "node_modules", "site-packages", "dist-packages"})
_PYTHON_HOME = re.compile(r"/lib(?:64)?/python\d[^/]*/|^<|/torchinductor_")
# py-spy cuts a path down to its package, so the folder no longer shows that it is installed.
_FRAMEWORKS = frozenset(
    {"accelerate", "deepspeed", "lightning", "pytorch_lightning", "transformers"}
)
_PLUMBING = ("/distributed_c10d.py", "/c10d_logger.py", "/_ops.py", "typing_extensions.py")
_INLINE = frozenset({"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>", "<lambda>"})


class Sources:
    """The Python files under one folder. A frame in none of them keeps the cluster's path."""

    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)
        self.changed: set[str] = set()
        """Files in which a frame's line is no longer what it was."""
        self.absent: set[str] = set()
        """The cluster's paths that look like the user's, but have no counterpart."""
        self.called: defaultdict[Frame, set[str]] = defaultdict(set)
        """The library functions, other than the collectives, that were seen under each line."""
        self._by_name: defaultdict[str, list[Path]] = defaultdict(list)
        self._files: dict[str, SourceFile] = {}
        self._frames: dict[Frame, Frame | None] = {}
        self._sites: dict[tuple[Frame, ...], Site] = {}
        for folder, subfolders, names in os.walk(self.root):
            subfolders[:] = sorted(n for n in subfolders if n not in _NEVER_SOURCE and n[0] != ".")
            for name in names:
                if name.endswith(".py"):
                    self._by_name[name].append(Path(folder, name))

    @property
    def paths(self) -> list[str]:
        """The local files that the stacks pass through."""
        return sorted({frame.path for frame in self._frames.values() if frame} & self._files.keys())

    def file(self, path: str) -> SourceFile | None:
        """The file behind a frame of a site, if it is here and is as it was."""
        return None if path in self.changed else self._files.get(path)

    def own(self, frame: Frame) -> Frame | None:
        """The frame as it is here, unless it is a library's."""
        if frame not in self._frames:
            self._frames[frame] = self._locate(frame)
        return self._frames[frame]

    def site(self, stack: tuple[Frame, ...]) -> Site:
        """`stack` is innermost first."""
        if stack not in self._sites:
            self._sites[stack] = self._reduce(stack)
        return self._sites[stack]

    def _reduce(self, stack: tuple[Frame, ...]) -> Site:
        owned = [self.own(frame) for frame in stack]
        if any(own and own.path in self._files for own in owned):
            # The rest is a launcher, or a library that is installed somewhere unusual.
            owned = [own if own and own.path in self._files else None for own in owned]
        else:
            self.absent.update(own.path for own in owned if own)
        frames: list[Frame] = []
        libraries: list[Frame] = []
        between: list[str] = []
        via = callee = None
        for frame, own in zip(stack, owned, strict=True):
            function = frame.function.rpartition(".")[2]
            if own is None:
                callee = callee if function == "wrapper" else function
                if not frame.path.endswith(_PLUMBING):
                    between.append(function)
                    libraries.append(frame)
                    via = via or (None if frames else _qualified(frame.path, function))
            elif function not in _INLINE:
                if (file := self.file(own.path)) and callee and file.has_moved(own, callee):
                    self.changed.add(own.path)
                self.called[own].update(between)
                frames.append(own)
                # A generator runs where it is iterated, and not where it is called.
                between, callee = [], None if file and file.yields(own) else function
        inside = libraries[: len(libraries) - len(between)] if frames else libraries
        return Site(tuple(frames), via, tuple(filter(_is_framework, inside)))

    def _locate(self, frame: Frame) -> Frame | None:
        frame = frame._replace(function=frame.function.rpartition(".")[2])
        parts = _parts(installed_path(frame.path))
        is_relative = parts[0] != "/" and ":" not in parts[0]
        if not _is_installed(frame.path) and _PYTHON_HOME.search(frame.path):
            return None
        if parts[0] == "torch" or ("/torch/" in frame.path and parts[-1] not in self._by_name):
            return None
        ranked = []
        for path in self._by_name.get(parts[-1], ()):
            local = path.relative_to(self.root).parts
            shared = _shared_ending(parts, path.parts)
            if (
                is_relative
                and shared < len(parts)
                and (_is_installed(frame.path) or _is_known(parts))
            ):
                continue
            file = self._load(path)
            fits = file.fits(frame)
            has_its_path = shared >= min(len(local), len(parts)) and not _is_known(parts)
            if fits or (has_its_path and (shared > 1 or file.defines(frame.function))):
                ranked.append((shared, fits, -len(local), str(path)))
        if not ranked:
            return None if _is_installed(frame.path) or _is_known(parts) else frame
        _, fits, _, found = max(ranked)
        if not fits:
            self.changed.add(found)
        source = self._files[found].line(frame.line) if fits else frame.source
        return frame._replace(path=found, source=source)

    def _load(self, path: Path) -> SourceFile:
        if str(path) not in self._files:
            self._files[str(path)] = SourceFile(path)
        return self._files[str(path)]


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(path.replace("\\", "/")).parts or ("",)


def _shared_ending(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    pairs = zip(reversed(one), reversed(other), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _qualified(path: str, function: str) -> str | None:
    parts = _parts(installed_path(path).removesuffix(".py"))
    return None if parts[0] == "/" else ".".join((*parts, function))


def _is_framework(frame: Frame) -> bool:
    package = _parts(installed_path(frame.path))[0]
    return package in _FRAMEWORKS or (package != "torch" and _is_installed(frame.path))


def _is_installed(path: str) -> bool:
    return installed_path(path) != path


def _is_known(parts: tuple[str, ...]) -> bool:
    package = parts[0].removesuffix(".py")
    return package in sys.stdlib_module_names or package in (*_FRAMEWORKS, "typing_extensions")
