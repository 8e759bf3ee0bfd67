"""Trains for three steps. The arguments are the ranks whose second batch is spoilt."""

import sys

import torch
import torch.distributed as dist
from nets import batches, net, show
from wrapper import shard, step

dist.init_process_group("gloo")
model = net()
model = shard(model, model.layers)
data = batches(6)
for spoilt in sys.argv[1:]:
    data[2 + int(spoilt)][0, 0] = torch.nan
for index in range(3):
    loss = model(data[2 * index + dist.get_rank()]).square().mean()
    if not torch.isfinite(loss):
        continue
    step(model, loss)
with torch.no_grad():
    show(model(torch.eye(4)).flatten().tolist())
