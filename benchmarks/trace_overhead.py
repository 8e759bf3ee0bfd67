"""Time the same training steps plain, under the recorder and under TORCH_DISTRIBUTED_DEBUG=DETAIL.

One 2-rank gloo job per mode stays alive, and they take turns at a few steps each, so that a change
in the machine's load falls on all alike. Overheads are medians of the ratios within a round. The
target for the recorder is at most 20%, and less than DETAIL, in wall time and in CPU time.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

MODES = ("plain", "recorder", "DETAIL")
CLOCKS = ("wall", "CPU")
# name: (wrapper, width, tokens in a sequence). The tiny steps are nearly all communication.
WORKLOADS = {
    "DDP small": ("ddp", 128, 64),
    "FSDP2 small": ("fsdp", 128, 64),
    "DDP tiny": ("ddp", 16, 8),
    "FSDP2 tiny": ("fsdp", 16, 8),
}
STEPS_PER_TURN = 4
WARM_UP_ROUNDS = 3
TARGET = 0.20

Job = Callable[[str], dict[str, float]]


def build_step(wrapper: str, width: int, tokens: int) -> Callable[[], None]:
    import torch
    import torch.distributed as dist
    from torch import nn
    from torch.distributed.fsdp import fully_shard

    torch.manual_seed(0)
    layers = [nn.TransformerEncoderLayer(width, 2, 4 * width, 0.0) for _ in range(4)]
    model: nn.Module = nn.Sequential(*layers, nn.Linear(width, 1), nn.Tanh())
    if wrapper == "ddp":
        # Under DETAIL on gloo, this one-off log entry crashes torch 2.13. No step needs it.
        dist.Logger.set_construction_data_and_log = lambda *_: None
        model = nn.parallel.DistributedDataParallel(model)
    else:
        for unit in (*layers, model):
            fully_shard(unit)
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(tokens, 4, width)

    def step() -> None:
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def work(store: str) -> None:
    import torch.distributed as dist

    dist.init_process_group("gloo", f"file://{store}", rank=int(os.environ["RANK"]), world_size=2)
    steps = {name: build_step(*workload) for name, workload in WORKLOADS.items()}
    for line in sys.stdin:
        step = steps[line.strip()]
        step()  # Brings the ranks together and warms the caches after the other jobs' turns.
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(STEPS_PER_TURN):
            step()
        print(time.perf_counter() - wall, time.process_time() - cpu, flush=True)


@contextlib.contextmanager
def start_job(mode: str) -> Iterator[Job]:
    environment = {
        **os.environ,
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
        "TORCH_DISTRIBUTED_DEBUG": "DETAIL" if mode == "DETAIL" else "OFF",
        "WORLD_SIZE": "2",
    }
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        recorder = ["-m", "collint_runtime.trace", "--dir", scratch] if mode == "recorder" else []
        ranks = []
        for rank in "01":
            process = subprocess.Popen(
                [sys.executable, *recorder, __file__, f"--worker={scratch}/store"],
                env={**environment, "RANK": rank},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)

        def recorded() -> int:
            return sum(path.stat().st_size for path in Path(scratch).glob("*.jsonl"))

        def take_turn(workload: str) -> dict[str, float]:
            before = recorded()
            if any(process.poll() is not None for process in ranks):
                sys.exit(f"the {mode} job has died")
            for process in ranks:
                print(workload, file=process.stdin, flush=True)
            replies = [process.stdout.readline().split() for process in ranks if process.stdout]
            if not all(replies) or (recorder and recorded() == before):
                sys.exit(f"the {mode} job failed")
            return {
                clock: statistics.mean(float(reply[i]) for reply in replies) / STEPS_PER_TURN
                for i, clock in enumerate(CLOCKS)
            }

        yield take_turn


def report(name: str, clock: str, rounds: list[dict[str, dict[str, float]]]) -> bool:
    plain = statistics.median(each["plain"][clock] for each in rounds)
    line = f"{name:12} {clock:5} {plain * 1000:5.1f} ms"
    overhead = {}
    for mode in MODES[1:]:
        ratios = [each[mode][clock] / each["plain"][clock] - 1 for each in rounds]
        low, overhead[mode], high = statistics.quantiles(ratios)
        line += f"{overhead[mode]:+.0%} ({low:+.0%} to {high:+.0%})".rjust(26)
    print(line, flush=True)
    return overhead["recorder"] <= TARGET and overhead["recorder"] < overhead["DETAIL"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        work(args.worker)
        return 0

    met = True
    print(f"{'step':18} {'plain':>8}  {'recorder (quartiles)':>24}  {'DETAIL (quartiles)':>24}")
    with contextlib.ExitStack() as stack:
        jobs = {mode: stack.enter_context(start_job(mode)) for mode in MODES}
        for name in WORKLOADS:
            rounds = [
                {mode: jobs[mode](name) for mode in MODES[i % 3 :] + MODES[: i % 3]}
                for i in range(WARM_UP_ROUNDS + args.rounds)
            ]
            for clock in CLOCKS:
                met &= report(name, clock, rounds[WARM_UP_ROUNDS:])
    print(f"at most {TARGET:.0%} and below DETAIL on every step: {'yes' if met else 'no'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
