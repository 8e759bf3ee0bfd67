"""Parses one file. Importing this module imports LibCST, which takes a fifth of a second."""

from __future__ import annotations

import ast
import io
import tokenize
import warnings

import libcst as cst

from collint.frontend import ir
from collint.frontend.limits import UnreadableSource, refuse_if_too_large
from collint.frontend.statements import lower


def parse(data: bytes) -> ir.Module:
    """Lower source bytes to the IR, or raise `UnreadableSource`.

    Call it inside `run_with_deep_stack`. `tuple(result)` can be marshalled.
    """
    refuse_if_too_large(data)
    text = _decode(data)
    try:
        return lower(cst.parse_module(text))
    except RecursionError:
        raise UnreadableSource("the code is nested too deeply, over the nesting limit") from None
    except (cst.ParserSyntaxError, cst.CSTLogicError, cst.CSTValidationError) as error:
        raise _syntax_error(text, error) from None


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


def _syntax_error(text: str, error: Exception) -> UnreadableSource:
    """Describe a parse failure. Python's own message is clearer and more exact than LibCST's."""
    line = getattr(error, "raw_line", 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except SyntaxError as exact:
        place = (exact.lineno or line, max(exact.offset or 1, 1))
        return UnreadableSource(f"syntax error: {exact.msg}", *place)
    except (ValueError, RecursionError, MemoryError):
        pass
    reason = str(getattr(error, "message", error)).splitlines()[0]
    return UnreadableSource(f"LibCST cannot parse this file: {reason}", line)
