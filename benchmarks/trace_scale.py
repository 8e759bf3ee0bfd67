"""Time the comparison of synthetic traces, to show that it is linear in the records.

Every rank alternates collectives on the whole job and on its node of 8, and the last rank diverges
at the very end, so everything has to be read. The target is that the time for a record varies by
less than a factor of 2 across the sizes.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from collint.verify.monitor import Monitor

SIZES = ((64, 1000), (256, 1000), (1024, 250), (1024, 1000), (1024, 4000))


def write_trace(folder: Path, rank: int, ranks: int, operations: int) -> None:
    node = rank - rank % 8
    frame = {"path": "train.py", "line": 7, "function": "main", "source": "step()"}
    start = {"format": "collint-trace", "version": 1, "rank": rank, "world_size": ranks, "pid": 1}
    group = {"type": "group", "generation": 0, "own_rank": rank, "backend": "gloo"}
    call = {"type": "call", "site": 0, "op": "all_reduce", "dtype": "float32", "sizes": [8]}
    records = [
        {"type": "start", **start},
        {"type": "site", "id": 0, "stack": [frame]},
        {**group, "id": 0, "name": "0", "ranks": [[0, ranks, 1]]},
        {**group, "id": 1, "name": str(1 + node // 8), "ranks": [[node, node + 8, 1]]},
        {**call, "id": 0, "group": 0},
        {**call, "id": 1, "group": 1},
        {**call, "id": 2, "group": 0, "sizes": [9 if rank == ranks - 1 else 8]},
    ]
    calls = [i % 2 for i in range(operations - 1)] + [2]
    with (folder / f"rank-{rank}.jsonl").open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
        file.writelines(
            f'{{"type":"issue","call":{each},"time":{1.8e9 + i:.3f}}}\n'
            for i, each in enumerate(calls)
        )


def compare(folder: Path) -> None:
    start = time.process_time()
    outcome = Monitor(folder, strict=False, timeout=None).read_traces(follow=False)
    seconds = time.process_time() - start
    if not outcome.divergence or outcome.divergence.kind != "size":
        sys.exit(f"the planted divergence was missed: {outcome.verdict}")
    print(seconds)


def main() -> int:
    if sys.argv[1:2] == ["--compare"]:  # In a process of its own, for its peak memory.
        compare(Path(sys.argv[2]))
        return 0
    print(f"{'ranks':>6} {'records':>10} {'CPU time':>9} {'a record':>9} {'memory':>7}")
    costs = []
    for ranks, operations in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for rank in range(ranks):
                write_trace(Path(folder), rank, ranks, operations)
            command = [sys.executable, __file__, "--compare", folder]
            child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                return 1
            seconds = float(child.communicate()[0])
        records = ranks * operations
        costs.append(seconds / records)
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        print(f"{ranks:6} {records:10,} {seconds:7.2f} s {costs[-1] * 1e6:6.1f} us", end=" ")
        print(f"{megabytes:4.0f} MB", flush=True)
    spread = max(costs) / min(costs)
    print(f"the time for a record varies by a factor of {spread:.2f}")
    return 0 if spread < 2 else 1


if __name__ == "__main__":
    sys.exit(main())
