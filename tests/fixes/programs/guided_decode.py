"""Each step runs two models, which one function has wrapped. Finished rows are padded."""

import torch
import torch.distributed as dist
from nets import EOS, PAD, decoder, prompt, show
from wrapper import shard

dist.init_process_group("gloo")
model, guide = decoder(), decoder(seed=1)
model, guide = shard(model, model.model.layers), shard(guide, guide.model.layers)
tokens = prompt()
finished = torch.zeros(1, 1, dtype=torch.bool)
with torch.no_grad():
    for _ in range(12):
        logits = model(tokens).logits + 0.01 * guide(tokens).logits
        token = logits[:, -1].argmax(-1, keepdim=True).masked_fill(finished, PAD)
        tokens = torch.cat([tokens, token], dim=1)
        finished |= token == EOS
        if finished.all():
            break
show([token for token in tokens[0].tolist() if token != PAD])
