"""Check synced_generate against plain generate on a pretrained model under ZeRO-3.

    DS_ACCELERATOR=cpu torchrun --nproc-per-node 2 --master-addr 127.0.0.1 \\
        benchmarks/pretrained_generate.py

It downloads distilbert/distilgpt2, and fails unless the tokens match on every rank and the ranks
stop at different steps.
"""

import copy
import sys
from typing import Any

import deepspeed
import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

from collint_runtime import synced_generate

MODEL = "distilbert/distilgpt2"
PROMPTS = [
    ["Thank you very much for your", "The capital of France is"],
    ["When the storm had passed, the sailors", "Researchers at the university found that"],
]
CASES: dict[str, dict[str, Any]] = {
    "greedy": {},
    "sampled": {"do_sample": True, "top_k": 20},
    "beam": {"num_beams": 2},
    "greedy, pad": {"strategy": "pad"},
    "sampled, pad": {"do_sample": True, "top_k": 20, "strategy": "pad"},
}
# With DeepSpeed's defaults a model this small would stay gathered, and so could not hang.
ZERO3 = {
    "stage": 3,
    "stage3_param_persistence_threshold": 0,
    "stage3_max_reuse_distance": 0,
    "stage3_max_live_parameters": 0,
    "stage3_prefetch_bucket_size": 0,
}


def main() -> int:
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # It needs a compiler.
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    reference: Any = AutoModelForCausalLM.from_pretrained(MODEL)
    config = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": ZERO3}
    engine = deepspeed.initialize(model=copy.deepcopy(reference), config=config)[0]
    engine.eval()

    batch = tokenizer(PROMPTS[rank % len(PROMPTS)], padding=True, return_tensors="pt")
    common = {
        **batch,
        "max_new_tokens": 24,
        # The model seldom ends its text, so the end of a sentence counts too.
        "eos_token_id": [tokenizer.eos_token_id, *tokenizer.convert_tokens_to_ids([".", "!"])],
        "pad_token_id": tokenizer.pad_token_id,
    }
    passed = True
    for name, options in CASES.items():
        plain = {key: value for key, value in options.items() if key != "strategy"}
        torch.manual_seed(rank)
        expected = reference.generate(**common, **plain)
        torch.manual_seed(rank)
        actual = synced_generate(engine, **common, **options)

        results: list[Any] = [None] * dist.get_world_size()
        new_tokens = expected.shape[1] - batch["input_ids"].shape[1]
        dist.all_gather_object(results, (torch.equal(actual, expected), new_tokens))
        matches, steps = zip(*results, strict=True)
        passed &= all(matches) and len(set(steps)) > 1
        if rank == 0:
            print(f"{name:13} new tokens by rank {steps}, same as plain generate {matches}")
    dist.destroy_process_group()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
