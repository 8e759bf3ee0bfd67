"""The analysis against an oracle: generated programs that are run on each rank.

`COLLINT_ORACLE_EXAMPLES` sets how many are tried.
"""

import os
from functools import cache

import pytest

from analysis.programs import program
from analysis.simulation import diverges
from analysis.support import analysed

SEEDS = range(int(os.environ.get("COLLINT_ORACLE_EXAMPLES", "60")))


@cache
def outcome(seed):
    source = program(seed)
    return analysed({"main.py": source}), diverges(source)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_error_is_a_proof(seed):
    analysis, does_diverge = outcome(seed)
    if any(each.severity == "error" for each in analysis.findings) and not does_diverge:
        assert diverges(program(seed), attempts=2000), program(seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_silent(seed):
    analysis, does_diverge = outcome(seed)
    assert analysis.findings or analysis.unproven or not does_diverge, program(seed)


def test_most_of_what_diverges_is_a_finding():
    """So that neither law holds merely because nothing diverges, or because all is unproven."""
    diverging = [analysis for analysis, does_diverge in map(outcome, SEEDS) if does_diverge]
    assert len(SEEDS) / 4 < len(diverging) < len(SEEDS) * 3 / 4
    assert sum(bool(each.findings) for each in diverging) > len(diverging) * 3 / 4


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_a_program_of_agreed_conditions_is_not_reported(seed):
    source = program(seed, is_agreed=True)
    assert not diverges(source, attempts=8)
    assert not analysed({"main.py": source}).findings, source
