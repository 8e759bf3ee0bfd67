"""What the shim finds out from the model as it runs: who votes, and what a filler must undo."""

import functools
import warnings

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from collint_runtime import (
    DroppedDataWarning,
    all_ranks,
    any_rank,
    lockstep,
    padded_iter,
    synced_iter,
    synced_model,
    synced_next,
    zero_loss,
)
from ranks.harness import on_ranks
from ranks.models import batches, collectives, llama, mine, net, pairs_mesh, shard, stop_after


@on_ranks(4)
def test_the_model_says_who_votes():
    from torch.distributed.fsdp import FullyShardedDataParallel, ShardingStrategy

    warnings.simplefilter("ignore", DroppedDataWarning)
    mesh, data = pairs_mesh(), range(mine(2, 3, 1, 4))
    hybrid1 = FullyShardedDataParallel(
        net(), sharding_strategy=ShardingStrategy.HYBRID_SHARD, device_mesh=mesh, device_id="cpu"
    )
    for hybrid in hybrid1, shard(net(), "fsdp2", mesh):
        assert len(list(synced_iter(data, model=hybrid))) == 1
        assert len(list(synced_iter(data, model=hybrid, forward_only=True))) == mine(2, 2, 1, 1)
        assert any_rank(dist.get_rank() == 3, model=hybrid)
        assert list(padded_iter(mine("", "", "", "a"), model=hybrid)) == [
            ("a", dist.get_rank() == 3)
        ]

    pair = torch.nn.parallel.DistributedDataParallel(net(), process_group=mesh.get_group("shard"))
    if dist.get_rank() < 2:
        assert len(list(synced_iter(data, model=pair))) == 2
    with collectives() as seen:
        assert list(synced_iter(data, model=net())) == list(data)
        assert all_ranks(dist.get_rank(), model=pair, forward_only=True) == (dist.get_rank() > 0)
    assert seen == []


@on_ranks(2)
def test_a_deepspeed_engine_votes_at_any_stage():
    import deepspeed

    model = net()
    optimizer = torch.optim.AdamW(model.parameters())
    config = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": 1}}
    engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
    assert any_rank(mine(False, True), model=engine)
    assert any_rank(mine(False, True), model=engine, forward_only=True) == mine(False, True)


@on_ranks(2)
def test_synced_next_ends_on_all_ranks():
    items = iter(mine("a", "bcd"))
    assert synced_next(items) == mine("a", "b")
    with pytest.warns(DroppedDataWarning, match="rank 0 ran out"):
        assert synced_next(items, None) is None
        with pytest.raises(StopIteration):
            synced_next(items)
    assert synced_next(items, 7) == 7


@on_ranks(2)
def test_lockstep_finds_the_model_behind_a_callable():
    reference, data = net(), batches(mine(1, 3))
    model = shard(reference, "fsdp2")
    for run in functools.partial(model, note=1), model.__call__, lambda x: model(x), [model]:
        with lockstep(run), lockstep(None), lockstep(abs), torch.no_grad():
            outputs = [model(batch) for batch in data]
        assert_close(outputs, [reference(batch) for batch in data])


@pytest.mark.parametrize("how", ["zero3", "zero3-prefetch"])
@on_ranks(2)
def test_a_submodule_may_be_called_outside_the_forward(how):
    def logits(model, token):
        return model(inputs_embeds=model.get_input_embeddings()(torch.tensor([[token]]))).logits

    reference, tokens = llama(), mine([], [3, 4, 5])
    model = shard(reference, how).module
    with lockstep(model), torch.no_grad():
        outputs = [logits(model, token) for token in tokens]
    assert_close(outputs, [logits(reference, token) for token in tokens])


class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.net = torch.nn.BatchNorm1d(4), net()
        self.calls, self.sizes, self.total = 0, [], torch.zeros(())

    def forward(self, x):
        self.calls += 1
        self.sizes.append(len(x))
        self.total = self.total + x.sum()
        return self.net(self.norm(x))


@pytest.mark.parametrize("how", ["fsdp1", "fsdp2", "zero3"])
@on_ranks(3)
def test_fillers_leave_no_trace_in_the_model(how):
    reference, data = Counting(), batches(mine(0, 1, 3))
    model = shard(reference, how)
    inner = getattr(model, "module", model)
    inner.net.eval()
    with lockstep(model), torch.no_grad():
        for batch in data:
            assert_close(model(batch), reference(batch))
    for name in "calls", "sizes", "total":
        assert_close(getattr(inner, name), getattr(reference, name))
    assert_close(list(inner.buffers()), list(reference.buffers()))


class Policy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lm = llama()

    def generate(self, prompt, strategy, **options):
        return strategy, options.pop("group"), self.lm.generate(prompt, **options).tolist()


@on_ranks(2)
def test_synced_model_leaves_every_keyword_to_the_model():
    reference, prompt = Policy(), torch.tensor([[1, 4, 9]])
    model = shard(reference, "zero3").module
    options = {"max_new_tokens": 5, "logits_processor": stop_after(3, mine(1, 4))}
    options |= {"strategy": "pad", "group": 3}
    assert synced_model(model).generate(prompt, **options) == reference.generate(prompt, **options)


@pytest.mark.parametrize("how", ["ddp", "fsdp2"])
@on_ranks(2)
def test_zero_loss_joins_the_reduction_and_adds_nothing(how):
    reference, batch = net(), batches(1, rank=1)[0]
    model = shard(reference, how)
    output = model(batch)
    loss = mine(zero_loss({"out": output + torch.inf}, None, batch), output.sum())
    loss.backward()
    assert dist.get_rank() or loss == 0
    (reference(batch).sum() / 2).backward()
    gradients = [p.grad.full_tensor() if how == "fsdp2" else p.grad for p in model.parameters()]
    assert_close(gradients, [p.grad for p in reference.parameters()])


@on_ranks(2)
def test_only_some_prompts_have_an_image():
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    vision = transformers.CLIPVisionConfig(image_size=2, patch_size=2, num_hidden_layers=2, **sizes)
    config = transformers.LlavaConfig(
        vision_config=vision, text_config=llama().config, image_token_index=9
    )
    reference = transformers.LlavaForConditionalGeneration(config).eval()
    model = shard(reference, "zero3").module
    text = {"input_ids": torch.tensor([[1, 4]]), "max_new_tokens": 3}
    image = {**text, "input_ids": torch.tensor([[1, 9]]), "pixel_values": torch.ones(1, 3, 2, 2)}
    prompts = mine([text], [image, text, image])
    with lockstep(model):
        outputs = [model.generate(**prompt) for prompt in prompts]
    assert_close(outputs, [reference.generate(**prompt) for prompt in prompts])
