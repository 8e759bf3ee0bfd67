"""Sums a score over the ranks for each task of a set, under each wrapper in turn."""

import fsdp1
import fsdp2
import torch
import torch.distributed as dist
import zero3
from nets import net, show

# The hash seeds of the test's two ranks put these in opposite orders.
TASKS = ["parse", "chat"]


@torch.no_grad()
def score(shard):
    model = net()
    model = shard(model, model.layers)
    scores = {}
    for task in set(TASKS):
        total = model(torch.eye(4) * (len(task) + dist.get_rank())).sum()
        dist.all_reduce(total)
        scores[task] = total.item()
    show([scores[task] for task in TASKS])


dist.init_process_group("gloo")
score(fsdp1.shard)
score(fsdp2.shard)
score(zero3.shard)
