"""Run the subcommand in this process, and write the files of made-up jobs."""

import contextlib
import io
import json
import pickle

from collint.cli import main

SOURCE = """\
import torch.distributed as dist


def main(model, loader):
    for batch in loader:
        loss = model(batch)
        loss.backward()
        dist.all_reduce(loss)
        print(loss.item())
    dist.barrier()


main(*build())
"""
LOOP, FORWARD, BACKWARD, REDUCE, PRINT, BARRIER, TOP = 5, 6, 7, 8, 9, 10, 13
C10D = "/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py"


def at(line, path="/cluster/job/train.py"):
    """The (path, line, function) frames of a rank on this line of SOURCE, innermost first."""
    inner = {REDUCE: [(C10D, 900, "all_reduce")], BARRIER: [(C10D, 990, "barrier")]}
    return [*inner.get(line, ()), (path, line, "main"), (path, TOP, "<module>")]


def diagnose(*arguments):
    """The exit status, standard output and standard error."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(["diagnose", *map(str, arguments)])
    return status, out.getvalue(), err.getvalue()


def report(*arguments):
    _, out, err = diagnose("--output-format=json", *arguments)
    assert out, err
    return json.loads(out)


def outline(found):
    return found["verdict"], found["ranks"], found["parting"] and found["parting"]["line"]


def entry(number, op="all_reduce", *, done=True, group="0", size=4, frames=(), **fields):
    """One NCCL operation."""
    return {
        "process_group": (group, ""),
        "collective_seq_id": number,
        "profiling_name": f"nccl:{op}",
        "input_sizes": [[size]],
        "input_dtypes": ["Float"],
        "output_sizes": [[size]],
        "output_dtypes": ["Float"],
        "state": "completed" if done else "scheduled",
        "retired": done,
        "frames": [{"filename": path, "line": line, "name": name} for path, line, name in frames],
        **fields,
    }


def write_dumps(folder, histories, groups=None, world=None):
    """`histories` maps ranks to entries, and `groups` the names of subgroups to their members."""
    folder.mkdir(exist_ok=True)
    groups = {"0": list(range(world or max(histories) + 1)), **(groups or {})}
    for rank, entries in histories.items():
        config = {name: {"ranks": str(ranks)} for name, ranks in groups.items() if rank in ranks}
        dump = {"version": "2.10", "pg_config": config, "entries": entries}
        (folder / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps(dump, protocol=2))
    return folder
