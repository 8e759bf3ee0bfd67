"""The analysis against an oracle: programs that are run for each rank."""

import os
import re

import pytest
from hypothesis import HealthCheck, assume, given, settings

from analysis.programs import HEADER, OPERATIONS, programs
from analysis.simulation import diverges
from analysis.support import reported

pytestmark = pytest.mark.filterwarnings("ignore:The recursion limit will not be reset")
EXAMPLES = int(os.environ.get("COLLINT_ORACLE_EXAMPLES", "150"))
seeded = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
COLLECTIVES = tuple(f"comm.op{number}" for number in range(OPERATIONS))
LAUNCHES = [(True, False, a, b) for a, b in ((0, 0), (1, 2), (2, 1))]


def codes(files):
    return sorted(finding.code for finding in reported(files, collectives=COLLECTIVES))


@seeded
@given(programs())
def test_a_program_that_diverges_is_reported(source):
    assume(any(diverges(source, launch) for launch in LAUNCHES))
    assert codes({"main.py": source})


@seeded
@given(programs(agreed_only=True))
def test_a_program_of_agreed_conditions_is_not(source):
    assert not any(diverges(source, launch) for launch in LAUNCHES)
    assert not codes({"main.py": source})


def renamed(source):
    names = {"a": "rank", "b": "model", "kept": "loader", "agree": "f", "Job": "Trainer"}
    return {"main.py": re.sub(r"\w+", lambda word: names.get(word[0], word[0]), source)}


def with_helpers_extracted(source):
    source = source.replace("dist.get_rank()", "who()").replace("int(time.time())", "now()")
    helpers = "def who():\n    return dist.get_rank()\ndef now():\n    return int(time.time())\n"
    for name in sorted(set(re.findall(r"comm\.(op\d+)", source))):
        source = source.replace(f"comm.{name}()", f"do_{name}()")
        helpers += f"def do_{name}():\n    comm.{name}()\n"
    return {"main.py": source + helpers}


def with_helpers_moved(source):
    (source,) = with_helpers_extracted(source).values()
    body, mark, helpers = source.removeprefix(HEADER).partition("def who():")
    return {
        "main.py": "from tools import *\n" + body,
        "tools/__init__.py": "from .inner import *\n",
        "tools/inner.py": HEADER + mark + helpers,
    }


def with_imports_aliased(source):
    source = source.replace("import torch.distributed as dist", "from torch import distributed")
    source = source.replace("dist.all_reduce", "distributed.all_reduce")
    source = source.replace("import time", "from time import time as clock")
    source = source.replace("time.time()", "clock()").replace("dist.get_rank", "position")
    return {"main.py": "from torch.distributed import get_rank as position\n" + source}


@pytest.mark.parametrize(
    "rewrite", [renamed, with_helpers_extracted, with_helpers_moved, with_imports_aliased]
)
@settings(seeded, max_examples=EXAMPLES // 5)
@given(source=programs())
def test_a_rewrite_does_not_change_the_verdict(rewrite, source):
    assert codes(rewrite(source)) == codes({"main.py": source})
