"""`collint check`."""

from __future__ import annotations

import argparse
import os
import sys

from collint import output
from collint.api import Outcome
from collint.cli import options
from collint.cli.console import complain, write
from collint.errors import CollintError
from collint.output import summary
from collint.output.style import Style, counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_project_options(parser)
    parser.add_argument(
        "--stdin-filename",
        metavar="PATH",
        help="check standard input as if it were saved at PATH, and report on nothing else",
    )
    findings = options.add_rule_options(parser)
    findings.add_argument(
        "--update-baseline", action="store_true", help="record today's findings in the baseline"
    )
    group = parser.add_argument_group("output")
    group.add_argument("--output-format", choices=output.FORMATS, default="full")
    group.add_argument("--output-file", "-o", metavar="FILE", help="write the report to FILE")
    group.add_argument("--statistics", action="store_true", help="count the findings of each rule")
    group.add_argument("--exit-zero", action="store_true", help="exit 0 even if there are findings")
    options.add_colour_option(group)


def run(args: argparse.Namespace) -> int:
    if args.output_file and args.output_file.endswith(".py"):
        raise CollintError(f"--output-file {args.output_file} would put a report in a Python file")
    outcome = options.run_check(
        options.open_session(args), args, update_baseline=args.update_baseline, **_input(args)
    )
    for warning in outcome.warnings:
        complain("warning", warning, args.color)
    _report_baselines(outcome, args.color)
    _report(outcome, args)
    return int(bool(outcome.report.findings) and not args.exit_zero)


def _input(args: argparse.Namespace) -> dict[str, object]:
    name = args.stdin_filename
    if name is None:
        if "-" in args.paths:
            raise CollintError("reading standard input needs --stdin-filename PATH")
        return {}
    if any(path not in ("-", name) for path in args.paths):
        raise CollintError("--stdin-filename checks standard input, so it takes no other path")
    if os.path.isdir(name or os.curdir):
        raise CollintError(f"--stdin-filename needs the name of a file, not {name!r}")
    if args.update_baseline:
        raise CollintError("--update-baseline records saved files, not standard input")
    return {"paths": [name], "overlays": {name: sys.stdin.buffer.read()}}


def _report_baselines(outcome: Outcome, colour: str) -> None:
    stale = counted(len(outcome.stale), "stale entry", "stale entries")
    for path, count in outcome.saved.items():
        dropped = f"; dropped {stale}" if outcome.stale else ""
        complain("note", f"{path} now holds {counted(count, 'finding')}{dropped}", colour)
    if outcome.stale and not outcome.saved:
        for entry in outcome.stale:
            complain("warning", f"stale baseline entry in {entry}", colour)
        complain("note", f"--update-baseline drops the {stale}", colour)


def _report(outcome: Outcome, args: argparse.Namespace) -> None:
    """Text for people is part of a report for people, and otherwise goes to standard error."""
    style = Style.for_stream(sys.stdout, args.color)
    if args.output_file:
        style = Style(args.color == "always")
    for_people = args.output_format in output.FOR_PEOPLE
    text = (
        "" if for_people and args.statistics else output.render(args.output_format, outcome, style)
    )
    if for_people:
        text += _ending(outcome, style, statistics=args.statistics)
    if args.output_file:
        _save(args.output_file, text)
    else:
        write(sys.stdout, text)
    if args.output_file or not for_people:
        style = Style.for_stream(sys.stderr, args.color)
        write(sys.stderr, _ending(outcome, style, statistics=args.statistics))


def _ending(outcome: Outcome, style: Style, *, statistics: bool) -> str:
    table = summary.statistics(outcome.report, style) if statistics else ""
    return table + summary.closing(outcome, style)


def _save(path: str, text: str) -> None:
    try:
        os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
        with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise CollintError(f"cannot write {path}: {error.strerror}") from None
