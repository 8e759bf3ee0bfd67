import torch.distributed as dist
from nets import decoder, prompt, show
from wrapper import shard_for_generate

dist.init_process_group("gloo")
model = shard_for_generate(decoder())
show(model.generate(prompt(), max_new_tokens=12)[0].tolist())
