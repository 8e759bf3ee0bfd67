"""`collint diagnose`."""

from __future__ import annotations

import argparse
import sys

from collint.cli.console import complain, write
from collint.diagnose.report import render_json, render_text
from collint.diagnose.run import diagnose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="flight-recorder dumps, stacks and logs, or folders that hold them",
    )
    parser.add_argument(
        "--source", default=".", metavar="DIR", help="the source that the job ran (default: .)"
    )
    parser.add_argument("--output-format", choices=("text", "json"), default="text")


def run(args: argparse.Namespace) -> int:
    diagnosis = diagnose(args.paths, args.source, lambda message: complain("warning", message))
    is_json = args.output_format == "json"
    write(sys.stdout, render_json(diagnosis, args.source) if is_json else render_text(diagnosis))
    return int(diagnosis.verdict != "undecided")
