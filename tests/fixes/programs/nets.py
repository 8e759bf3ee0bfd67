"""Tiny models and their inputs, and the line of output by which runs are compared."""

import json

import torch
import torch.distributed as dist
from torch import nn

PAD, EOS = 0, 2
# The decoder below ends these after different numbers of tokens.
PROMPTS = [[1, 4, 4], [1, 5, 4]]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(4, 6), nn.Linear(6, 8)])
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).tanh()
        return self.head(x)


def net(seed=0):
    torch.manual_seed(seed)
    return Net()


def decoder(seed=0):
    from transformers import LlamaConfig, LlamaForCausalLM  # Slow, and not always needed.

    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    tokens = {"vocab_size": 8, "pad_token_id": PAD, "eos_token_id": EOS}
    config = LlamaConfig(num_hidden_layers=1, initializer_range=0.5, **sizes, **tokens)
    return LlamaForCausalLM(config).eval()


def batches(count):
    return [torch.linspace(-1, 1 + i, 8).reshape(2, 4) for i in range(count)]


def prompt():
    return torch.tensor([PROMPTS[dist.get_rank()]])


def show(values):
    print("result", json.dumps(values))
