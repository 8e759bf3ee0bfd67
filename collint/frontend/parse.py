"""Parses one file. Importing this module imports LibCST, which takes a fifth of a second."""

from __future__ import annotations

from collint.frontend import ir
from collint.frontend.limits import TOO_DEEP, UnreadableSource
from collint.frontend.statements import lower
from collint.frontend.syntax import parse_cst


def parse(data: bytes) -> ir.Module:
    """Lower source bytes to the IR, or raise `UnreadableSource`.

    Call it inside `run_with_deep_stack`. `tuple(result)` can be marshalled.
    """
    tree = parse_cst(data)
    try:
        return lower(tree)
    except RecursionError:
        raise UnreadableSource(TOO_DEEP) from None
