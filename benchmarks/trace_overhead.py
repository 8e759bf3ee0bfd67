"""Time the same training steps plain, under the recorder and under TORCH_DISTRIBUTED_DEBUG=DETAIL.

Each round starts one 2-rank gloo job per mode, in rotating order, and takes each job's median step.
Overheads are medians of the ratios within a round. The target for the recorder is at most 20%, and
less than DETAIL.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

MODES = ("plain", "recorder", "DETAIL")
# name: (wrapper, width, tokens in a sequence). The tiny steps are nearly all communication.
WORKLOADS = {
    "DDP small": ("ddp", 128, 64),
    "FSDP2 small": ("fsdp", 128, 64),
    "DDP tiny": ("ddp", 16, 8),
    "FSDP2 tiny": ("fsdp", 16, 8),
}
TARGET = 0.20


def time_steps(wrapper: str, width: int, tokens: int, steps: int) -> float:
    import torch
    from torch import nn
    from torch.distributed.fsdp import fully_shard

    torch.manual_seed(0)
    layers = [nn.TransformerEncoderLayer(width, 2, 4 * width, 0.0) for _ in range(4)]
    model: nn.Module = nn.Sequential(*layers, nn.Linear(width, 1))
    if wrapper == "ddp":
        model = nn.parallel.DistributedDataParallel(model)
    else:
        for unit in (*layers, model):
            fully_shard(unit)
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(tokens, 4, width)
    durations = []
    for _ in range(10 + steps):
        start = time.perf_counter()
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations[10:])


def work(steps: int) -> None:
    import torch.distributed as dist

    dist.init_process_group("gloo")
    medians = {name: time_steps(*workload, steps) for name, workload in WORKLOADS.items()}
    if dist.get_rank() == 0:
        print(json.dumps(medians))
    dist.barrier()
    dist.destroy_process_group()


def run_job(mode: str, steps: int) -> dict[str, float]:
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    environment["TORCH_DISTRIBUTED_DEBUG"] = "DETAIL" if mode == "DETAIL" else "OFF"
    with tempfile.TemporaryDirectory() as traces:
        recorder = ["-m", "collint_runtime.trace", "--dir", traces] if mode == "recorder" else []
        done = subprocess.run(
            [
                *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
                *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
                *(*recorder, __file__, "--worker", f"--steps={steps}"),
            ],
            env=environment,
            capture_output=True,
            text=True,
        )
    if not done.stdout or "recording stopped" in done.stderr:
        sys.exit(f"the {mode} job failed:\n{done.stderr}")
    medians: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return medians


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        work(args.steps)
        return 0

    rounds = [
        {mode: run_job(mode, args.steps) for mode in MODES[i % 3 :] + MODES[: i % 3]}
        for i in range(args.rounds)
    ]
    met = True
    print(f"{'step':12} {'plain':>8}  {'recorder (range)':>24}  {'DETAIL (range)':>24}")
    for name in WORKLOADS:
        plain = statistics.median(each["plain"][name] for each in rounds)
        line = f"{name:12} {plain * 1000:5.1f} ms"
        overhead = {}
        for mode in MODES[1:]:
            ratios = [each[mode][name] / each["plain"][name] - 1 for each in rounds]
            overhead[mode] = statistics.median(ratios)
            line += f"{overhead[mode]:+.0%} ({min(ratios):+.0%} to {max(ratios):+.0%})".rjust(26)
        met &= overhead["recorder"] <= TARGET and overhead["recorder"] < overhead["DETAIL"]
        print(line)
    print(f"at most {TARGET:.0%} and below DETAIL on every step: {'yes' if met else 'no'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
