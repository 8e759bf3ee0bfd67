"""A step that the hang needs, and that the source does not show, makes an error a warning."""

import pytest

from analysis.support import analysed

GATED = """
import torch.distributed as dist

def helper(args):
    is_long = len(args.items) > 3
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
        ("if is_long", "warning"),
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


LEAVES = """
import torch.distributed as dist

def main(items):
    if dist.get_rank() == 0:
        {test}:
            return
    dist.barrier()
"""


@pytest.mark.parametrize(
    ("test", "severity"), [("if True", "error"), ("if len(items) > 3", "warning")]
)
def test_an_exit_behind_a_test_of_state_is_no_proof(test, severity):
    (finding,) = analysed({"main.py": LEAVES.format(test=test)}).findings
    assert finding.severity == severity


SUMMED = """
import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(2, 2)

    def forward(self, items):
        total = torch.zeros((), requires_grad=True)
        for x, y in items:
            if y.sum() > 0:
                total = total + self.head(x).sum()
        return total

def train(dataset):
    model = DistributedDataParallel(Net())
    for batch in DataLoader(dataset, sampler=DistributedSampler(dataset)):
        model(batch).backward()
"""


def test_a_sum_is_cut_off_only_if_every_term_is():
    (finding,) = analysed({"main.py": SUMMED}).findings
    assert (finding.code, finding.severity) == ("CLD305", "warning")
    assert "in every pass" in finding.message


DEALT = """
import math
import torch.distributed as dist

def main():
    rank, size = dist.get_rank(), dist.get_world_size()
    rows = open(f"rows_{{rank}}.txt").readlines()
    indices = list(range(len(rows)))
    total = math.ceil(len(rows) / size) * size
    {padding}
    for _ in indices[{share}]:
        dist.barrier()
"""


@pytest.mark.parametrize(
    ("padding", "share", "severity"),
    [
        ("indices += indices[: total - len(indices)]", "rank:total:size", "warning"),
        ("indices = (indices * 2)[:total]", "rank::size", "warning"),
        ("pass", "rank::size", "error"),
    ],
)
def test_dealing_out_a_padded_list_proves_no_more_than_its_length(padding, share, severity):
    (finding,) = analysed({"main.py": DEALT.format(padding=padding, share=share)}).findings
    assert finding.severity == severity


def test_an_mpi_collective_needs_a_job_that_mpi_launches():
    text = LEAVES.format(test="if True").replace("dist.barrier()", "MPI.COMM_WORLD.Barrier()")
    (finding,) = analysed({"main.py": "from mpi4py import MPI\n" + text}).findings
    assert finding.severity == "warning"
    assert "MPI launches the job" in finding.message
