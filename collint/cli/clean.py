"""`collint clean`."""

from __future__ import annotations

import argparse
import sys

from collint.api import cache
from collint.cli.console import write
from collint.output.style import counted, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def run(args: argparse.Namespace) -> int:
    folder = cache.default_folder()
    count, size = cache.clean(folder) if folder else (0, 0)
    if folder and count:
        entries = counted(count, "entry", "entries")
        write(sys.stdout, f"Removed {entries} ({size / 1e6:.1f} MB) from {printable(folder)}.\n")
    else:
        write(sys.stdout, "The cache is empty.\n")
    return 0
