"""A step that the hang needs, and that the source does not show, makes an error a warning."""

import pytest

from analysis.support import analysed

GATED = """
import torch.distributed as dist

def helper(args):
    for index, _ in enumerate(args.items):
        {test}:
            dist.barrier()

def main(args):
    if dist.get_rank() == 0:
        helper(args)
"""


@pytest.mark.parametrize(
    ("test", "severity"),
    [
        ("if True", "error"),
        ("if args.synchronise", "error"),
        ("if dist.is_initialized()", "error"),
        ("if index % 10 == 0", "error"),
        ("if len(args.items) > 3", "warning"),
        ("if not any(hasattr(each, 'name') for each in args.items)", "warning"),
    ],
)
def test_a_collective_behind_a_test_of_state_is_no_proof(test, severity):
    (finding,) = analysed({"main.py": GATED.format(test=test)}).findings
    assert finding.severity == severity


LIMITED = """
import torch.distributed as dist

def main(items, args):
    for step, item in enumerate(items[dist.get_rank() :: dist.get_world_size()]):
        if {test}:
            {jump}
        dist.all_reduce(item)
"""


@pytest.mark.parametrize(
    ("test", "jump", "severity"),
    [
        ("step > args.steps", "break", "warning"),
        ("step == 50", "return", "warning"),
        ("args.steps > 0 and step > args.steps", "break", "error"),
        ("args.dry_run", "break", "error"),
        ("step < args.resumed", "continue", "error"),
    ],
)
def test_an_uneven_loop_with_a_limit_is_no_proof(test, jump, severity):
    (finding,) = analysed({"main.py": LIMITED.format(test=test, jump=jump)}).findings
    assert finding.severity == severity
