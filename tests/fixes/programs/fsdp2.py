import torch
from torch.distributed.fsdp import fully_shard


def shard(model, layers):
    for layer in layers:
        fully_shard(layer)
    fully_shard(model)
    return model


def shard_for_generate(model):
    """Only the layers are sharded, so transformers does not synchronise by itself."""
    for layer in model.model.layers:
        fully_shard(layer, reshard_after_forward=True)
    return model


def step(model, loss):
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    model.zero_grad()
