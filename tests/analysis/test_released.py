"""Model files, configurations and baselines that were written for 0.1 work unchanged.

0.1 wrote the baseline in fixtures/released, from the other files there.
"""

import json
import shutil
from collections import Counter

import pytest
from libraries.test_model_files import RELEASED_BEHAVIOURS

from analysis.support import FIXTURES, reported
from collint.cli import main

RELEASED_FACETS = """
rank data clock unknown token count exhausted failed axis stage member implied filed guess length
order none absent chosen by-rank raw width endless agreed limit even size world remainder share
ragged fitted gap is-main not-main index instant scalar number text nullable mask list dict
defaulting set stream lazy shape maybe-key inputs keyed micro generator subgroup data-group rng
module buffers decoder ddp fsdp1 fsdp2 zero3 tensor-parallel children reshards keeps mesh assumed
auto-sync engine grad output joined gathered lockstep no-sync no-grad alone others staggered
in-signal zero3-config zero3-config-kept torch-local numpy-local python-local seeded varying
qualifiers cause content structure varies arithmetic polarity container extent gathering sharded
wrapped wrapping descriptive region-modes sides local-rng lasting-modes
"""
USES = """\
import acme
import torch.distributed as dist


def uses(x, model):
    acme.f()
    acme.f(*x, **model)
    acme.f(model, [x, 1], "name", key=None)
    acme.Thing().f(x, 2)
    with acme.f(1) as result, acme.Thing().value:
        for item in acme.f(x):
            if result(item):
                acme.Thing().f()


def guarded():
    if dist.get_rank() == 0:
        dist.barrier()
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "released", tmp_path / "project"))
    return tmp_path / "project"


def test_the_baseline_still_hides_every_finding(project, capsys):
    assert main(["check", "--no-cache"]) == 0
    assert "No findings (30 in the baseline)" in "".join(capsys.readouterr())


def test_the_same_baseline_is_written_again(project):
    def entries():
        return Counter(map(repr, json.loads((project / "baseline.json").read_text())["entries"]))

    released = entries()
    (project / "baseline.json").unlink()
    assert main(["check", "--no-cache", "--update-baseline"]) == 0
    assert entries() == released


@pytest.mark.parametrize(
    "entry",
    [f'does = "{name}"' for name in RELEASED_BEHAVIOURS.split()]
    + [
        f'facets = "{word}", items = "{word}", needs = "{word}"' for word in RELEASED_FACETS.split()
    ],
    ids=lambda entry: entry.partition(",")[0],
)
def test_a_released_word_can_describe_any_member(entry):
    model = f"""
        ["acme"]
        f = {{ {entry} }}
        Thing = {{ object = "acme.Thing" }}
        ["acme.Thing"]
        f = {{ {entry} }}
        value = {{ attribute = true, {entry} }}
    """
    found = reported({"main.py": USES}, models={"acme.toml": model})
    assert ("CLD301", "guarded") in [(each.code, each.scope) for each in found]
