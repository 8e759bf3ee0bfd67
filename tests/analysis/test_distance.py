"""The further the evidence of a finding reaches, the less is claimed for it."""

from textwrap import indent

import pytest

from analysis.support import analysed
from collint.domain.budgets import MAX_CALLS_TO_MATTER, MAX_DISTANCE, MAX_DISTANCE_OF_AN_ERROR

STEPS = 3
"""The rank, the test that sets the flag, and the call that returns it."""


def behind(calls, test="dist.get_rank() == 0"):
    chain = (f"def f{i}():\n    f{i + 1}()" for i in range(1, calls))
    text = "\n".join(
        [
            "import os, torch.distributed as dist",
            f"def is_due():\n    due = False\n    if {test}:\n        due = True; print()",
            "    return due",
            "def main():\n    if is_due():\n        f1()",
            *chain,
            f"def f{calls}():\n    dist.barrier()\n",
        ]
    )
    return analysed({"main.py": text})


@pytest.mark.parametrize(
    ("distance", "severity"),
    [
        (MAX_DISTANCE_OF_AN_ERROR, "error"),
        (MAX_DISTANCE_OF_AN_ERROR + 1, "warning"),
        (MAX_DISTANCE, "warning"),
    ],
)
def test_a_long_proof_is_a_warning_that_says_so(distance, severity):
    (finding,) = behind(distance - STEPS).findings
    assert finding.severity == severity
    assert ("come together in one run" in finding.message) == (severity == "warning")


def test_a_longer_one_is_listed_instead():
    analysis = behind(MAX_DISTANCE + 1 - STEPS)
    assert not analysis.findings
    assert [entry[2] for entry in analysis.unproven] == [8]


@pytest.mark.parametrize(
    ("test", "is_reported"),
    [("'RANK' in os.environ", True), ("'save' in os.getenv('STEPS')", False)],
)
def test_a_launchers_variable_is_no_option(test, is_reported):
    analysis = behind(MAX_DISTANCE - STEPS, f"{test} and dist.get_rank() == 0")
    assert bool(analysis.findings) == is_reported


def far_from_a_barrier(calls, top_level=""):
    chain = (f"def f{i}():\n    f{i + 1}()" for i in range(1, calls))
    text = "\n".join(
        [
            "import time\nimport torch.distributed as dist",
            "def main(deadline):\n    if time.time() < deadline:\n        f1()",
            *chain,
            f"def f{calls}():\n    dist.barrier()\n{top_level}",
        ]
    )
    return [each.line for each in analysed({"main.py": text}).findings]


def test_only_a_script_is_run_for_the_sake_of_a_far_collective():
    assert far_from_a_barrier(MAX_CALLS_TO_MATTER) == [4]
    assert far_from_a_barrier(MAX_CALLS_TO_MATTER + 1) == []
    assert far_from_a_barrier(MAX_CALLS_TO_MATTER + 1, "main(60)\n") == [4]


KEYS_BY_TASK = """
meters = {}
for batch in loader:
    if batch["task"] == "captions":
        meters["score"] = batch["inputs"].sum()
for meter in meters.values():
    dist.all_reduce(meter)
"""
ONE_ENTRY = """
totals = torch.zeros(2)
for batch in loader:
    totals[0] = net(batch).sum()
    if totals[1] > 0:
        dist.barrier()
"""


@pytest.mark.parametrize("body", [KEYS_BY_TASK, ONE_ENTRY])
def test_what_may_be_alike_on_all_ranks_is_no_error(body):
    head = [
        "import torch, torch.distributed as dist",
        "from torch.utils.data import DataLoader, DistributedSampler",
        "def run(net, data):",
        "    loader = DataLoader(data, sampler=DistributedSampler(data))",
    ]
    (finding,) = analysed({"main.py": "\n".join(head) + indent(body, "    ")}).findings
    assert finding.severity == "warning"
