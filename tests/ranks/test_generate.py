"""synced_generate on real ranks, against plain generate on an unsharded copy."""

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from collint_runtime import PeerFailedError, synced_generate
from ranks.harness import on_ranks, run_function
from ranks.models import (
    EOS,
    PAD,
    SHARDED,
    calls_of,
    collectives,
    gpt2,
    llama,
    mine,
    pairs_mesh,
    shard,
    stop_after,
    t5,
)


def prompt():
    """Two rows of three tokens, different on each rank."""
    return torch.tensor([[1, 5, 9], [1, 7, 3]]) + torch.tensor([0, 1, 2]) * dist.get_rank()


def uneven(**options):
    """Options under which rank 0 needs 3 steps and rank 1 needs 6, and rows end apart."""
    stops = stop_after(3, *mine((3, 2), (4, 6)))
    return {"inputs": prompt(), "max_new_tokens": 8, "logits_processor": stops, **options}


def cases_for_both_strategies():
    from transformers import GenerationConfig

    ragged = torch.tensor(mine([[1, 5]], [[1, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]]))
    with_eos = torch.tensor([[EOS, EOS, 5], [4, EOS, 6 + dist.get_rank()]])
    return {
        "greedy": uneven(),
        "sampled": uneven(do_sample=True, top_k=8, num_return_sequences=2),
        "synced_gpus off": uneven(synced_gpus=False),
        "synced_gpus on": uneven(synced_gpus=True),
        "input_ids keyword": uneven(inputs=None, input_ids=prompt()),
        "unequal budgets": {"inputs": prompt(), "max_new_tokens": mine(5, 1)},
        "unequal prompts": {"inputs": ragged, "max_length": 14, "eos_token_id": None},
        "several EOS ids": uneven(
            eos_token_id=[EOS, 20], logits_processor=stop_after(3, *mine((2, 3), (5, 1)), eos=20)
        ),
        "pad is EOS": uneven(pad_token_id=EOS),
        "no pad": uneven(pad_token_id=None),
        "EOS in the prompt": uneven(inputs=with_eos, pad_token_id=EOS),
        "left padding": uneven(
            inputs=with_eos, pad_token_id=EOS, attention_mask=torch.tensor([[0, 0, 1], [1, 1, 1]])
        ),
        "inferred mask": uneven(inputs=torch.tensor([[PAD, 4, 5], [1, 6, 7]])),
        "generation_config": {
            "inputs": prompt(),
            "generation_config": GenerationConfig(max_new_tokens=mine(6, 4), eos_token_id=20),
            "logits_processor": stop_after(3, mine(2, 4), eos=20),
        },
    }


def cases_for_lockstep():
    def long_enough(input_ids, scores):
        return torch.full((len(input_ids),), input_ids.shape[1] >= mine(7, 4))

    repeating = torch.tensor([[5, 6, 7, 5, 6] * mine(1, 2)])
    return {
        "beam": uneven(num_beams=3, logits_processor=stop_after(3, mine(2, 5))),
        "stopping criteria": uneven(logits_processor=None, stopping_criteria=[long_enough]),
        "min_new_tokens": uneven(min_new_tokens=2),
        "static cache": uneven(cache_implementation="static", max_new_tokens=mine(2, 8)),
        "guidance": uneven(guidance_scale=1.5),
        "prompt lookup": {
            "inputs": repeating,
            "prompt_lookup_num_tokens": 2,
            "max_new_tokens": mine(2, 5),
        },
        "chunked prefill": {"inputs": repeating, "prefill_chunk_size": 4, "max_new_tokens": 2},
    }


def check(reference, model, cases, strategy="lockstep"):
    for name, options in cases.items():
        print("case:", name)
        torch.manual_seed(dist.get_rank())
        expected = reference.generate(**{**options, "synced_gpus": False})
        expected_state = torch.get_rng_state()
        torch.manual_seed(dist.get_rank())
        assert_close(synced_generate(model, strategy=strategy, **options), expected)
        assert strategy == "pad" or torch.equal(torch.get_rng_state(), expected_state)


def unsynced_generate(how):
    shard(llama(), how).generate(**uneven())
    dist.all_reduce(torch.zeros(1))
    print("reached the end")


@pytest.mark.parametrize("how", ["fsdp2-children", "zero3"])
def test_plain_generate_diverges(how):
    result = run_function(unsynced_generate, how, collective_timeout=1)
    assert not result.finished
    assert "gloo" in "".join(result.stderr)
    assert "reached the end" not in "".join(result.stdout)


@pytest.mark.parametrize("how", [*SHARDED, "fsdp2-children"])
@on_ranks(2)
def test_lockstep_matches_plain_generate(how):
    reference = llama()
    check(reference, shard(reference, how), cases_for_both_strategies() | cases_for_lockstep())


@pytest.mark.parametrize("how", SHARDED)
@on_ranks(2)
def test_pad_matches_plain_generate(how):
    reference, cases = llama(), cases_for_both_strategies()
    if how != "fsdp2":  # The other cases differ only in padding, which the wrapper does not see.
        cases = {name: cases[name] for name in ("greedy", "sampled", "unequal budgets")}
    check(reference, shard(reference, how), cases, "pad")


@pytest.mark.parametrize("how", ["fsdp2", "zero3-prefetch"])
@on_ranks(2)
def test_a_finished_rank_does_not_run_out_of_positions(how):
    reference = gpt2()
    model = shard(reference, how)
    ids = torch.arange(3, mine(5, 17))[None]
    case = {"positions": {"inputs": ids, "max_length": 16, "eos_token_id": None}}
    for strategy in "lockstep", "pad":
        check(reference, model, case, strategy)


@on_ranks(2)
def test_a_deepspeed_module_returns_a_dict_with_nothing_extra():
    reference = llama()
    module = shard(reference, "zero3").module
    options = uneven(return_dict_in_generate=True, output_scores=True)
    ids = options.pop("inputs")
    expected, result = reference.generate(ids, **options), synced_generate(module, ids, **options)
    assert type(result) is type(expected)
    assert_close(result.sequences, expected.sequences)
    assert_close(result.scores, expected.scores)
    assert result.cache.get_seq_length() == expected.cache.get_seq_length()


@on_ranks(2)
def test_steps_and_votes_of_each_strategy():
    model = shard(llama(), "fsdp2")
    # lockstep votes before each of its 6 steps and once to stop; pad votes once on its options.
    for strategy, steps, votes in ("lockstep", 6, 7), ("pad", 8, 1):
        with calls_of(model) as calls, collectives() as seen:
            result = synced_generate(model, strategy=strategy, **uneven())
        assert result.shape[1] == 3 + mine(3, 6)
        assert len(calls) == steps
        assert [each for each in seen if each[0] != "all_gather"] == [("all_reduce", 1)] * votes


@on_ranks(2)
def test_pad_refuses_on_every_rank():
    model = shard(llama(), "fsdp2")
    refused = {
        "num_beams": 2,
        "min_new_tokens": 2,
        "stopping_criteria": [lambda *_: False],
        "stop_strings": "x",
        "max_time": 0.0,
        "guidance_scale": 2.0,
        "prompt_lookup_num_tokens": 2,
        "return_dict_in_generate": True,
    }
    for name, value in refused.items():
        with pytest.raises(mine(ValueError, PeerFailedError), match=f"cannot handle {name}"):
            synced_generate(model, strategy="pad", **uneven(**mine({name: value}, {})))
    with pytest.raises(ValueError, match="needs max_new_tokens"):
        synced_generate(model, prompt(), strategy="pad")
    with pytest.raises(ValueError, match="decoder-only"):
        synced_generate(shard(t5(), "fsdp2"), prompt(), strategy="pad", max_new_tokens=2)
    model.generation_config.num_beams = 2
    with pytest.raises(ValueError, match="num_beams"):
        synced_generate(model, strategy="pad", **uneven())


@pytest.mark.parametrize("how", SHARDED)
@on_ranks(2)
def test_encoder_decoders(how):
    reference = t5()
    base = {"inputs": prompt()[:, : mine(2, 3)], "max_new_tokens": 6}
    stops = {**base, "logits_processor": stop_after(1, mine(2, 4))}
    cases = {
        "greedy": stops,
        "sampled": {**stops, "do_sample": True, "synced_gpus": False},
        "beam": {**stops, "num_beams": 2},
        "unequal budgets": {**base, "max_new_tokens": mine(4, 1)},
    }
    model = shard(reference, how)
    check(reference, model, cases)
    options = {**stops, "return_dict_in_generate": True, "output_scores": True}
    result, expected = synced_generate(model, **options), reference.generate(**options)
    assert_close((result.sequences, result.scores), (expected.sequences, expected.scores))


@pytest.mark.parametrize("make", [llama, t5])
@on_ranks(2)
def test_errors_reach_the_peers(make):
    def explode(input_ids, scores):
        if input_ids.shape[1] == 4:
            raise ValueError("bad step")
        return scores

    reference = make()
    model = shard(reference, "fsdp2")
    options = {"inputs": prompt(), "max_new_tokens": 6, "eos_token_id": None}
    for fault, text in ({"typo": 1}, "typo"), ({"logits_processor": [explode]}, "bad step"):
        with pytest.raises(mine(PeerFailedError, ValueError), match=text):
            synced_generate(model, **options, **mine({}, fault))
    check(reference, model, {"afterwards": options})


@on_ranks(4)
def test_subgroups_generate_apart():
    mesh = pairs_mesh()["shard"]
    for make, start in (llama, 3), (t5, 1):
        reference = make()
        model = shard(reference, "fsdp2", mesh)
        stops = stop_after(start, mine(1, 2, 5, 3))
        options = {"inputs": prompt(), "max_new_tokens": 6, "logits_processor": stops}
        # The pairs make different numbers of calls, which a vote over WORLD could not survive.
        for _ in range(mine(1, 1, 2, 2)):
            with calls_of(model) as calls:
                check(reference, model, {make.__name__: options})
            assert len(calls) == mine(2, 2, 5, 5)
        assert_close(synced_generate(model, group=mesh, **options), reference.generate(**options))


@pytest.mark.parametrize("how", ["fsdp1-orig", "fsdp2", "zero3"])
@on_ranks(2)
def test_a_peft_model(how):
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj"], init_lora_weights=False)
    reference = get_peft_model(llama(), config).eval()
    model = shard(reference, how)
    for strategy in "lockstep", "pad":
        check(reference, model, {"peft": uneven()}, strategy)


@pytest.mark.parametrize("how", ["fsdp1", "fsdp1-orig"])
@on_ranks(2)
def test_fsdp1_whose_root_the_caller_has_gathered(how):
    reference = llama()
    model = shard(reference, how)
    with model.summon_full_params(model, recurse=False):
        check(reference, model, {"summoned": uneven()})
    with torch.no_grad():
        model(input_ids=prompt())
    check(reference, model, {"after a forward": uneven()})


class Policy:
    """A wrapper that is not a module, and takes none of transformers' options."""

    def __init__(self, model):
        self.model = model

    def generate(self):
        return self.model.generate(**uneven())


class Counter(torch.nn.Module):
    """A model with a `generate` of its own."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.layer(x)

    @torch.no_grad()
    def generate(self, x, steps):
        for _ in range(steps):
            x = self(x)
        return x


@on_ranks(2)
def test_other_objects_with_a_generate_method():
    policy = Policy(shard(llama(), "fsdp2"))
    assert_close(synced_generate(policy), Policy(llama()).generate())
    start, steps = torch.ones(1, 4), mine(0, 3)
    counter = shard(Counter(), "zero3")
    assert_close(synced_generate(counter, start, steps), Counter().generate(start, steps))


@on_ranks(2)
def test_unsharded_models_need_no_peers():
    reference = llama()
    ddp = shard(reference, "ddp")
    for model in reference, ddp, ddp.module:
        with collectives() as seen:
            assert_close(synced_generate(model, **uneven()), reference.generate(**uneven()))
        assert seen == []


class Gathering:
    """Gathers the layers once round each call, as DeepSpeed's hybrid engine does."""

    def __init__(self, model):
        self.model = model

    def generate(self, **options):
        layer = self.model.model.layers[0]
        layer.set_reshard_after_forward(False)
        layer.unshard()
        sequences = self.model.generate(**options)
        layer.set_reshard_after_forward(True)
        layer.reshard()
        longest = torch.tensor(sequences.shape[1])
        dist.all_reduce(longest, dist.ReduceOp.MAX)
        return sequences, longest.item()


class Retrying(Policy):
    def generate(self, attempts):
        return [self.model.generate(**uneven()) for _ in range(attempts)]


@on_ranks(2)
def test_a_wrapper_may_communicate_round_its_decoding_or_repeat_it():
    reference = llama()
    model, expected = shard(reference, "fsdp2"), reference.generate(**uneven())
    assert_close(synced_generate(Gathering(model), **uneven()), (expected, 9))
    for attempts in mine(1, 3), mine(2, 0):
        assert_close(synced_generate(Retrying(model), attempts), [expected] * attempts)


@on_ranks(2)
def test_generate_routed_through_a_forward():
    """Fabric does this so that FSDP1 gathers its root."""
    from lightning_fabric.strategies import SingleDeviceStrategy
    from lightning_fabric.wrappers import _FabricModule

    reference = llama()
    sharded = shard(reference, "fsdp1-orig")
    model = _FabricModule(sharded, SingleDeviceStrategy(), original_module=sharded.module)
    model.mark_forward_method("generate")
    with torch.no_grad():
        check(reference, model, {"first": uneven(), "again": uneven(num_beams=2)})


@on_ranks(2)
def test_a_sharded_assistant_model():
    reference, draft = llama(), llama()
    with torch.no_grad():
        draft.lm_head.weight[::2].neg_()  # Only some of its guesses should be right.
    model, assistant = shard(reference, "fsdp2"), shard(draft, "fsdp2")
    options = {"inputs": prompt()[:1], "max_new_tokens": mine(2, 5)}
    assert_close(
        synced_generate(model, assistant_model=assistant, **options), reference.generate(**options)
    )
