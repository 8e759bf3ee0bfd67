"""The `server` subcommand."""

from __future__ import annotations

import argparse
import importlib.util

from collint.errors import CollintError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # Some clients pass this to every server that they start.
    parser.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")


def run(args: argparse.Namespace) -> int:
    if importlib.util.find_spec("pygls") is None:
        raise CollintError(
            "the language server needs pygls; install collint with its `lsp` extra, "
            'as in `pip install ".[lsp]"` in a clone'
        )
    from collint.lsp.server import serve

    return serve(cache=not args.no_cache)
