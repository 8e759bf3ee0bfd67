"""The front end's positions rest on LibCST's private API, and must equal the public provider's."""

from pathlib import Path

import libcst as cst
import pytest
from libcst.metadata import MetadataWrapper, PositionProvider

from collint.frontend.positions import Positions

ROOT = Path(__file__).parents[1]
STATEMENTS = (
    cst.BaseSmallStatement,
    cst.BaseCompoundStatement,
    cst.ExceptHandler,
    cst.ExceptStarHandler,
    cst.MatchCase,
)
SYNTAX = '''\
"""A docstring
of two lines."""

# A comment above a statement.
import a.b as c; from . import (d,
    e)

@decorate(1)
class Größe[T](Base, key=lambda x=1, *y: x):
    async def method(self, /, a: int = -1, *b, c, **d) -> list[int]:
        async with a as b, (c) as d: await b
        async for item in (yield): pass
        return [x async for x in a if x for y, *z in x], {k: v for k, v in d}, {*b}

naïve = "😀" + f"{a!r:>{width}} and {b=}" "joined" + \\
    (  (1 +
        2)  # inside
    ) * a[1:2, ::3, ...]
if a < b <= c and not (d := e): x: int = 1
elif sum(x for x in a) if b else c:
    del a, (b)
else:
    while (a, b):
        x += 1; continue
try:
    assert a, b
except (A, B) as error:
    raise C from error
finally:
    global g
try: pass
except* A: pass
match a, b:
    case [1, *rest] | {"k": a.b, **more} if rest:
        type Alias = int
    case Point(x=None):
        pass
'''
SOURCES = {
    "syntax": SYNTAX,
    "crlf": SYNTAX.replace("\n", "\r\n"),
    "tabs": SYNTAX.replace("    ", "\t"),
    "no final newline": SYNTAX + "last = call(1)",
    "own source": (ROOT / "collint/frontend/lower_statements.py").read_text(encoding="utf-8"),
    "a trainer": (ROOT / "fixtures/hangs/stream_skips_by_rank.py").read_text(encoding="utf-8"),
}


def both(source):
    wrapper = MetadataWrapper(cst.parse_module(source))
    return Positions(wrapper.module), wrapper.resolve(PositionProvider)


def one_based(position):
    return position.line, position.column + 1


@pytest.mark.parametrize("name", SOURCES)
def test_expressions_span_what_libcst_says_with_their_parentheses(name):
    ours, theirs = both(SOURCES[name])
    expressions = [node for node in theirs if isinstance(node, cst.BaseExpression)]
    # A starred element owns the comma after it. No finding or fix points at one.
    expressions = [node for node in expressions if not isinstance(node, cst.StarredElement)]
    assert len(expressions) > 100
    for node in expressions:
        first, last = (node.lpar[0], node.rpar[-1]) if node.lpar else (node, node)
        assert ours.span(node) == (*one_based(theirs[first].start), *one_based(theirs[last].end))


@pytest.mark.parametrize("name", SOURCES)
def test_statements_start_where_libcst_says(name):
    ours, theirs = both(SOURCES[name])
    statements = [node for node in theirs if isinstance(node, STATEMENTS)]
    assert len(statements) > 20
    for node in statements:
        assert ours.start(node) == one_based(theirs[node].start)
        assert ours.line(node) == theirs[node].start.line


def test_a_header_ends_after_its_colon():
    ours, theirs = both(
        "if a:\n    # Above.\n    for x in (\n        y\n    ):  # Beside.\n     z\n"
    )
    (loop,) = (node for node in theirs if isinstance(node, cst.For))
    assert ours.header(loop, loop.body) == (3, 5, 5, 7)


def test_only_comments_that_may_be_directives_are_kept():
    ours, theirs = both("# collint: ignore[CLD101]\né = (1,  # NOQA: CLD101\n  2)  # plain\n")
    comments = [node for node in theirs if isinstance(node, cst.Comment)]
    expected = sorted((*one_based(theirs[node].start), node.value) for node in comments)
    assert list(ours.comments) == expected[:2]
