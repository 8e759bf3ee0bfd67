import torch
import torch.distributed as dist
from nets import EOS, decoder, prompt, show
from wrapper import shard

dist.init_process_group("gloo")
model = decoder()
model = shard(model, model.model.layers)
tokens = prompt()
with torch.no_grad():
    for _ in range(12):
        token = model(tokens).logits[:, -1].argmax(-1, keepdim=True)
        tokens = torch.cat([tokens, token], dim=1)
        if token.item() == EOS:
            break
show(tokens[0].tolist())
