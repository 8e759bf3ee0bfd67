"""The `collint` command."""

from collint.cli.dispatch import main

__all__ = ["main"]
