"""Tiny models, and wrappers set so that every forward really communicates.

The heavy libraries are imported inside functions, which only the forked ranks call.
"""

import contextlib
import copy

import torch
import torch.distributed as dist
from torch import nn

SHARDED = ["fsdp1", "fsdp2", "zero3"]
PAD, BOS, EOS, VOCAB = 0, 1, 2, 32
TOKENS = {"vocab_size": VOCAB, "pad_token_id": PAD, "eos_token_id": EOS}


def mine(*values):
    """Pick this rank's value."""
    return values[dist.get_rank()]


class Block(nn.Linear):
    def forward(self, x):
        return super().forward(x).tanh()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(4, 6), Block(6, 8)])
        self.dropout = nn.Dropout(0.5)
        self.head = nn.Linear(8, 1)

    def encode(self, x):
        for block in self.blocks:
            x = block(x)
        return x

    def forward(self, x, note=None):
        return self.head(self.dropout(self.encode(x)))


def net():
    torch.manual_seed(0)
    return Net().eval()


def batches(count, rank=None):
    seed = dist.get_rank() if rank is None else rank
    return list(torch.randn(count, 2, 4, generator=torch.Generator().manual_seed(seed)))


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = LlamaConfig(num_hidden_layers=1, initializer_range=0.5, **sizes, **TOKENS)
    return LlamaForCausalLM(config).eval()


def gpt2():
    """It has only 16 positions, and its output layer is tied to its embedding."""
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 16}
    config = GPT2Config(initializer_range=0.5, bos_token_id=BOS, **sizes, **TOKENS)
    return GPT2LMHeadModel(config).eval()


def t5():
    from transformers import T5Config, T5ForConditionalGeneration

    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = T5Config(decoder_start_token_id=PAD, initializer_factor=3.0, **sizes, **TOKENS)
    return T5ForConditionalGeneration(config).eval()


def shard(reference, how, mesh=None, learning_rate=None):
    """Return a wrapped copy of `reference`. With `learning_rate`, an engine trains by plain SGD."""
    import deepspeed
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

    model = copy.deepcopy(reference)
    blocks = [m for m in model.modules() if type(m).__name__.endswith(("Block", "DecoderLayer"))]
    if how == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    if how in ("fsdp1", "fsdp1-orig"):
        return FullyShardedDataParallel(
            model,
            process_group=mesh and mesh.get_group(),
            auto_wrap_policy=lambda module, recurse, **_: recurse or module in blocks,
            device_id=torch.device("cpu"),
            use_orig_params=how == "fsdp1-orig",
        )
    if how in ("fsdp2", "fsdp2-children"):
        for block in blocks:
            fully_shard(block, mesh=mesh, reshard_after_forward=True)
        return fully_shard(model, mesh=mesh) if how == "fsdp2" else model
    zero = {
        "stage": 3,
        "stage3_param_persistence_threshold": 0,
        "stage3_max_reuse_distance": 0,
        "stage3_max_live_parameters": 0,
        "stage3_prefetch_bucket_size": 0,
    }
    if how == "zero3-prefetch":
        zero |= {"stage3_max_live_parameters": 10**6, "stage3_prefetch_bucket_size": 1000}
    else:
        assert how == "zero3"
    config = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": zero}
    optimizer = None
    if learning_rate is not None:
        config |= {"zero_allow_untested_optimizer": True, "gradient_clipping": 0.0}
        optimizer = torch.optim.SGD(model.parameters(), lr=learning_rate)
    engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
    engine.train(reference.training)
    return engine


def pairs_mesh():
    """Split four ranks into {0, 1} and {2, 3}, along the dimension named "shard"."""
    from torch.distributed.device_mesh import init_device_mesh

    return init_device_mesh("cpu", (2, 2), mesh_dim_names=("replica", "shard"))


def stop_after(prompt_length, *steps, eos=EOS):
    """Make row i end with its `steps[i]`th new token. The last count serves further rows."""

    def processor(input_ids, scores):
        scores = scores.clone()
        for row in range(len(scores)):
            due = input_ids.shape[1] - prompt_length + 1 == steps[min(row, len(steps) - 1)]
            scores[row, eos] = scores[row].max() + 100 if due else -torch.inf
        return scores

    return [processor]


@contextlib.contextmanager
def calls_of(module):
    """Collect one element for each forward of `module`."""
    calls = []
    with module.register_forward_hook(lambda *_: calls.append(None)):
        yield calls


@contextlib.contextmanager
def collectives():
    """Collect the name and element count of each gloo operation, as the profiler saw them."""
    seen = []
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        yield seen
    for event in profile.function_events:
        if event.name.startswith("gloo:"):
            seen.append((event.name[5:], torch.Size(event.input_shapes[0]).numel()))
