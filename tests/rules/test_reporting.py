"""From partings to findings: evidence, one finding for each cause, and what is left unproven."""

import random
from textwrap import dedent

import pytest
from analysis.support import FIXTURES, analysed, read, reported

import collint_rules

HEADER = "import torch\nimport torch.distributed as dist\n"
HANGS = sorted(path for path in (FIXTURES / "hangs").iterdir() if path.name != "__pycache__")[::6]


def project(body):
    return {"main.py": HEADER + dedent(body).lstrip("\n")}


def test_the_evidence_shows_the_cause_the_exit_and_the_collective():
    (finding,) = reported(
        project("""
        def save():
            if dist.get_rank() != 0:
                print("skipped")
                return
            dist.barrier()
        save()
        """)
    )
    assert [link.line for link in finding.evidence] == [4, 6, 7]
    assert "`return`" in finding.evidence[1].note
    assert (finding.code, finding.scope) == ("CLD301", "save")


@pytest.mark.parametrize("path", HANGS, ids=lambda path: path.stem)
def test_no_line_is_shown_twice_and_the_order_of_partings_plays_no_part(path, monkeypatch):
    expected = analysed(read(path))
    assert expected.findings
    for finding in expected.findings:
        places = [(link.path, link.line) for link in finding.evidence]
        assert len(places) == len(set(places))

    def shuffled(function):
        def call(solution, *rest):
            partings = random.Random(0).sample(solution.partings, len(solution.partings))
            return function(solution._replace(partings=tuple(partings)), *rest)

        return call

    for name in ("findings", "unproven"):
        monkeypatch.setattr(collint_rules, name, shuffled(getattr(collint_rules, name)))
    assert analysed(read(path)) == expected


def test_a_test_that_differs_only_because_of_a_finding_is_a_related_location():
    (finding,) = reported(
        project("""
        total = None
        if dist.get_rank() == 0:
            total = torch.ones(1)
            dist.all_reduce(total)
        if total is not None:
            dist.broadcast(total, 0)
        """)
    )
    assert (finding.line, [each.line for each in finding.related]) == (4, [7])


def test_two_guards_are_two_findings():
    guard = "if dist.get_rank() == 0:\n    dist.{}(torch.ones(1))\n"
    findings = reported(project(guard.format("all_reduce") + guard.format("all_gather")))
    assert [(each.line, each.related) for each in findings] == [(3, ()), (5, ())]


def test_an_unproven_branch_names_its_collective_and_the_missing_link():
    analysis = analysed(
        project("""
        import elsewhere
        if elsewhere.decide(dist.get_rank()):
            dist.barrier()
        if dist.get_rank() == 0:
            dist.all_reduce(torch.ones(1))
        """)
    )
    ((kind, _, line, description),) = analysis.unproven
    assert (kind, line) == ("unknown-branch", 4)
    assert "barrier at main.py:5" in description and "decide()" in description
    assert [each.line for each in analysis.findings] == [6]


BATCHES = """\
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

def train(model, dataset):
    for batch in DataLoader(dataset, sampler=DistributedSampler(dataset)):
        if {}:
            dist.barrier()
"""


def test_a_field_of_the_batch_may_be_alike_on_all_ranks_but_a_loss_is_not():
    [field] = reported({"main.py": BATCHES.format('batch["last"].item()')})
    [loss] = reported({"main.py": BATCHES.format("model(batch).isnan()")})
    assert field.severity == "warning" and "(if the ranks' data differ in this)" in field.message
    assert loss.severity == "error"


def test_a_test_may_catch_errors_to_report_them():
    source = """\
import torch.distributed as dist

def worker(results, path):
    try:
        if dist.get_rank() == 0:
            open(path, "w").write("done")
        dist.barrier()
    except Exception as error:
        results.put(error)
    dist.barrier()
"""
    assert [each.code for each in reported({"worker.py": source})] == ["CLD303"]
    assert not reported({"test_worker.py": source})


def test_a_warning_in_a_test_is_pedantic_unless_it_is_a_script():
    source = """\
import torch.distributed as dist

def worker(rank):
    dist.init_process_group("gloo")
    if rank == 0:
        dist.barrier()
"""
    assert [each.severity for each in reported({"worker.py": source})] == ["warning"]
    assert not reported({"test_worker.py": source})
    script = f"import settings\n{source}rank = settings.read()\nworker(rank)\n"
    assert [each.severity for each in reported({"test_net.py": script})] == ["warning"]


def test_a_set_of_parameters_is_not_sorted():
    found = reported(read(FIXTURES / "cases" / "sets_of_objects.py"))
    assert found and all(each.fix is None and "dict.fromkeys" in each.help for each in found)
