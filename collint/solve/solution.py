"""What solving a project gives. Importing this module does not import the interpreter."""

from __future__ import annotations

from typing import NamedTuple

from collint.domain.witness import Note, Site
from collint.judge.partings import Parting


class Solution(NamedTuple):
    partings: tuple[Parting, ...]
    """A place can be there several times, once for each way to reach it."""
    notes: tuple[Note, ...]
    unmatched: tuple[str, ...]
    """The declarations that name nothing in the project."""
    faults: tuple[tuple[Site, str], ...]
