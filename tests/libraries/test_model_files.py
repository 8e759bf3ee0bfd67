"""Users can describe a library of their own, and the files that they have written keep working."""

import pytest
from analysis.support import FIXTURES, reported

from collint.errors import CollintError
from collint.index.specs import Specs
from collint.libraries.registry import handlers

RELEASED_BEHAVIOURS = """
add append backward batched bool call_first chain choose_token chunk clear copy counter create
dataset_filter dataset_repeat ddp declared decorator deepspeed defaultdict dict direct_forward
elementwise endless enter enumerate environment even_sampler exit extend fill filter fit fold
framework fromkeys fsdp full_state_dict fully_shard gather_list gathered generate generator get
getattr groupby inner_module islice items iter launch launched_model len like loader lockstep log
logged_metrics map mesh_axis metric module namespace new_group next number numel pad partial plan
prepare progress random range rank reduce replace reveal same_length sample seed select set
setattr shape sharded_save shuffle signal size sort sorted spawn split split_between split_by_rank
state_dict state_dict_options submodules subset synced_generate synced_iter tensor tensor_parallel
text tokenize tolist type type_test union unwrap update vote where zip
"""
GUARDED = {
    "main.py": """\
import comms

def main(loss):
    if comms.me() == 0:
        comms.average(loss)
"""
}


def test_a_model_of_the_users_own():
    model = """\
["comms"]
me = { does = "rank" }
average = { params = "value", collective = "all_reduce", gathers = "value" }
"""
    assert reported(GUARDED) == []
    assert [each.code for each in reported(GUARDED, models={"own.toml": model})] == ["CLD301"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('["a"]\nb = { colective = "x" }', "did you mean 'collective'"),
        ('["a"]\nb = { facets = "rnk" }', "did you mean 'rank'"),
        ('["a"]\nb = { weak = "yes" }', "weak must be a bool"),
        ('["a"]\n"@extend" = "b"', "did you mean '@extends'"),
        ("b = 1", "must be inside a section"),
        ("[a", "own.toml"),
    ],
)
def test_a_faulty_model_names_its_fault(text, cause):
    with pytest.raises(CollintError, match=cause):
        Specs({"own.toml": text})


def test_an_unknown_behaviour_is_refused():
    with pytest.raises(CollintError, match="unknown `does`"):
        reported(GUARDED, models={"own.toml": '["a"]\nb = { does = "nothing" }'})


def test_the_behaviours_of_the_first_release_exist():
    assert set(RELEASED_BEHAVIOURS.split()) - set(handlers()) == set()


@pytest.mark.parametrize(
    "entry", ['facets = "staggered"', 'collective = "barrier", facets = "staggered"']
)
def test_ranks_that_take_turns_must_not_communicate(entry):
    models = {"own.toml": f'["comms"]\nin_turn = {{ {entry} }}'}
    head = "import comms, torch.distributed as dist\ndef main(x):\n    with comms.in_turn():\n"
    assert reported({"main.py": head + "        print(x)\n"}, models=models) == []
    found = reported({"main.py": head + "        dist.all_reduce(x)\n"}, models=models)
    assert [each.code for each in found] == ["CLD301"]


def test_the_example_in_the_manual_works():
    manual = (FIXTURES.parent / "docs" / "models.md").read_text()
    model = manual.split("```toml\n")[1].split("```")[0]
    source = "import acme.comm\n\nif acme.comm.Cluster().is_leader:\n    acme.comm.sum(1)\n"
    found = reported({"main.py": source}, models={"own.toml": model})
    assert [each.code for each in found] == ["CLD301"]
