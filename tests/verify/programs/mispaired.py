"""Each rank's loss is summed with the other's token count. Nothing hangs, and nothing raises."""

import sys

import torch
import torch.distributed as dist

dist.set_debug_level_from_env()  # A forked rank imported torch before its environment was set.
dist.init_process_group("gloo")
loss, tokens = torch.tensor([0.5]), torch.tensor([100.0])
if dist.get_rank() == 0:
    dist.all_reduce(loss)
    dist.all_reduce(tokens)
    print("loss", loss.item(), flush=True)
else:
    dist.all_reduce(tokens)
    dist.all_reduce(loss)
if "--then-different-shapes" in sys.argv:
    dist.all_reduce(torch.zeros(1 + dist.get_rank()))
dist.destroy_process_group()
