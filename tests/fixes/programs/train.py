"""Trains on as many batches as the argument says, which the ranks split between them."""

import sys

import torch
import torch.distributed as dist
from nets import batches, net, show
from wrapper import shard, step

dist.init_process_group("gloo")
model = net()
model = shard(model, model.layers)
for batch in batches(int(sys.argv[1]))[dist.get_rank() :: dist.get_world_size()]:
    step(model, model(batch).square().mean())
with torch.no_grad():
    show(model(torch.eye(4)).flatten().tolist())
