"""The `fix` subcommand."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TextIO

from collint.output.style import Style
from collint.report import Report

if TYPE_CHECKING:
    from collint.fixes.passes import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("fixes")
    group.add_argument(
        "--apply", action="store_true", help="change the files instead of printing a diff"
    )
    group.add_argument(
        "--unsafe-fixes",
        action="store_true",
        help="also make the fixes that can change the results of a run",
    )


def run(
    args: argparse.Namespace,
    check: Callable[[], Report],
    runtime_module: str,
    projects: Sequence[str] = (".",),
) -> int:
    """Returns 0 if the files are now clean, 1 if findings remain in them, and 2 if a fix failed."""
    from collint.fixes.account import account
    from collint.fixes.passes import Fixer

    fixer = Fixer(check, runtime_module, projects, apply=args.apply, unsafe=args.unsafe_fixes)
    result = fixer.result
    # Without --apply, standard output holds the diff alone, so that it can be piped.
    stream = sys.stdout if args.apply else sys.stderr
    style = Style.for_stream(stream)
    try:
        fixer.run()
    except BaseException:
        if args.apply and result.fixed:  # Files were changed, and the user has to hear of that.
            _write(stream, account(result, runtime_module, style, applied=True))
        raise
    if not args.apply:
        _print_diff(result)
    _write(stream, account(result, runtime_module, style, applied=args.apply))
    if result.failed:
        return 2
    return int(bool(result.left or (result.fixed and not args.apply)))


def _print_diff(result: Result) -> None:
    from collint.fixes import diff

    for change in result.changes:
        if sys.stdout.isatty():
            _write(sys.stdout, diff.shown(*change, Style.for_stream(sys.stdout)) + "\n")
        else:
            sys.stdout.buffer.write(diff.patch(*change))
            sys.stdout.buffer.flush()


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()
