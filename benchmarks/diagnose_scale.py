"""Time `collint diagnose` on made-up dumps of growing jobs, and on a large log.

Every rank has a full buffer of 2,000 entries, each with 25 frames, over the whole job and its node
of 8. The last rank leaves the loop a pass early. The targets are a time for an entry that varies
by less than a factor of 2, and under 1 GB of memory.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = (128, 256, 1024)
ENTRIES = 2000
SOURCE = """\
import torch.distributed as dist

def main(model, loader):
    for batch in loader:
        model(batch)
    dist.barrier()

main(*build())
"""
LIBRARY = [
    {"filename": f"/venv/site-packages/torch/nn/layer{n}.py", "line": n, "name": "forward"}
    for n in range(23)
]
WATCHDOG = (
    "[rank{0}]:[E1 ProcessGroupNCCL.cpp:6] [Rank {0}] Watchdog caught collective operation "
    "timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn={1}, NumelOut={1}, Timeout(ms)=9)\n"
)


def stack(line: int) -> list[dict[str, object]]:
    own = ((line, "main"), (8, "<module>"))
    return [{"filename": "/job/train.py", "line": at, "name": name} for at, name in own]


def write_dump(folder: Path, rank: int, ranks: int) -> None:
    node = str(1 + rank // 8)
    frames = LIBRARY + stack(5)
    entries = [
        {
            "record_id": 10_000 + n,
            "process_group": ("0" if n % 2 else node, ""),
            "collective_seq_id": 5000 + n // 2,
            "profiling_name": "nccl:_all_gather_base",
            "input_sizes": [[1024, 1 + n % 50]],
            "input_dtypes": ["BFloat16"],
            "output_sizes": [[1024 * ranks, 1 + n % 50]],
            "output_dtypes": ["BFloat16"],
            "state": "completed" if n < ENTRIES - 1 else "scheduled",
            "time_created_ns": 10**18 + n,
            "frames": list(frames),
        }
        for n in range(ENTRIES)
    ]
    if rank == ranks - 1:
        entries[-1] |= {"profiling_name": "nccl:all_reduce_barrier", "frames": stack(6)}
    members = {"0": range(ranks), node: range(rank - rank % 8, rank - rank % 8 + 8)}
    config = {name: {"ranks": str(list(each))} for name, each in members.items()}
    dump = {"version": "2.10", "pg_config": config, "entries": entries}
    (folder / f"comm_lib_trace_rank_{rank}").write_bytes(pickle.dumps(dump, protocol=2))


def write_log(path: Path, megabytes: int) -> None:
    """Ordinary output, in which one line in a hundred is NCCL's own, and then the timeouts."""
    lines = "[default3]:[rank3]: step 1200 | loss 2.3145 | lr 3.0e-04 | 41,200 tokens/s\n" * 99
    block = (lines + "node1:71:71 [3] NCCL INFO Channel 00 : 3 -> 4 via P2P\n") * 100
    with path.open("w") as file:
        file.writelines([block] * (megabytes * 10**6 // len(block) + 1))
        file.writelines(WATCHDOG.format(rank, 1 if rank == 7 else 8) for rank in range(8))


def measure(folder: Path, odd_rank: int, line: int | None) -> tuple[float, float]:
    """The CPU seconds and peak megabytes of the whole command."""
    command = [sys.executable, "-m", "collint", "diagnose", "--output-format=json", "."]
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen([*command, "--source=source"], cwd=folder, stdout=output)
        usage = os.wait4(child.pid, 0)[2]
        output.seek(0)
        report = json.load(output)
    found = report["verdict"], report["ranks"], report["parting"] and report["parting"]["line"]
    if found != ("diverged", [odd_rank], line):
        sys.exit(f"the planted divergence was missed: {found}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return usage.ru_utime + usage.ru_stime, megabytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log-megabytes", type=int, default=1000)
    args = parser.parse_args()
    costs, peaks = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "source").mkdir()
        (folder / "source/train.py").write_text(SOURCE)
        write_log(folder / "job.log", args.log_megabytes)
        seconds, megabytes = measure(folder, 7, None)
        print(f"a log of {args.log_megabytes:,} MB: {seconds:.1f} s, {megabytes:.0f} MB")
        (folder / "job.log").unlink()
        for ranks in SIZES:
            for rank in range(ranks):
                write_dump(folder, rank, ranks)
            seconds, megabytes = measure(folder, ranks - 1, 4)
            costs.append(seconds / (ranks * ENTRIES))
            peaks.append(megabytes)
            print(
                f"{ranks:5,} dumps: {seconds:5.1f} s, {costs[-1] * 1e6:.1f} us an entry,", end=" "
            )
            print(f"{megabytes:.0f} MB", flush=True)
    return 0 if max(costs) < 2 * min(costs) and max(peaks) < 1000 else 1


if __name__ == "__main__":
    sys.exit(main())
