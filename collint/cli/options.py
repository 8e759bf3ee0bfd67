"""The options that `check`, `fix` and `inspect` share."""

from __future__ import annotations

import argparse
from typing import Any

from collint.api import Outcome, Session
from collint.cli.console import ProgressLine


def add_project_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="files and folders to report on (default: .); their whole project is the context",
    )
    group = parser.add_argument_group("project")
    group.add_argument(
        "--config", metavar="FILE", help="use this file in place of the project's configuration"
    )
    group.add_argument(
        "--exclude",
        action="extend",
        type=_listed,
        metavar="PATTERNS",
        help="also leave out these paths, written as in .gitignore and separated by commas",
    )
    group.add_argument(
        "--tracked-only", action="store_true", help="leave out the files that git does not track"
    )
    group.add_argument(
        "--jobs", "-j", type=int, metavar="N", help="processes that parse (default: as needed)"
    )
    group.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")


def add_rule_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("findings")
    for flag, text in (
        ("--select", "report only these rules: codes, prefixes or names, separated by commas"),
        ("--ignore", "do not report these rules"),
    ):
        group.add_argument(flag, action="extend", type=_listed, metavar="RULES", help=text)
    group.add_argument(
        "--pedantic", action=argparse.BooleanOptionalAction, help="also report weak guesses"
    )
    group.add_argument("--baseline", metavar="FILE", help="leave out the findings listed in FILE")
    return group


def add_colour_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--color",
        choices=("auto", "always", "never"),
        default="auto",
        help="auto means on a terminal, unless NO_COLOR is set",
    )


def open_session(args: argparse.Namespace) -> Session:
    return Session(jobs=args.jobs, cache=not args.no_cache)


def run_check(session: Session, args: argparse.Namespace, **more: Any) -> Outcome:
    """Check what the shared options describe. `more` goes to `Session.run`."""
    for name in ("paths", "config", "exclude", "select", "ignore", "pedantic", "baseline"):
        more.setdefault(name, getattr(args, name, None))
    with ProgressLine() as progress:
        return session.run(progress=progress, tracked_only=args.tracked_only, **more)


def _listed(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]
