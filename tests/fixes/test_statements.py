"""The rewrites that add, guard, unguard and remove statements, alone and together."""

import pytest

from fixes.marks import fixed

CASES = {
    "lift": (
        "«if main:  # why\n    # first\n    «a()\n    b('''\n    x''')»\n\n    sync()\n"
        "    «save(«gather()»)»\nelse:\n    c()»\n",
        [
            ("unguard", ""),
            ("guard", "", "main"),
            ("guard", "", "main"),
            ("replace", "", "whole"),
        ],
        "# why\nif main:\n    # first\n    a()\n    b('''\n    x''')\n\nsync()\n"
        "if main:\n    save(whole)\nelse:\n    c()\n",
    ),
    "hoist at the margin": (
        "««save(«gather()»)»»\n",
        [("guard", "", "main"), ("above", "", "whole = gather()"), ("replace", "", "whole")],
        "whole = gather()\nif main:\n    save(whole)\n",
    ),
    "move": (
        "def f():\n    «if other:\n        return»\n    «x = gather()»\n    save(x)\n",
        [("remove", ""), ("below", "", "if other:", "\treturn")],
        "def f():\n    x = gather()\n    if other:\n        return\n    save(x)\n",
    ),
    "one line": (
        "def f():\n    if other:« »«return»\n",
        [("replace", "", "\n        "), ("above", "", "barrier()")],
        "def f():\n    if other:\n        barrier()\n        return\n",
    ),
}
STYLES = [lambda text: text, lambda text: text.replace("    ", "\t").replace("\n", "\r\n")]


@pytest.mark.parametrize("style", STYLES, ids=["plain", "tabs and CRLF"])
@pytest.mark.parametrize(("marked", "changes", "expected"), CASES.values(), ids=CASES)
def test_statement_rewrites(marked, changes, expected, style):
    head = "if x:\n    pass\n"
    changes = [[style(part).replace("\r", "") for part in change] for change in changes]
    assert fixed(style(head + marked), *changes) == style(head + expected)


def test_new_code_calls_the_shim_by_a_name_that_is_free():
    text = fixed("zero_loss = 1\nx = «0»\n", ("replace", "zero_loss", "zero_loss(a, zero_loss)"))
    assert text.endswith("x = collint_zero_loss(a, zero_loss)\n")


def test_a_block_can_take_several_statements():
    text = fixed("«a = f()\nif a:\n    g()»\nh()\n", ("with", "lockstep", "m"))
    assert text.endswith("with lockstep(m):\n    a = f()\n    if a:\n        g()\nh()\n")
