import torch
from torch.distributed.fsdp import FullyShardedDataParallel


def shard(model, layers):
    units = set(layers)
    return FullyShardedDataParallel(
        model,
        auto_wrap_policy=lambda module, recurse, **_: recurse or module in units,
        device_id=torch.device("cpu"),
    )


def shard_for_generate(model):
    """Only the backbone is sharded, so transformers does not synchronise by itself."""
    model.model = shard(model.model, model.model.layers)
    return model


def step(model, loss):
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    model.zero_grad()
