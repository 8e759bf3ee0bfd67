"""Scores five texts, which two ranks split between them."""

import torch
import torch.distributed as dist
from nets import decoder, show
from wrapper import shard

TEXTS = [[1, 3], [1, 4, 5], [1, 5, 6, 7], [1, 6], [1, 7, 3]]

dist.init_process_group("gloo")
model = decoder()
model = shard(model, model.model.layers)
losses = []
with torch.no_grad():
    for text in TEXTS[dist.get_rank() :: dist.get_world_size()]:
        tokens = torch.tensor([text])
        losses.append(model(tokens, labels=tokens).loss.item())
show(losses)
