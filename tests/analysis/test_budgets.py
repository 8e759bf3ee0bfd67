"""What passes a cap becomes unknown. It never varies, and a hang behind it is not silent."""

from textwrap import indent

import pytest

from analysis.support import analysed
from collint.domain import budgets

HEADER = """\
import time

import torch
import torch.distributed as dist
"""
SAME, LOCAL = "options.size", "time.time()"


def lines(*parts):
    return "\n".join([HEADER, *parts, ""])


def barrier_if(value):
    return f"    if {value} > 5:\n        dist.barrier()"


def deep_calls(tested, other):
    depth = budgets.MAX_CALL_DEPTH + 5
    chain = (f"def f{i}(x, y):\n    return f{i + 1}(x, y)" for i in range(depth))
    main = f"def main(options):\n{barrier_if(f'f0({tested}, {other})')}"
    return lines(*chain, f"def f{depth}(x, y):\n    return x", main)


COSTLY = "    y = y\n" * budgets.MAX_CHEAP_COST


def many_contexts(tested, other, also="None"):
    calls = (f"    first({other} + {i}, {other}, 'n{i}')" for i in range(budgets.MAX_CONTEXTS + 5))
    last = barrier_if(f"first({tested}, {other}, 'last')[0]")
    first = f"def first(x, y, name):\n{COSTLY}    return x, {also}"
    return lines(first, "def main(options):", *calls, last)


def many_wrapping_contexts(tested, other):
    """No summary that wraps a model is lent."""
    return many_contexts(tested, other, "torch.nn.parallel.DistributedDataParallel(y)")


def borrowed_summary(tested, other):
    calls = (f"    first({other}, {other} + {i})" for i in range(budgets.MAX_EXACT_CONTEXTS + 5))
    last = barrier_if(f"first({tested}, {other})")
    return lines(f"def first(x, y):\n{COSTLY}    return x", "def main(options):", *calls, last)


def long_list(tested, other):
    items = ", ".join([tested, *[other] * (budgets.MAX_ITEMS + 5)])
    return lines(f"def main(options):\n    row = [{items}]", barrier_if("row[0]"))


def grown_list(tested, other):
    more = [f"    row.append({other})"] * (budgets.MAX_ITEMS + 5)
    return lines(f"def main(options):\n    row = [{tested}]", *more, barrier_if("row[0]"))


def large_dict(tested, other):
    entries = "".join(f"'k{i}': {other}, " for i in range(budgets.MAX_ITEMS + 5))
    table = f"def main(options):\n    table = {{{entries}'last': {tested}}}"
    return lines(table, barrier_if("table['last']"))


def deep_nesting(tested, other):
    depth = budgets.MAX_NESTING + 2
    nest = "[" * depth + "{}" + "]" * depth
    either = f"{nest.format(f'{tested}, {other}')} if options.on else {nest.format('1, 2')}"
    return lines(f"def main(options):\n    x = {either}", barrier_if("x" + "[0]" * depth))


def long_chain_of_passes(tested, other):
    count = budgets.MAX_PASSES + 3
    names = [f"x{i}" for i in range(count)]
    shifts = (f"        x{i} = x{i + 1}" for i in range(count - 1))
    start = f"def main(options):\n    y = {' = '.join(names)} = options.start"
    loop = ("    for _ in range(options.steps):", *shifts, f"        {names[-1]} = {tested}")
    return lines(start, *loop, f"        y = {other}", barrier_if("x0"))


def many_objects(tested, other):
    count = budgets.MAX_REFERENCES + 5
    arms = (
        f"    if options.kind == {i}:\n        box = Box({tested}, {other})" for i in range(count)
    )
    box = "class Box:\n    def __init__(self, x, y):\n        self.x, self.y = x, y"
    start = f"def main(options):\n    box = Box({tested}, {other})"
    return lines(box, start, *arms, barrier_if("box.x"))


each_cap = pytest.mark.parametrize(
    "write",
    [
        deep_calls,
        many_contexts,
        many_wrapping_contexts,
        borrowed_summary,
        long_list,
        grown_list,
        large_dict,
        deep_nesting,
        long_chain_of_passes,
        many_objects,
    ],
)


@each_cap
def test_a_cap_does_not_make_a_setting_vary(write):
    assert analysed({"main.py": write(SAME, LOCAL)}).findings == []


@each_cap
def test_a_cap_does_not_hide_a_hang(write):
    analysis = analysed({"main.py": write(LOCAL, SAME)})
    assert analysis.findings or analysis.unproven or analysis.notes


@pytest.mark.parametrize("write", [deep_calls, many_wrapping_contexts, long_chain_of_passes])
def test_a_cap_on_work_is_counted(write):
    notes = analysed({"main.py": write(LOCAL, SAME)}).notes
    assert "unfinished" in [kind for kind, *_ in notes]


def test_a_borrowed_stream_is_not_taken_to_be_endless():
    stream = f"def stream(rows):\n{COSTLY}    yield from rows"
    endless = [f"    stream(itertools.cycle(options.rows{index}))" for index in range(8)]
    loop = "    for _ in stream(iter(options.rows)):\n        dist.barrier()"
    text = lines("import itertools", stream, "def main(options):", *endless, loop)
    assert len(analysed({"main.py": text}).unproven) == 1


def test_a_method_that_borrows_a_summary_still_sets_its_fields():
    start = "class Job:\n    def __init__(self):\n        self.is_ready = False"
    prepare = indent(f"def prepare(self, rows):\n{COSTLY}    self.is_ready = True", "    ")
    jobs = [f"    job = Job()\n    job.prepare(options.rows{index})" for index in range(8)]
    ready = "    if job.is_ready and dist.get_rank() == 0:\n        dist.barrier()"
    text = lines(start, prepare, "def main(options):", *jobs, ready)
    assert [each.code for each in analysed({"main.py": text}).findings] == ["CLD301"]
