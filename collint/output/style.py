"""Colour, and making users' text safe to put on a terminal."""

from __future__ import annotations

import os
import unicodedata
from dataclasses import dataclass
from typing import TextIO

_CODES = {"strong": "1", "error": "1;31", "warning": "1;33", "frame": "1;34", "help": "1;36"}


@dataclass(frozen=True)
class Style:
    colour: bool = False

    @classmethod
    def for_stream(cls, stream: TextIO, choice: str = "auto") -> Style:
        if choice != "auto":
            return cls(choice == "always")
        if os.environ.get("NO_COLOR"):
            return cls(False)
        return cls(os.environ.get("FORCE_COLOR", "0") not in ("", "0") or is_terminal(stream))

    def paint(self, role: str, text: str) -> str:
        return f"\x1b[{_CODES[role]}m{text}\x1b[0m" if self.colour and text else text


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def printable(text: str) -> str:
    """Spell out characters that would move the cursor, start a line or reorder the text."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def width(text: str) -> int:
    """The columns that printable text takes on a terminal."""
    return sum(
        0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF")
        for each in text
    )


def pad(text: str, columns: int) -> str:
    return text + " " * (columns - width(text))


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
