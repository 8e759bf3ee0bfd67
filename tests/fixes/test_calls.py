from textwrap import dedent

import pytest

from collint.fixes.errors import FixError
from collint.fixes.rewrite import rewritten
from collint.report import Rewrite

from .marks import ANY, GENERATE, ITER, PADDED, SORTED, body

GROUPED = (*ITER, "group=g")


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("for x in «a»: pass  # why", ITER, "for x in synced_iter(a): pass  # why"),
        ("for x in «f(a)»: pass", GROUPED, "for x in synced_iter(f(a), group=g): pass"),
        ("for x in «a, b»: pass", ITER, "for x in synced_iter((a, b)): pass"),
        ("for x in «*a, *b,»: pass", GROUPED, "for x in synced_iter((*a, *b,), group=g): pass"),
        ("for x in «(a, b)»: pass", ITER, "for x in synced_iter((a, b)): pass"),
        ("for x in «(a or b)»: pass", GROUPED, "for x in synced_iter(a or b, group=g): pass"),
        ("for x in«[a]»: pass", ITER, "for x in synced_iter([a]): pass"),
        ("if«(a)»: pass", ANY, "if any_rank(a): pass"),
        ("if «((a))»: pass", ANY, "if any_rank(((a))): pass"),
        ("while «x := f()»: pass", ANY, "while any_rank(x := f()): pass"),
        ("while «(x := f())»: pass", (*ANY, "group=g"), "while any_rank(x := f(), group=g): pass"),
        ("for x in «(i for i in a)»: pass", ITER, "for x in synced_iter(i for i in a): pass"),
        ("y = «(i for i in a)»", GROUPED, "y = synced_iter((i for i in a), group=g)"),
        ("sum(«i for i in a»)", GROUPED, "sum(synced_iter((i for i in a), group=g))"),
        ("def f(): y = «yield a»", ANY, "def f(): y = any_rank((yield a))"),
        ("def f(): y = «(yield a)»", ANY, "def f(): y = any_rank((yield a))"),
        ("[x for x in «a» if x]", ITER, "[x for x in synced_iter(a) if x]"),
        ('s = "é中😀"; y = «a»', SORTED, 's = "é中😀"; y = sorted(a)'),
        ("y = «m.generate(a, n=1)»", GENERATE, "y = synced_generate(m, a, n=1)"),
        ("y = «m.generate()»", PADDED, 'y = synced_generate(m, strategy="pad")'),
        ("«a[0].generate(**k)»[0]", PADDED, 'synced_generate(a[0], **k, strategy="pad")[0]'),
        ("y = «(a or b) . generate (*x,)»", GENERATE, "y = synced_generate((a or b), *x,)"),
        ("y = «(m.generate((a)))»", PADDED, 'y = (synced_generate(m, (a), strategy="pad"))'),
        ("«m.generate(i for i in a)»", GENERATE, "synced_generate(m, (i for i in a))"),
        ("«m.generate(i for i in a)»", (*GENERATE, "b"), "synced_generate(m, (i for i in a), b)"),
        ("y = f'{«m.generate(a)»}'", GENERATE, "y = f'{synced_generate(m, a)}'"),
    ],
)  # fmt: skip
def test_one_line(before, change, after):
    assert body(before, change) == after


LAYOUTS = {
    "one argument a line": (
        """\
        out = «self.model.generate(  # greedy
            # the prompt
            ids,
            n=1,  # short
        )»
        """,
        PADDED,
        """\
        out = synced_generate(  # greedy
            self.model,
            # the prompt
            ids,
            n=1,  # short
            strategy="pad",
        )
        """,
    ),
    "no trailing comma": (
        """\
        out = «m.generate(
            ids,
            n=1  # short
        )»
        """,
        PADDED,
        """\
        out = synced_generate(
            m,
            ids,
            n=1,  # short
            strategy="pad"
        )
        """,
    ),
    "arguments on one hanging line": (
        """\
        out = «m.generate(
            ids, n=1
        )»
        """,
        PADDED,
        """\
        out = synced_generate(
            m, ids, n=1, strategy="pad"
        )
        """,
    ),
    "arguments under the parenthesis": (
        """\
        out = «self.engine.module.generate(ids,
                                          n=1)»
        """,
        GENERATE,
        """\
        out = synced_generate(self.engine.module, ids,
                              n=1)
        """,
    ),
    "arguments under a parenthesis that moves right": (
        """\
        out = «m.generate(ids,
                         n=1)»
        """,
        GENERATE,
        """\
        out = synced_generate(m, ids,
                              n=1)
        """,
    ),
    "a chain with a comment": (
        """\
        out = «(
            m  # the policy
            .generate(ids)
        )»
        """,
        GENERATE,
        """\
        out = (
            synced_generate(m,  # the policy
            ids)
        )
        """,
    ),
    "an aligned iterable": (
        """\
        for x in «zip(a,
                     b)»:
            pass
        """,
        ITER,
        """\
        for x in synced_iter(zip(a,
                                 b)):
            pass
        """,
    ),
    "a test in parentheses": (
        """\
        if «(
            a  # first
            and b  # second
        )»:
            pass
        """,
        (*ANY, "group=g"),
        """\
        if any_rank(
            a  # first
            and b, group=g  # second
        ):
            pass
        """,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_is_kept(name):
    before, change, after = LAYOUTS[name]
    assert body(before, change) == dedent(after)


def test_nested_rewrites():
    before = "for x in ««m.generate(«a.generate(b)»)»»: y = «c»"
    assert body(before, ITER, GENERATE, GENERATE, ANY) == (
        "for x in synced_iter(synced_generate(m, synced_generate(a, b))): y = any_rank(c)"
    )


def test_a_rewrite_inside_a_receiver():
    before = "««a.generate(x)».generate(y)»"
    assert body(before, GENERATE, GENERATE) == "synced_generate(synced_generate(a, x), y)"


def test_sorting_comes_before_iterating():
    assert body("for x in««(a)»»: pass", ITER, SORTED) == "for x in synced_iter(sorted(a)): pass"


def test_two_findings_that_ask_for_the_same_rewrite_get_one():
    assert body("for x in ««a»»: pass", ITER, ITER) == "for x in synced_iter(a): pass"


@pytest.mark.parametrize(
    ("before", "changes", "cause"),
    [
        ("for x in ««a»»: pass", [ITER, GROUPED], "in a different way"),
        ("for x in «a + » b: pass", [ITER], "not where the finding says"),
        ("for x in «synced_iter(a)»: pass", [ITER], "already uses synced_iter"),
        ("«generate(a)»", [GENERATE], "not written as receiver.method"),
        ("«super().generate(a)»", [GENERATE], "super"),
        ("«m.generate(strategy=1)»", [PADDED], "would not parse: keyword argument repeated"),
        ("«a» = 1", [ITER], "would not parse"),
        ("type T = int; «a» = 1", [ITER], "would not parse"),
        ("for x in «a» pass", [ITER], "syntax error"),
    ],
)
def test_refusals_name_their_cause(before, changes, cause):
    with pytest.raises(FixError, match=cause):
        body(before, *changes)


def test_syntax_newer_than_the_interpreter():
    assert body("def f[T](a: T): return «a»", ANY) == "def f[T](a: T): return any_rank(a)"


def test_positions_on_a_line_that_libcst_would_respace():
    # The analysis counts columns in LibCST's version of the line, which has no space before ":".

    text = "try: pass\nexcept A : y = b\n"
    result = rewritten(text, [Rewrite("call", (2, 15, 2, 16), "sorted")])
    assert result == "try: pass\nexcept A : y = sorted(b)\n"
