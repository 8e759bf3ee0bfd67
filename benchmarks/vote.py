"""Time the shim's votes beside a hand-written flag.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 benchmarks/vote.py

Each round times a short burst of every variant in a shuffled order, and ratios are taken within
a round, so that a noisy machine disturbs all variants alike.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable

import torch
import torch.distributed as dist

from collint_runtime import any_rank, lockstep, padded_iter, synced_iter

# It costs nothing to run, so that the votes are all there is to time.
MODEL = torch.nn.Identity()
BATCH = torch.zeros(1)


def hand_written_loop(steps: int) -> None:
    items = iter(range(steps - 1))
    while True:
        has_item = torch.tensor([int(next(items, None) is not None)])
        dist.all_reduce(has_item, op=dist.ReduceOp.MIN)
        if not has_item.item():
            break


def shim_loop(steps: int) -> None:
    for _ in synced_iter(range(steps - 1)):
        pass


def shim_padded_loop(steps: int) -> None:
    for _ in padded_iter(range(steps - 1)):
        pass


def hand_written_forwards(steps: int) -> None:
    for step in range(steps):
        working = torch.tensor([int(step < steps - 1)])
        dist.all_reduce(working, op=dist.ReduceOp.MAX)
        if working.item():
            MODEL(BATCH)


def shim_forwards(steps: int) -> None:
    with lockstep(MODEL, group=dist.group.WORLD):
        for _ in range(steps - 1):
            MODEL(BATCH)


def hand_written_flag(steps: int) -> None:
    for step in range(steps):
        flag = torch.tensor([int(step == 3)])
        dist.all_reduce(flag, op=dist.ReduceOp.MAX)
        flag.item()


def shim_flag(steps: int) -> None:
    for step in range(steps):
        any_rank(step == 3)


VARIANTS: dict[str, Callable[[int], None]] = {
    "hand-written loop": hand_written_loop,
    "synced_iter": shim_loop,
    "padded_iter": shim_padded_loop,
    "hand-written forwards": hand_written_forwards,
    "lockstep": shim_forwards,
    "hand-written flag": hand_written_flag,
    "any_rank": shim_flag,
    "the flag again": hand_written_flag,  # Its ratio shows the noise.
}
BASELINES = {
    "synced_iter": "hand-written loop",
    "padded_iter": "hand-written loop",
    "lockstep": "hand-written forwards",
    "any_rank": "hand-written flag",
    "the flag again": "hand-written flag",
}


def measure(rounds: int, steps: int) -> dict[str, list[float]]:
    """Return each variant's microseconds per vote, round by round."""
    shuffler = random.Random(0)  # Every rank must draw the same order.
    times: dict[str, list[float]] = {name: [] for name in VARIANTS}
    for variant in VARIANTS.values():
        variant(steps)
    for _ in range(rounds):
        for name in shuffler.sample(list(VARIANTS), len(VARIANTS)):
            start = time.perf_counter()
            VARIANTS[name](steps)
            times[name].append((time.perf_counter() - start) / steps * 1e6)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the shim's votes.")
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--steps", type=int, default=100, help="votes in each burst")
    options = parser.parse_args()
    if options.rounds < 2 or options.steps < 1:
        parser.error("it takes at least 2 rounds and 1 step")

    dist.init_process_group("gloo")
    times = measure(options.rounds, options.steps)
    if dist.get_rank() == 0:
        print(f"torch {torch.__version__}, gloo, {dist.get_world_size()} ranks; medians")
        for name, samples in times.items():
            line = f"{name:22} {statistics.median(samples):7.1f} us per vote"
            if name in BASELINES:
                ratios = [a / b for a, b in zip(samples, times[BASELINES[name]], strict=True)]
                low, middle, high = statistics.quantiles(ratios)
                line += f"  {middle:.2f}x (quartiles {low:.2f} to {high:.2f})"
            print(line)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
