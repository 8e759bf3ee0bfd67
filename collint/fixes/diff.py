"""Unified diffs: exact bytes for `git apply` and `patch`, or text for a terminal."""

from __future__ import annotations

import difflib
import io
import os
from collections.abc import Iterator

from collint.fixes.files import encoding_of
from collint.output.style import Style, printable

_COLOURS = {"+": "32", "-": "31", "@": "36"}


def patch(path: str, old: bytes, new: bytes) -> bytes:
    return b"".join(_lines(path, old, new))


def shown(path: str, old: bytes, new: bytes, style: Style) -> str:
    """The diff with nothing in it that a terminal would act on, apart from the colours."""
    lines = []
    for number, data in enumerate(_lines(path, old, new)):
        header = number < 2
        text = data.decode("utf-8" if header else encoding_of(old), "replace").rstrip("\r\n")
        line = "\t".join(map(printable, text.split("\t")))
        if header:
            line = style.paint("strong", line)
        elif style.colour and line[:1] in _COLOURS:
            line = f"\x1b[{_COLOURS[line[0]]}m{line}\x1b[0m"
        lines.append(f"{line}\n")
    return "".join(lines)


def _lines(path: str, old: bytes, new: bytes) -> Iterator[bytes]:
    # To the tools that apply a diff, only a line feed ends a line.
    before, after = (io.BytesIO(data).readlines() for data in (old, new))
    names = (_quoted(f"a/{path}"), _quoted(f"b/{path}"))
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, *names):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _quoted(path: str) -> bytes:
    """The path as git writes it in a header."""
    name = os.fsencode(path)
    odd = [byte < 0x20 or byte in b'"\\\x7f' for byte in name]
    if not any(odd):
        return name + b"\t" if b" " in name else name
    pairs = zip(name, odd, strict=True)
    return b'"%s"' % b"".join(b"\\%03o" % byte if flag else b"%c" % byte for byte, flag in pairs)
