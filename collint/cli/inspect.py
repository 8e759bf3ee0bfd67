"""`collint inspect`."""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict

from collint.api import Outcome
from collint.cli import options
from collint.cli.console import complain, write
from collint.output import summary
from collint.output.json import VERSION, dump
from collint.output.style import Style, pad, printable, width

_HEADINGS = {
    "sharded-model": "Sharded models",
    "rank-source": "Rank sources",
    "collective": "Collectives",
    "unknown-loop": "Communicating loops of unknown length",
    "unknown-branch": "Communicating branches that are not shown to be agreed",
    "blind-spot": "Blind spots",
}
_ADVICE = {
    "unknown-loop": "declare what it reads under `even-loaders` or `uneven-loaders`",
    "unknown-branch": "declare what its test calls under `synchronisers` or `rank-sources`",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_project_options(parser)
    parser.add_argument("--output-format", choices=("text", "json"), default="text")
    options.add_colour_option(parser)


def run(args: argparse.Namespace) -> int:
    outcome = options.run_check(options.open_session(args), args, select="CLD001", inventory=True)
    for warning in outcome.warnings:
        complain("warning", warning, args.color)
    for finding in outcome.report.findings:
        message = f"{finding.path} is missing from the analysis: {finding.message}"
        complain("warning", message, args.color)
    if args.output_format == "json":
        items = [item._asdict() for item in outcome.inventory]
        text = dump({"version": VERSION, "items": items, "summary": asdict(outcome.report.summary)})
    else:
        text = _listing(outcome, Style.for_stream(sys.stdout, args.color))
    write(sys.stdout, text)
    return 0


def _listing(outcome: Outcome, style: Style) -> str:
    lines = []
    for kind, heading in _HEADINGS.items():
        rows = [
            (f"{printable(item.path)}:{item.line}", printable(item.description))
            for item in outcome.inventory
            if item.kind == kind
        ]
        columns = max((width(place) for place, _ in rows), default=0)
        lines.append(f"{style.paint('strong', heading)} ({len(rows):,})")
        lines += [f"  {pad(place, columns)}  {description}" for place, description in rows]
        if rows and kind in _ADVICE:
            lines.append(f"  To settle one, {_ADVICE[kind]}, or give it an ignore comment.")
        lines.append("")
    return "\n".join([*lines, summary.seen(outcome.report.summary), ""])
