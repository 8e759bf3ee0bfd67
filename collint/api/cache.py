"""A store of bytes, by key.

An entry is only ever written whole, under a draft name that is then changed, and its checksum is
verified before anything reads it. So every failure is a miss, and runs need no lock.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

from collint.errors import CollintError

_ENTRY = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]+\.tmp)?")
_CHECKSUM_BYTES = 32
_DAY = 24 * 3600
_LIFETIME = 30 * _DAY
MAX_BYTES = 500_000_000
_SWEPT = "swept"
_ANALYSIS = ("domain", "index", "interpret", "libraries", "judge", "solve", "api", "report.py")


def default_folder() -> str | None:
    """None if the user has no home folder to keep a cache in."""
    for base in (
        os.environ.get("XDG_CACHE_HOME", ""),
        os.environ.get("LOCALAPPDATA", "") if os.name == "nt" else "",
        os.path.expanduser(os.path.join("~", ".cache")),
    ):
        if os.path.isabs(base):
            return os.path.join(base, "collint")
    return None


def digest(*parts: bytes) -> bytes:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(len(part).to_bytes(8))
        hashed.update(part)
    return hashed.digest()


@functools.cache
def parser_stamp() -> bytes:
    """Changes whenever the same source could give another IR."""
    return digest(
        sys.version.encode(),
        *_code("collint", "frontend"),
        *_code("collint", "api", "worker.py"),
        *_code("libcst", "_version.py"),
    )


@functools.cache
def checker_stamp() -> bytes:
    """Changes whenever the same project could give other findings."""
    return digest(
        parser_stamp(),
        *(part for name in _ANALYSIS for part in _code("collint", name)),
        *_code("collint_rules"),
    )


def _code(package: str, *inside: str) -> Iterator[bytes]:
    """The names and contents of the sources and models at a place in an installed package."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        return
    top = os.path.join(os.path.dirname(spec.origin), *inside)
    paths = [os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names]
    for path in sorted(paths) or [top]:
        if path.endswith((".py", ".toml")):
            with suppress(OSError), open(path, "rb") as file:
                yield os.fsencode(path.removeprefix(top))
                yield file.read()


class Cache:
    """With no folder it keeps nothing."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._prepared = False

    @property
    def is_kept(self) -> bool:
        return self._folder is not None

    def get(self, key: bytes) -> bytes | None:
        if self._folder is None:
            return None
        try:
            with open(os.path.join(self._folder, key.hex()), "rb") as file:
                checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
        except OSError:
            return None
        return payload if checksum == digest(key, payload) else None

    def put(self, key: bytes, payload: bytes) -> None:
        if self._folder is None:
            return
        path = os.path.join(self._folder, key.hex())
        draft = f"{path}.{os.urandom(8).hex()}.tmp"
        try:
            if not self._prepared:
                os.makedirs(self._folder, mode=0o700, exist_ok=True)
                self._prepared = True
                _sweep(self._folder)
            with open(draft, "xb") as file:
                file.write(digest(key, payload) + payload)
            os.replace(draft, path)
        except OSError:
            self._prepared = False
            with suppress(OSError):
                os.unlink(draft)


def clean(folder: str) -> tuple[int, int]:
    """Remove every entry, and nothing else. Returns how many there were, and their bytes."""
    count = size = 0
    try:
        for entry in _entries(folder):
            with suppress(FileNotFoundError):
                size += entry.stat(follow_symlinks=False).st_size
                os.unlink(entry)
                count += 1
    except (FileNotFoundError, NotADirectoryError):
        return 0, 0
    except OSError as error:
        raise CollintError(f"cannot clean {folder}: {error.strerror}") from None
    with suppress(OSError):
        os.unlink(os.path.join(folder, _SWEPT))
    with suppress(OSError):
        os.rmdir(folder)
    return count, size


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for entry in entries if _ENTRY.fullmatch(entry.name)]


def _sweep(folder: str) -> None:
    """At most once a day, remove old entries, and the oldest of those over the size limit."""
    now, marker = time.time(), os.path.join(folder, _SWEPT)
    with suppress(OSError):
        if now - os.stat(marker).st_mtime < _DAY:
            return
    with suppress(OSError):
        open(marker, "wb").close()
        size = 0
        for entry in sorted(_entries(folder), key=lambda each: -each.stat().st_mtime):
            size += entry.stat().st_size
            if size > MAX_BYTES or now - entry.stat().st_mtime > _LIFETIME:
                os.unlink(entry)
