"""That ranks take turns is no surer than the tests by which they do."""

import pytest

from analysis.support import reported

TURNS = """\
import torch.distributed as dist

def prepare(job, total):
    if {first} != 0:
        dist.barrier()
    dist.all_reduce(total)
    if {second} == 0:
        dist.barrier()
"""


@pytest.mark.parametrize(
    ("first", "second", "severity"),
    [
        ("dist.get_rank()", "dist.get_rank()", "error"),
        ("dist.get_rank()", "job.rank", "warning"),
        ("job.rank", "dist.get_rank()", "warning"),
        ("job.rank", "job.rank", "warning"),
    ],
)
def test_both_turns_limit_the_severity(first: str, second: str, severity: str) -> None:
    found = reported({"main.py": TURNS.format(first=first, second=second)})
    assert [(each.code, each.severity) for each in found] == [("CLD301", severity)]
