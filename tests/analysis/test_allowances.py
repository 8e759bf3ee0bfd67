"""Scripts that call one framework share a budget for it, and lose none of its findings."""

import pytest

from analysis.support import analysed
from collint.domain.budgets import LEAST_SHARE, MAX_SHARED_STATEMENTS

FRAMEWORK = f"""\
import torch.distributed as dist

def save():
    if dist.get_rank() == 0:
        dist.barrier()

def main():
    {"; ".join(["x = 0"] * (LEAST_SHARE + 1))}
    save()
"""
SCRIPT = """\
import torch.distributed as dist
from framework import main

if {}:
    main()
    if dist.get_rank() == 1:
        dist.barrier()
"""


def project(scripts, guard='__name__ == "__main__"'):
    texts = {f"run{index}.py": SCRIPT.format(guard) for index in range(scripts)}
    return {"framework.py": FRAMEWORK, **texts}


def test_a_few_scripts_each_follow_the_framework():
    analysis = analysed(project(2))
    assert {each.path for each in analysis.findings} == set(project(2))
    assert not analysis.notes


@pytest.mark.parametrize("guard", ['__name__ == "__main__"', "True"])
def test_many_scripts_leave_the_framework_to_be_its_own_entry_point(guard):
    texts = project(MAX_SHARED_STATEMENTS // LEAST_SHARE, guard)
    analysis = analysed(texts)
    assert {each.path for each in analysis.findings} == set(texts)
    assert [note[:3] for note in analysis.notes] == [("unfinished", "framework.py", 7)]


def test_an_outside_object_costs_a_small_share_and_its_constructor_is_still_judged():
    engine = FRAMEWORK + "\nclass Engine:\n    def __init__(self):\n        self.size = main()\n"
    user = """\
import torch.distributed as dist
from framework import Engine

def report(engine: Engine):
    dist.all_reduce(engine.size)
"""
    analysis = analysed({"framework.py": engine, "user.py": user})
    assert [(each.path, each.line) for each in analysis.findings] == [("framework.py", 4)]
    assert [note[:2] for note in analysis.notes] == [("unfinished", "framework.py")]
