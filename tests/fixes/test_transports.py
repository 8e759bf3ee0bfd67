"""The shim votes through torch.distributed, so it cannot mend a job that communicates otherwise."""

import pytest
from analysis.support import reported

LOOP = """
import time
{imports}

def train(rows, deadline):
    for row in rows:
        if time.time() > deadline:
            break
        {barrier}
"""


@pytest.mark.parametrize(
    ("imports", "barrier", "is_fixed"),
    [
        ("import torch.distributed as dist", "dist.barrier()", True),
        ("import horovod.torch as hvd", "hvd.barrier()", False),
        ("import torch_xla.core.xla_model as xm", "xm.rendezvous('step')", False),
        ("from mpi4py import MPI", "MPI.COMM_WORLD.Barrier()", False),
    ],
)
def test_a_vote_is_offered_only_where_the_shim_can_hold_it(imports, barrier, is_fixed):
    (finding,) = reported({"main.py": LOOP.format(imports=imports, barrier=barrier)})
    assert (finding.fix is not None) == is_fixed
    assert ("torch.distributed" in finding.help) != is_fixed
