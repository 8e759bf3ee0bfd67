"""Turns the bytes of users' files into text."""

from __future__ import annotations

import codecs
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

from collint.errors import CollintError
from collint.report import Finding

_LINE_END = re.compile(r"\r\n?|\n")
_LAYOUT = re.compile(r"""[\s'"(),\\]+""")
# The UTF-32 marks come first, because one of them starts with a UTF-16 mark.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def decode_document(data: bytes, errors: str = "strict") -> str:
    """A file that is not Python: UTF-8, unless a byte-order mark says otherwise."""
    encoding = next((name for marks, name in _MARKS if data.startswith(marks)), "utf-8-sig")
    return _LINE_END.sub("\n", data.decode(encoding, errors))


def read_document(path: str, label: str) -> str:
    """Read a file that the run cannot do without. `label` names it in an error."""
    try:
        with open(path, "rb") as file:
            return decode_document(file.read())
    except OSError as error:
        raise CollintError(f"cannot read {label}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CollintError(
            f"{label}: line {line} is not valid {error.encoding}; save the file as UTF-8"
        ) from None


def source_encoding(data: bytes) -> str:
    """The encoding that a Python file declares, or UTF-8."""
    import tokenize

    head = data[:4096].replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    try:
        encoding = tokenize.detect_encoding(io.BytesIO(head).readline)[0]
        "".encode(encoding)  # Some codecs, such as rot13, are not text encodings.
    except (SyntaxError, LookupError, UnicodeError):
        return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
    return encoding


def encode_source(text: str) -> bytes:
    """The bytes that an editor would save for this buffer."""
    plain = text.encode("utf-8", "replace")
    try:
        return text.removeprefix("\ufeff").encode(source_encoding(plain), "replace")
    except UnicodeError:
        return plain


def source_lines(data: bytes) -> list[str]:
    """The lines of a Python file as Python counts them, even if it is not valid."""
    try:
        text = data.decode(source_encoding(data), "replace")
    except UnicodeError:
        text = data.decode("utf-8", "replace")
    return _LINE_END.split(text)


def excerpt(lines: Sequence[str], finding: Finding) -> str:
    """The code that a finding points at, on one line."""
    covered = list(lines[finding.line - 1 : finding.end_line])
    if not covered:
        return ""
    covered[-1] = covered[-1][: finding.end_column - 1]
    covered[0] = covered[0][finding.column - 1 :]
    return " ".join(" ".join(covered).split())


def portable(text: str) -> str:
    """One spelling of a name, whether macOS, an ASCII locale or an editor supplied it."""
    if text.isascii():
        return text
    with suppress(UnicodeError):
        text = text.encode("utf-8", "surrogateescape").decode("utf-8")
    return unicodedata.normalize("NFC", text)


def without_layout(code: str) -> str:
    """Drop what a formatter may add, remove or swap."""
    return _LAYOUT.sub("", portable(code))


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A clause to append to an error, or nothing if no choice is close."""
    import difflib

    close = difflib.get_close_matches(word.lower().replace("_", "-"), list(choices), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
