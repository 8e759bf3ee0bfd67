"""The reference: each rank has the whole model. This and its peers are copied to wrapper.py."""

import torch
import torch.distributed as dist


def shard(model, layers):
    return model


def shard_for_generate(model):
    return model


def step(model, loss):
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad)
            parameter -= 0.1 * parameter.grad / dist.get_world_size()
    model.zero_grad()
