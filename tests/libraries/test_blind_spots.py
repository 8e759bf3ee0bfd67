"""Where a library with no spec seems to matter, collint says that it cannot see."""

import pytest
from analysis.support import analysed

HEAD = "import acme, copy\nfrom torch.distributed.fsdp import fully_shard\n"


def blind_spots(source, **settings):
    notes = analysed({"main.py": HEAD + source}, **settings).notes
    return [description for kind, _, _, description in notes if kind == "blind-spot"]


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("def run(model):\n    acme.comm.allreduce(fully_shard(model))", "`collectives`"),
        ("acme.local_rank()", "`rank-sources`"),
        ("def run(model):\n    acme.evaluate(fully_shard(model))", "`collectives`"),
        ("class Recipe(acme.Base):\n    def train_step(self, batch): ...", "`models`"),
    ],
)
def test_a_blind_spot_says_what_settles_it(source, advice):
    (description,) = blind_spots(source)
    assert advice in description


def test_ordinary_calls_are_not_listed():
    assert (
        blind_spots("def run(model):\n    acme.log(model)\n    copy.copy(fully_shard(model))") == []
    )


def test_a_declaration_settles_it():
    assert (
        blind_spots("acme.allreduce(fully_shard(acme.model))", collectives=("acme.allreduce",))
        == []
    )


def test_an_unknown_factory_of_a_model_or_a_loader_is_listed():
    source = (
        "import torch.distributed as dist\n"
        "model = acme.build()\n"
        "for batch in acme.batches():\n"
        "    dist.all_reduce(model(batch))\n"
    )
    found = " ".join(blind_spots(source))
    assert "a model comes from acme.build" in found
    assert "a loader comes from acme.batches" in found
