"""Source to a LibCST tree. Importing this module imports LibCST, which takes a fifth of a second.

Call its functions inside `run_with_deep_stack`. They raise `UnreadableSource`. The tree's lines
and columns are those of the source, but its whitespace may differ: never write it back.
"""

from __future__ import annotations

import ast
import io
import tokenize
import warnings

import libcst as cst

from collint.frontend.limits import (
    TOO_DEEP,
    USABLE_STACK_BYTES,
    UnreadableSource,
    refuse_if_too_large,
    usable_stack_bytes,
)
from collint.frontend.tokens import rough_stack_use, stack_use, with_plain_layout

_REFUSALS = (cst.ParserSyntaxError, cst.CSTLogicError, cst.CSTValidationError)


def parse_cst(data: bytes) -> cst.Module:
    """The tree of a file's bytes."""
    refuse_if_too_large(data)
    return parse_text(_decode(data))


def parse_text(text: str) -> cst.Module:
    """The tree of a text that has no byte-order mark and no carriage returns."""
    usable = usable_stack_bytes()
    if rough_stack_use(text) > usable and (needed := stack_use(text)) > usable:
        raise UnreadableSource(TOO_DEEP) if needed > USABLE_STACK_BYTES else MemoryError
    try:
        try:
            return cst.parse_module(text)
        except _REFUSALS:
            return _parse_again(text)
    except RecursionError:
        raise UnreadableSource(TOO_DEEP) from None


def _decode(data: bytes) -> str:
    """The text as Python reads it: no byte-order mark, and every line ending in a newline."""
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UnreadableSource(f"the file is not valid {error.encoding}", line) from None
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise UnreadableSource(f"the file cannot be decoded: {error}") from None


def _parse_again(text: str) -> cst.Module:
    """Retry in a plainer layout. Failing that, Python's message is clearer than LibCST's."""
    exact = _python_error(text)
    # Python may only be too old for the syntax, but it does know about indentation.
    retried = text if isinstance(exact, IndentationError) else with_plain_layout(text)
    try:
        return cst.parse_module(retried)
    except _REFUSALS as error:
        line = getattr(error, "raw_line", 1)
        if exact:
            place = (exact.lineno or line, max(exact.offset or 1, 1))
            raise UnreadableSource(f"syntax error: {exact.msg}", *place) from None
        reason = str(getattr(error, "message", error)).splitlines()[0]
        raise UnreadableSource(f"LibCST cannot parse this file: {reason}", line) from None


def _python_error(text: str) -> SyntaxError | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        pass
    return None
