"""Parses one file. Importing this module imports LibCST, which takes a fifth of a second.

Call its functions inside `run_with_deep_stack`. They raise `UnreadableSource`.
"""

from __future__ import annotations

from collint.frontend import nodes
from collint.frontend.limits import TOO_DEEP, UnreadableSource
from collint.frontend.lower import lay_out, lower
from collint.frontend.syntax import parse_cst


def parse(data: bytes) -> nodes.Module:
    tree = parse_cst(data)
    try:
        return lower(tree)
    except RecursionError:
        raise UnreadableSource(TOO_DEEP) from None


def locate(data: bytes) -> nodes.Layout:
    """The positions in a file that `parse` accepts. Few files need them, and they cost as much."""
    return lay_out(parse_cst(data))
