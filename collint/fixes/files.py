"""Reads and writes source files without disturbing a byte that a fix does not touch."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import tempfile
import tokenize
from collections.abc import Iterable
from pathlib import Path

from collint.fixes.errors import FixError
from collint.fixes.text import difference

CHANGED = "the file changed after it was checked; run the command again"


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise FixError(f"cannot read the file: {error.strerror}") from None


def decode(data: bytes) -> str:
    """The text, with its line ends and any byte-order mark as they are."""
    try:
        return data.decode(encoding_of(data))
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise FixError(f"cannot decode the file: {error}") from None


def encode_like(data: bytes, new: str) -> bytes:
    """The bytes of `new`, a changed version of `data`.

    Only what changed is encoded, because some encodings have two spellings for one character.
    """
    encoding, old = encoding_of(data), decode(data)
    pieces: list[bytes] = []
    read_to = byte = 0
    try:
        for edit in difference(old, new):
            unchanged = len(old[read_to : edit.start].encode(encoding))
            pieces += data[byte : byte + unchanged], edit.text.encode(encoding)
            byte += unchanged + len(old[edit.start : edit.end].encode(encoding))
            read_to = edit.end
    except UnicodeError:
        raise FixError(f"the new code cannot be written in {encoding}") from None
    result = b"".join([*pieces, data[byte:]])
    if decode(result) != new:
        raise FixError(f"the new code would not read back the same from {encoding}")
    return result


def encoding_of(data: bytes) -> str:
    lines = io.BytesIO(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    return tokenize.detect_encoding(lines.readline)[0].removesuffix("-sig")


def refuse_if_outside(path: Path, projects: Iterable[str]) -> None:
    """A symlink in a project may lead anywhere, and what it leads to is not the project's."""
    target = Path(os.path.realpath(path))
    if not any(target.is_relative_to(os.path.realpath(folder)) for folder in projects):
        raise FixError(f"a symlink leads out of the project, to {target}; fix that file by name")


def replace(path: Path, expected: bytes, new: bytes) -> None:
    """Swap in the new content in one step, provided that the file still holds `expected`."""
    target = Path(os.path.realpath(path))
    try:
        status = target.stat()
        # Renaming over a file takes no permission on it, so ask.
        if not os.access(target, os.W_OK):
            raise FixError("the file is read-only")
        handle, temporary = tempfile.mkstemp(prefix=".collint-", suffix=".tmp", dir=target.parent)
        try:
            with os.fdopen(handle, "wb") as stream:
                stream.write(new)
                stream.flush()
                os.fsync(stream.fileno())
            if hasattr(os, "chown"):
                with contextlib.suppress(OSError):
                    os.chown(temporary, status.st_uid, status.st_gid)
            os.chmod(temporary, stat.S_IMODE(status.st_mode))
            if target.read_bytes() != expected:
                raise FixError(CHANGED)
            os.replace(temporary, target)
        finally:
            Path(temporary).unlink(missing_ok=True)
    except OSError as error:
        raise FixError(f"cannot write the file: {error.strerror}") from None
