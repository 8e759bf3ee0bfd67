"""`collint explain`."""

from __future__ import annotations

import argparse
import sys

from collint.api import codes
from collint.cli import options
from collint.cli.console import write
from collint.errors import CollintError
from collint.output.style import Style


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "rule", nargs="?", metavar="RULE", help="a code, a prefix or a name, such as CLD101"
    )
    options.add_colour_option(parser)


def run(args: argparse.Namespace) -> int:
    style = Style.for_stream(sys.stdout, args.color)
    if args.rule is None:
        columns = max(map(len, codes.NAMES.values()))
        text = "".join(
            f"{style.paint('strong', rule.code)}  {rule.name:{columns}}  {rule.summary}\n"
            for rule in codes.rules()
        )
    elif wanted := codes.matching(args.rule):
        text = "\n".join(
            f"{style.paint('strong', f'{rule.code} {rule.name}')}: {rule.summary}\n\n"
            f"{rule.explanation.strip()}\n"
            for rule in codes.rules()
            if rule.code in wanted
        )
    else:
        raise CollintError(codes.describe_unknown(args.rule))
    write(sys.stdout, text)
    return 0
