"""Random rewrites of whole programs, at the spans that repairs give.

The oracle is Python's own parser: taking the wrappers out of the new tree must give the old one.
"""

import ast
import io
import random
import tokenize
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collint.fixes.rewrite import text_edits
from collint.fixes.text import apply_edits, difference
from collint.report import Rewrite
from collint_rules.repairs.source import Source

PROGRAMS = sorted((Path(__file__).parents[2] / "fixtures" / "hangs").rglob("*.py"))
EXTRA = ("extra_=1",)


def candidates(source, chance):
    """Every wrapping rewrite that a repair could ask for."""
    for node in source.parents:
        extra = EXTRA if chance.random() < 0.5 else ()
        match node:
            case ast.For(iter=header) | ast.While(test=header):
                yield Rewrite("call", source.span(header), "wrap_", extra)
                yield Rewrite("with", source.span(node), "manage_", extra)
            case ast.If():
                yield Rewrite("call", source.span(node.test), "wrap_", extra)
            case ast.Call(ast.Attribute(receiver)) if "super" not in ast.unparse(receiver):
                if not any(isinstance(each, ast.JoinedStr) for each in source.ancestors(node)):
                    yield Rewrite("method", source.span(node), "route_", extra)


class Unwrap(ast.NodeTransformer):
    """Takes the wrappers out. A rerouted call has lost its method's name, so all calls lose it."""

    def __init__(self):
        self.removed = Counter()

    def _is(self, node, name):
        found = isinstance(node, ast.Call) and getattr(node.func, "id", "").endswith(name)
        if found:
            self.removed[
                name, tuple(ast.unparse(k) for k in node.keywords if k.arg == "extra_")
            ] += 1
            node.keywords = [each for each in node.keywords if each.arg != "extra_"]
        return found

    def visit_Call(self, node):
        self.generic_visit(node)
        if self._is(node, "wrap_"):
            (inner,) = node.args
            return inner
        if self._is(node, "route_"):
            node.func = ast.Attribute(node.args.pop(0), "")
        elif isinstance(node.func, ast.Attribute):
            node.func = ast.Attribute(node.func.value, "")
        return node

    def visit_With(self, node):
        self.generic_visit(node)
        if self._is(node.items[-1].context_expr, "manage_"):
            node.items.pop()
            assert [type(each) in (ast.For, ast.AsyncFor, ast.While) for each in node.body] == [
                True
            ]
        return node if node.items else node.body

    def visit_ImportFrom(self, node):
        return None if node.module == "collint_runtime" else node


def comments(text):
    tokens = tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
    found = (token.string for token in tokens if token.type == tokenize.COMMENT)
    return sorted(each for each in found if each != "# noqa: E402")


def check_random_rewrites(text, seed, share):
    chance = random.Random(seed)
    unique = {(each.kind, each.span): each for each in candidates(Source(text), chance)}
    rewrites = [each for each in unique.values() if chance.random() < share]
    result = apply_edits(text, text_edits(text, rewrites))
    unwrap = Unwrap()
    assert ast.dump(unwrap.visit(ast.parse(result))) == ast.dump(Unwrap().visit(ast.parse(text)))
    assert unwrap.removed == Counter((each.function, each.arguments) for each in rewrites)
    assert comments(result) == comments(text)
    assert result.count("\n") == result.count("\r\n") or "\r" not in text


@pytest.mark.parametrize("seed", range(12))
def test_rewrites_change_nothing_else(seed):
    text = random.Random(seed).choice(PROGRAMS).read_text()
    if seed % 2:
        text = text.replace("    ", "\t").replace("\n", "\r\n")
    check_random_rewrites(text, seed, share=0.6)


TEXTS = st.text("ab \r\n", max_size=12)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(TEXTS, TEXTS)
def test_a_difference_leads_to_the_new_text_without_splitting_a_line_end(old, new):
    edits = difference(old, new)
    assert apply_edits(old, edits) == new
    assert edits == sorted(edits, key=lambda edit: edit[:2])
    assert all(old[at - 1 : at + 1] != "\r\n" for edit in edits for at in edit[:2] if at)
