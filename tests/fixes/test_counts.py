"""Truncation is not safe where other code counts on having had every item."""

import pytest
from analysis.support import reported

SCRIPT = """
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

def train(net, data):
    model = DistributedDataParallel(net)
    mine = data[dist.get_rank() :: dist.get_world_size()]
    losses = {{}}
    {before}
    for item in mine:
        loss = model(item)
        loss.backward()
        losses[item] = loss
    {after}
"""


def safety(before="pass", after="pass"):
    (finding,) = reported({"main.py": SCRIPT.format(before=before, after=after)})
    assert "collint failed" not in finding.help
    return finding.fix and finding.fix.safety


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("same = mine", "return sum(losses.values()) / len(same)"),
        ("copy = list(mine)", "return sum(losses.values()) / len(copy)"),
        ("count = sum(1 for _ in mine)", "return sum(losses.values()) / count"),
        ("count = len(list(mine))", "return sum(losses.values()) / count"),
        ("pass", "return losses[mine[-1]]"),
    ],
)
def test_no_fix_where_the_number_of_items_is_used(before, after):
    assert safety(before, after) is None


@pytest.mark.parametrize(
    "after", ["return [losses[each] for each in mine]", "for each in mine: print(losses[each])"]
)
def test_unsafe_where_the_items_are_gone_through_again(after):
    assert safety(after=after) == "unsafe"


@pytest.mark.parametrize("before", ["pass", "same = mine", "print(mine[0], len(mine))"])
def test_safe_otherwise(before):
    assert safety(before) == "safe"
