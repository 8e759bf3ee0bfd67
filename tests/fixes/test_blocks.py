from textwrap import dedent

import pytest

from .marks import ANY, GENERATE, ITER, LOCKSTEP, body, fixed


def test_the_whole_loop_moves_and_its_strings_do_not():
    before = '''\
        def f():
            # Decode.
            «while go:»  # until done
                text = """
        left
                    right""" + f"""{a}
                b"""

                call(a,
                     b) \\
                    .c()
        # commented out
                # last words
            else:
                stop()
                # closing remark

            # Afterwards.
            return text
        '''
    assert body(before, LOCKSTEP) == dedent('''\
        def f():
            # Decode.
            with lockstep(model):
                while go:  # until done
                    text = """
        left
                    right""" + f"""{a}
                b"""

                    call(a,
                         b) \\
                        .c()
        # commented out
                    # last words
                else:
                    stop()
                    # closing remark

            # Afterwards.
            return text
        ''')


@pytest.mark.parametrize("step", ["\t", "  ", "        "])
def test_the_indentation_is_that_of_the_file(step):
    before = "if a:\n\t«for x in y:»\n\t\tf(x)\n".replace("\t", step)
    after = "if a:\n\twith lockstep(model):\n\t\tfor x in y:\n\t\t\tf(x)\n"
    assert body(before, LOCKSTEP) == after.replace("\t", step)


def test_a_one_line_loop_at_the_end_of_the_file():
    assert body("«for x in y:» f(x)", LOCKSTEP) == "with lockstep(model):\n    for x in y: f(x)"


def test_a_form_feed_resets_the_indentation():
    before = "«\ffor x in y:»\n    f(x)\n"  # LibCST, and so the analysis, does not count it.
    after = "with lockstep(model):\n\f    for x in y:\n        f(x)\n"
    assert body(before, LOCKSTEP) == after


def test_a_block_that_holds_only_the_loop_takes_one_more_item():
    before = "with no_grad() as g:  # eval\n    «for x in y:»\n        f(x)\n"
    after = "with no_grad() as g, lockstep(model):  # eval\n    for x in y:\n        f(x)\n"
    assert body(before, LOCKSTEP) == after


def test_a_block_that_holds_more_is_left_as_it_is():
    before = "with no_grad():\n    «for x in y:» f(x)\n    reduce()\n"
    after = "with no_grad():\n    with lockstep(model):\n        for x in y: f(x)\n    reduce()\n"
    assert body(before, LOCKSTEP) == after


def test_a_suppression_stays_above_its_loop():
    before = "# collint: ignore[CLD304]\n# ok\n«for x in y:» f(x)\n"
    after = "with lockstep(model):\n    # collint: ignore[CLD304]\n    # ok\n    for x in y: f(x)\n"
    assert body(before, LOCKSTEP) == after


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_loops_and_calls_inside_each_other(newline):
    before = dedent("""\
        import torch
        «for a in «b»:»
            «while c:»
                out = «m.generate(
                    ids,
                )»
                if «done»: break
        «for d in e:» pass
        """)
    after = dedent("""\
        import torch
        from collint_runtime import any_rank, lockstep, synced_generate, synced_iter

        with lockstep(model):
            for a in synced_iter(b):
                with lockstep(model):
                    while c:
                        out = synced_generate(
                            m,
                            ids,
                        )
                        if any_rank(done): break
        with lockstep(model):
            for d in e: pass
        """).replace("\n\n", "\n")
    changes = (LOCKSTEP, ITER, LOCKSTEP, GENERATE, ANY, LOCKSTEP)
    assert fixed(before.replace("\n", newline), *changes) == after.replace("\n", newline)


def test_mixed_line_ends_are_kept():
    before = "import torch\n«for x in y:»\r\n    f(x)\n"
    assert fixed(before, LOCKSTEP) == (
        "import torch\nfrom collint_runtime import lockstep\n"
        "with lockstep(model):\r\n    for x in y:\r\n        f(x)\n"
    )
