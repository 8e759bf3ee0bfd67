"""What Python accepts is parsed, in its place, and what would overflow the stack is refused."""

import ast

import libcst as cst
import pytest
from libcst.metadata import MetadataWrapper, PositionProvider

from collint.frontend.limits import USABLE_STACK_BYTES, UnreadableSource, run_with_deep_stack
from collint.frontend.syntax import parse_cst
from collint.frontend.tokens import rough_stack_use, stack_use

PROSE = "For more information, sort the corpus (or modify it) and report.\n" * 7000
FLAT = {
    "table": "T = [\n" + "    (1, 0.5),\n" * 19000 + "]\n",
    "table on one line": "T = {" + "'a': f(1)[2], " * 12000 + "}\n",
    "statements": "a.b(c[0] + 1)\n" * 12000,
    "string": f'T = """{PROSE}"""\n',
    "f-string": f'T = f"""{{a}}{PROSE}{{b}}"""\n',
    "comments": PROSE.replace("For", "# For"),
    "brackets in a string": "T = '" + "([{" * 20000 + "'\n",
}
DEEP = {
    "brackets": "[" * 50_000 + "]" * 50_000,
    "unclosed": "[1, " * 50_000,
    "chain": "a" + " or a" * 100_000,
    "chain over lines": "a" + " \\\n + a" * 100_000,
    "calls": "a" + "(1, 2)" * 50_000,
    "chains in chains": "(" * 100 + "a" + (" + a" * 1000 + ", 1)") * 100,
    "lambdas": "lambda a, b: " * 100_000 + "1",
    "elif": "if a: b\n" + "elif a: b\n" * 100_000,
    "f-string": "f'{" + "[" * 50_000 + "]" * 50_000 + "}'",
}
LAYOUTS = {
    "tab then spaces": "def f(on):\n    if on:\n\t    print(on)\n    return on\n",
    "spaces inside a tab": "if a:\n\tif b:\n         c(\n\td)\n\te\n",
    "string kept": "if a:\n    if b:\n\t    c('''\n\tx # \"\n''', d)\n",
    "lone backslash": "a = 1\n\\\nb = 2\nif a:\n  \\\n  c\n",
}


def parse(text):
    return run_with_deep_stack(lambda: parse_cst(text.encode()))


@pytest.mark.parametrize("name", FLAT)
def test_length_is_not_nesting(name):
    assert stack_use(FLAT[name]) < 100_000 < USABLE_STACK_BYTES < rough_stack_use(FLAT[name])


def test_a_long_string_is_parsed():
    assert parse(FLAT["f-string"]).code == FLAT["f-string"]
    pieces = "T = (\n" + "    'a'\n" * 4000 + ")\nlast\n"
    code = run_with_deep_stack(lambda: parse_cst(pieces.encode()).code)
    assert code.replace("+", "") == pieces


@pytest.mark.parametrize("name", DEEP)
def test_nesting_is_refused(name):
    with pytest.raises(UnreadableSource, match="nesting limit"):
        parse(DEEP[name])


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_that_python_accepts_keeps_its_meaning_and_places(name):
    expected, module = ast.parse(LAYOUTS[name]), parse(LAYOUTS[name])
    assert ast.dump(ast.parse(module.code)) == ast.dump(expected)
    ranges = MetadataWrapper(module).resolve(PositionProvider)
    places = {(at.start.line, at.start.column) for n, at in ranges.items() if type(n) is cst.Name}
    assert places >= {(n.lineno, n.col_offset) for n in ast.walk(expected) if type(n) is ast.Name}


def test_ambiguous_indentation_is_refused_as_python_does():
    with pytest.raises(UnreadableSource, match="inconsistent use of tabs") as refusal:
        parse("if a:\n \tx\n\t y\n")
    assert refusal.value.line == 3
