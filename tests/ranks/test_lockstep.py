"""lockstep on real ranks, against unsharded copies of the same models."""

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from collint_runtime import OutOfStepError, PeerFailedError, lockstep, synced_generate
from ranks.harness import on_ranks, run_function
from ranks.models import (
    SHARDED,
    batches,
    calls_of,
    collectives,
    gpt2,
    llama,
    mine,
    net,
    pairs_mesh,
    shard,
    stop_after,
    t5,
)


@pytest.mark.parametrize("how", [*SHARDED, "fsdp2-children", "zero3-prefetch"])
@on_ranks(3)
def test_an_eval_loop_reads_everything(how):
    reference = net()
    model = shard(reference, how)
    for counts in (0, 5, 2), (3, 5, 4), (0, 0, 0):
        data = batches(mine(*counts))
        with lockstep(model), torch.no_grad():
            outputs = [model(batch) for batch in data]
        assert_close(outputs, [reference(batch) for batch in data])


def decode(model, steps):
    tokens, cache = [mine(5, 9)], None
    with lockstep(model), torch.no_grad():
        while True:
            out = model(input_ids=torch.tensor([tokens[-1:]]), cache=cache, use_cache=True)
            cache = out.cache
            tokens.append(int(out.logits[0, -1].argmax()))
            if len(tokens) > steps:
                return tokens, cache


@pytest.mark.parametrize("how", SHARDED)
@on_ranks(2)
def test_a_decode_loop_may_return_and_keeps_its_cache(how):
    reference, steps = llama(), mine(2, 6)
    model = shard(reference, how)
    with calls_of(model) as calls:
        tokens, cache = decode(model, steps)
    assert tokens == decode(reference, steps)[0]
    assert cache.get_seq_length() == steps
    assert len(calls) == 6


@on_ranks(2)
def test_an_engine_and_its_module_are_interchangeable():
    reference, data = net(), batches(mine(1, 3))
    engine = shard(reference, "zero3")
    for named in engine, engine.module:
        for called in engine, engine.module:
            with lockstep(named), torch.no_grad():
                outputs = [called(batch) for batch in data]
            assert_close(outputs, [reference(batch) for batch in data])


@pytest.mark.parametrize("how", ["fsdp2-children", "zero3"])
@on_ranks(2)
def test_methods_that_bypass_the_forward(how):
    reference, data = net(), batches(mine(0, 3))
    model = shard(reference, how)
    with lockstep(model), torch.no_grad():
        outputs = [model.encode(batch) for batch in data]
    assert_close(outputs, [reference.encode(batch) for batch in data])


@on_ranks(2)
def test_each_step_costs_one_single_element_all_reduce():
    model = shard(net(), "fsdp2")
    with collectives() as seen, lockstep(model), torch.no_grad():
        for batch in batches(mine(1, 4)):
            model(batch)
    assert [each for each in seen if each[0] != "all_gather"] == [("all_reduce", 1)] * 5


@on_ranks(2)
def test_a_custom_filler_replaces_the_loan():
    model = shard(net(), "fsdp2")
    unpicklable, fills = (lambda: None), []
    with (
        pytest.raises(mine(PeerFailedError, TypeError), match="cannot be pickled"),
        lockstep(model),
        torch.no_grad(),
    ):
        for batch in batches(mine(0, 3)):
            model(batch, note=unpicklable)
    with lockstep(model, filler=lambda: fills.append(model(torch.ones(1, 4)))), torch.no_grad():
        for batch in batches(mine(0, 3)):
            model(batch, note=unpicklable)
    assert [fill.requires_grad for fill in fills] == [False] * mine(3, 0)


@on_ranks(2)
def test_fillers_keep_the_random_state_and_the_modes_of_the_call():
    model = shard(net().train(), "fsdp2")
    with lockstep(model):
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
            outputs = [model(batch.bfloat16()) for batch in batches(mine(1, 3))]
        state = torch.get_rng_state()
    assert torch.equal(state, torch.get_rng_state())
    assert len(outputs) == mine(1, 3)


@on_ranks(2)
def test_a_generator_may_be_closed_inside_the_block():
    reference = net()
    model = shard(reference, "fsdp2")

    def stream():
        with lockstep(model):
            for batch in batches(4):
                yield model(batch)

    with torch.no_grad():
        outputs = stream()
        taken = [next(outputs) for _ in range(mine(1, 3))]
        outputs.close()
    assert_close(taken, [reference(batch) for batch in batches(4)[: mine(1, 3)]])


@pytest.mark.parametrize("how", ["fsdp2", "zero3"])
@on_ranks(3)
def test_uneven_numbers_of_generate_calls(how):
    reference = llama()
    model = shard(reference, how)
    prompts = [torch.tensor([[1, 4 + dist.get_rank(), 9 + n]]) for n in range(mine(0, 1, 2))]
    options = {"max_new_tokens": 5, "logits_processor": stop_after(3, mine(0, 4, 2))}
    expected = [reference.generate(prompt, **options) for prompt in prompts]
    for generate in (
        lambda prompt: synced_generate(model, prompt, **options),
        lambda prompt: synced_generate(model, prompt, strategy="pad", **options),
        lambda prompt: model.generate(prompt, **options),
        lambda prompt: model.generate(prompt, synced_gpus=True, **options),
    ):
        with lockstep(model):
            outputs = [generate(prompt) for prompt in prompts]
        assert_close(outputs, expected)
    assert "_has_unfinished_sequences" not in vars(getattr(model, "module", model))


@pytest.mark.parametrize("how", ["fsdp2-children", "zero3"])
@on_ranks(2)
def test_an_encoder_decoder_can_be_scored_and_generate(how):
    reference, ids = t5(), torch.tensor([[4, mine(5, 6), 7]])
    model = shard(reference, how)
    with lockstep(model), torch.no_grad():
        losses = [model(input_ids=ids, labels=ids).loss for _ in range(mine(0, 2))]
    assert_close(losses, [reference(input_ids=ids, labels=ids).loss] * mine(0, 2))
    options = {"max_new_tokens": 5, "logits_processor": stop_after(1, mine(4, 2))}
    for calls in mine(0, 2), mine(3, 1):
        with lockstep(model):
            outputs = [model.generate(ids, **options) for _ in range(calls)]
            outputs.append(synced_generate(model, ids, **options))
        assert_close(outputs, [reference.generate(ids, **options)] * (calls + 1))


@on_ranks(2)
def test_two_models_in_one_loop():
    first, second = net(), net()
    with torch.no_grad():
        second.blocks[0].weight.neg_()  # Mixing up their equal-sized gathers would show.
    policy, teacher = shard(first, "fsdp2"), shard(second, "fsdp2")
    for counts in (1, 4), (3, 0):
        data = batches(mine(*counts))
        with lockstep(policy), lockstep(teacher), torch.no_grad():
            gaps = [policy(batch) - teacher(batch) for batch in data]
        assert_close(gaps, [first(batch) - second(batch) for batch in data])

    with pytest.raises(OutOfStepError, match="rank 0 never passed"), lockstep(policy):
        for batch in batches(mine(0, 1)):
            with lockstep(teacher):
                teacher(batch)


@on_ranks(2)
def test_a_compiled_model():
    reference, data = net(), batches(mine(1, 3))
    model = torch.compile(shard(reference, "fsdp2"), backend="eager")
    with lockstep(model), torch.no_grad():
        outputs = [model(batch) for batch in data]
    assert_close(outputs, [reference(batch) for batch in data])


@on_ranks(3)
def test_an_error_between_forwards_reaches_working_and_finished_peers():
    reference = net()
    model = shard(reference, "fsdp2")
    with (
        pytest.raises(mine(PeerFailedError, KeyError, PeerFailedError), match="missing") as caught,
        lockstep(model),
        torch.no_grad(),
    ):
        for step, batch in enumerate(batches(mine(1, 4, 4))):
            if (dist.get_rank(), step) == (1, 2):
                raise KeyError("missing")
            model(batch)
    assert dist.get_rank() == 1 or caught.value.ranks == (1,)
    assert_close(model(torch.ones(1, 4)), reference(torch.ones(1, 4)))


@on_ranks(2)
def test_swallowing_a_peers_failure_does_not_hide_it():
    model = shard(net(), "fsdp2")
    with pytest.raises(mine(KeyError, PeerFailedError)), lockstep(model):
        if dist.get_rank() == 0:
            raise KeyError
        for batch in batches(2):
            with pytest.raises(PeerFailedError):
                model(batch)


def fail_inside_a_forward():
    model = shard(net(), "fsdp2")
    with lockstep(model), torch.no_grad():
        model(torch.ones(1, mine(4, 3)))


def test_an_error_inside_a_forward_is_raised_without_a_vote():
    result = run_function(fail_inside_a_forward)
    assert result.returncodes == [1, 1]  # A vote paired with an all-gather could abort instead.
    assert "shapes cannot be multiplied" in result.stderr[1].splitlines()[-1]
    assert "PeerFailedError" not in result.stderr[0]


@on_ranks(2)
def test_unsharded_models_need_no_peers():
    from torch.distributed.fsdp import FullyShardedDataParallel, ShardingStrategy

    replicated = FullyShardedDataParallel(
        net(), sharding_strategy=ShardingStrategy.NO_SHARD, device_id=torch.device("cpu")
    )
    for model in net(), shard(net(), "ddp"), replicated:
        if dist.get_rank() == 0:
            with collectives() as seen, lockstep(model), torch.no_grad():
                model(torch.ones(1, 4))
            assert seen == []
    with pytest.raises(TypeError, match="Module, not str"), lockstep("model"):
        pass


@on_ranks(4)
def test_the_vote_stays_in_the_group_that_shards():
    reference, mesh, data = net(), pairs_mesh(), batches(mine(0, 2, 4, 1))
    for how, over in ("fsdp1", mesh["shard"]), ("fsdp2", mesh["shard"]), ("fsdp2", mesh):
        model = shard(reference, how, over)
        for group, steps in (None, mine(2, 2, 4, 4)), (dist.group.WORLD, 4):
            with calls_of(model) as calls, lockstep(model, group=group), torch.no_grad():
                outputs = [model(batch) for batch in data]
            assert_close(outputs, [reference(batch) for batch in data])
            assert len(calls) == steps

    crossed = torch.nn.Sequential(
        *(shard(net(), "fsdp2", mesh[dim]) for dim in mesh.mesh_dim_names)
    )
    data = batches(mine(0, 1, 0, 3))
    with lockstep(crossed), torch.no_grad():
        outputs = [[part(batch) for part in crossed] for batch in data]
    assert_close(outputs, [[reference(batch)] * 2 for batch in data])


@pytest.mark.parametrize("how", ["fsdp1", "fsdp2", "zero3-prefetch"])
@on_ranks(2)
def test_training_goes_on_between_uneven_evaluations(how):
    reference = net()
    model = shard(reference, how, learning_rate=0.1)
    theirs = torch.optim.SGD(reference.parameters(), lr=0.1)
    ours = None if how.startswith("zero3") else torch.optim.SGD(model.parameters(), lr=0.1)
    for counts, mode in (
        ((0, 3), torch.no_grad),
        ((4, 1), torch.enable_grad),
        ((1, 2), torch.no_grad),
    ):
        loss = model(batches(1)[0]).sum()
        if ours is None:
            model.backward(loss)
            model.step()
        else:
            loss.backward()
            ours.step()
            ours.zero_grad()
        (sum(reference(batches(1, rank)[0]).sum() for rank in (0, 1)) / 2).backward()
        theirs.step()
        theirs.zero_grad()

        data = batches(mine(*counts))
        with lockstep(model), mode():
            outputs = [model(batch).detach() for batch in data]
        assert_close(outputs, [reference(batch) for batch in data])


@on_ranks(2)
def test_fillers_run_in_eval_mode_if_the_real_calls_did():
    torch.manual_seed(0)
    norm = torch.nn.BatchNorm1d(4)
    model = shard(torch.nn.Sequential(norm, net().train()), "fsdp2")
    for counts in (1, 3), (0, 2):
        with lockstep(model), torch.no_grad():
            for batch in batches(mine(*counts)):
                model.eval()
                model(batch)
                model.train()
        assert model[0].num_batches_tracked == 0
        assert all(module.training for module in model.modules())


class Scorer(torch.nn.Module):
    """It hides a decoder, so its filler has to repeat a call that appends to a cache."""

    def __init__(self):
        super().__init__()
        self.decoder = gpt2()

    def forward(self, token, state):
        state["seen"].append(token)
        mask = torch.ones(1, len(state["seen"]))
        return self.decoder(token, attention_mask=mask, cache=state["cache"]).logits


@on_ranks(2)
def test_a_repeated_call_leaves_the_callers_cache_alone():
    from transformers import DynamicCache

    model, steps = shard(Scorer(), "fsdp2"), mine(2, 5)
    state = {"seen": [], "cache": DynamicCache()}
    with lockstep(model), torch.no_grad():
        for _ in range(steps):
            model(torch.tensor([[5]]), state)
    assert len(state["seen"]) == state["cache"].get_seq_length() == steps


@on_ranks(2)
def test_nested_blocks_on_one_model_may_be_entered_unevenly():
    reference = llama()
    model = shard(reference, "fsdp2")
    lengths = mine([], [3, 1, 2])
    with lockstep(model):
        outputs = [decode(model, steps)[0] for steps in lengths]
    assert outputs == [decode(reference, steps)[0] for steps in lengths]
    assert len(decode(model, mine(3, 1))[0]) == mine(4, 2)


@on_ranks(2)
def test_uneven_generate_calls_under_a_summoned_fsdp1_root():
    reference = llama()
    model = shard(reference, "fsdp1")
    prompts, options = [torch.tensor([[1, 4, 9]])] * mine(0, 2), {"max_new_tokens": 3}
    with model.summon_full_params(model, recurse=False), lockstep(model):
        outputs = [synced_generate(model, prompt, **options) for prompt in prompts]
    assert_close(outputs, [reference.generate(prompt, **options) for prompt in prompts])
