"""A safe fix harms no run: generated scripts are executed before and after they are fixed."""

import os
import random
from itertools import product

import pytest
from analysis.support import reported

from collint.fixes.rewrite import rewritten
from fixes.scripts import script
from fixes.simulation import results

SEEDS = [*range(int(os.environ.get("COLLINT_FIX_EXAMPLES", "40"))), 151, 186, 207]
LAUNCHES = list(product([2, 4, 6, 7, 8, 9, 11], [False, True]))


def fixed(source, safeties):
    """The script after one fix at a time, and the findings that it has left."""
    for _ in range(8):
        findings = reported({"main.py": source})
        assert not any("collint failed" in each.help for each in findings), source
        fixes = [each.fix for each in findings if each.fix and each.fix.safety in safeties]
        if not fixes:
            return source, findings
        source = rewritten(source, fixes[0].rewrites)
    raise AssertionError(f"the fixes do not end:\n{source}")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_finished_run_keeps_its_results_and_a_hang_is_mended_or_reported(seed):
    source = script(random.Random(seed))
    safe, left = fixed(source, ["safe"])
    bold, left_by_bold = fixed(safe, ["safe", "unsafe"])
    for launch in LAUNCHES:
        before = results(source, launch)
        if safe != source:
            after = results(safe, launch)
            assert before is None or after == before, f"{launch}\n{safe}"
            assert after is not None or left, f"{launch}\n{safe}"
        if bold != safe and results(bold, launch) is None:
            assert left_by_bold, f"{launch}\n{bold}"


def test_the_scripts_have_hangs_that_safe_fixes_mend():
    sources = [script(random.Random(seed)) for seed in range(20)]
    hanging = [source for source in sources if results(source, (7, True)) is None]
    mended = [source for source in hanging if results(fixed(source, ["safe"])[0], (7, True))]
    assert len(mended) >= 4
