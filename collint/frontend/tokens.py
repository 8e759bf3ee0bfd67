"""A rough scan of source text, for the two questions that are asked before LibCST has a tree.

How deep could the parser recurse? And how can a layout that Python accepts and LibCST does not
be written for LibCST, with every token left in its place?
"""

from __future__ import annotations

import re
from dataclasses import dataclass

# Measured upper bounds on the parser's stack use for each level that a token can open.
_BYTES_PER_BRACKET = 12_000
_BYTES_PER_OPERATOR = 3_000
_SYMBOLS = ".+-*/%@&|^~<>:"
_WORDS = ("if", "or", "and", "not", "await", "yield")
# LibCST refuses about 3,000 string literals in a row.
_LONGEST_CONCATENATION = 1_000

_STRING = "|".join(
    (
        *(rf"{q * 3}(?:[^{q}\\]+|\\.|{q}(?!{q * 2}))*(?:{q * 3})?" for q in "'\""),
        *(rf"{q}(?:[^{q}\\\n]+|\\.)*{q}?" for q in "'\""),
    )
)
_TOKEN = re.compile(
    rf"""(?P<comment>\#[^\n]*)
    | (?P<string>(?P<prefix>[a-zA-Z]{{0,2}})(?:{_STRING}))
    | (?P<margin>^[ \t\f]*\\\n|^[ \t\f]+)
    | (?P<joined>\\\n[ \t\f]*)
    | (?P<other>\w+|[^ \t\f])""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def rough_stack_use(text: str) -> int:
    """The bytes of stack that parsing would take if everything in the text were nested."""
    brackets = sum(map(text.count, "([{"))
    operators = sum(map(text.count, (*_SYMBOLS, *_WORDS)))
    return brackets * _BYTES_PER_BRACKET + operators * _BYTES_PER_OPERATOR


@dataclass(slots=True)
class _Level:
    """The inside of one pair of brackets. Commas and line ends part it into items."""

    chain: int = 0
    """For the operators and brackets of the current item, each of which may add a level."""
    inner: int = 0
    """For the deepest brackets in the current item."""
    deepest: int = 0

    def end_item(self) -> int:
        self.deepest = max(self.deepest, self.chain + self.inner)
        self.chain = self.inner = 0
        return self.deepest


def stack_use(text: str) -> int:
    """A closer and slower bound than `rough_stack_use`, in which neighbours do not add up."""
    levels = [_Level()]
    across_items = 0

    def close() -> None:
        depth = levels.pop().end_item()
        levels[-1].inner = max(levels[-1].inner, depth)

    for match in _TOKEN.finditer(text):
        token, level = match[0], levels[-1]
        if match.lastgroup == "string":
            if not {"f", "t"}.isdisjoint(match["prefix"].lower()):
                level.inner = max(level.inner, _deepest_field(token))
        elif token in ("(", "[", "{"):
            level.chain += _BYTES_PER_BRACKET
            levels.append(_Level())
        elif token in (")", "]", "}") and len(levels) > 1:
            close()
        elif token in (",", ";") or (token == "\n" and len(levels) == 1):
            level.end_item()
        elif token in ("elif", "for", "lambda"):
            across_items += _BYTES_PER_OPERATOR
        elif token in _SYMBOLS or token in _WORDS:
            level.chain += _BYTES_PER_OPERATOR
    while len(levels) > 1:
        close()
    return levels[0].end_item() + across_items


def _deepest_field(string: str) -> int:
    deepest = depth = start = 0
    for brace in re.finditer("[{}]", string):
        if brace[0] == "{":
            start = start if depth else brace.start()
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                deepest = max(deepest, rough_stack_use(string[start : brace.end()]))
    return max(deepest, rough_stack_use(string[start:]) if depth else 0)


def with_plain_layout(text: str) -> str:
    """The same program, indented with spaces, and with long runs of literals joined by `+`.

    Python only accepts indentation that means the same when a tab is one column wide, so a space
    for each tab keeps both the blocks and the columns.
    """
    edits: list[tuple[int, int, str]] = []
    depth = run = last_string = 0
    for match in _TOKEN.finditer(text):
        kind, token = match.lastgroup, match[0]
        if kind == "margin":
            plain = "\n" if token.endswith("\n") else token.replace("\t", " ")
            edits.append((*match.span(), plain))
        elif kind == "string":
            run += 1
            if run > _LONGEST_CONCATENATION and text[last_string] in " \n":
                edits.append((last_string, last_string + (text[last_string] == " "), "+"))
                run = 1
            last_string = match.end()
        elif kind == "other" and not (token == "\n" and depth):
            depth += (token in "([{") - (token in ")]}")
            run = 0
    pieces: list[str] = []
    done = 0
    for start, end, replacement in sorted(edits):
        pieces += text[done:start], replacement
        done = end
    return "".join([*pieces, text[done:]])
