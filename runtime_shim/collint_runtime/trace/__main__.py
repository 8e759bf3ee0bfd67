"""Run a script as Python would, recording this rank's collectives."""

import argparse
import atexit
import importlib.util
import os
import runpy
import sys
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from .errors import RecorderError
from .lifeline import hold_lifeline

if TYPE_CHECKING:
    from .recorder import Recorder

_DRAIN_SECONDS = 0.2
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
    ("PMI_RANK", "PMI_SIZE"),
)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m collint_runtime.trace",
        usage="%(prog)s --dir DIR (SCRIPT | -m MODULE) [ARGS ...]",
        description="Record one rank's collectives for `collint verify --traces DIR`.",
        allow_abbrev=False,
    )
    parser.add_argument("--dir", required=True, type=Path, help="the folder for this job's traces")
    parser.add_argument("-m", dest="module", action="store_true", help="run a module, not a file")
    parser.add_argument("--lifeline", help=argparse.SUPPRESS)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the script and its arguments")
    options = parser.parse_args()
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        parser.error("name a script, or a module with -m")
    if options.lifeline:
        hold_lifeline(options.lifeline)
    try:
        recorder = _start(options.dir, _own_paths(command[0], options.module))
    except RecorderError as error:
        message = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(error))
        parser.exit(2, f"collint_runtime.trace: error: {message}\n")
    _run(recorder, command, options.module)


def _own_paths(target: str, module: bool) -> list[str]:
    """What is being run is the user's code, even when it is installed."""
    if not module:
        if not os.path.exists(target):
            raise RecorderError(f"no such script: {target}")
        return [target]
    package = target.partition(".")[0]
    spec = importlib.util.find_spec(package) if package else None
    if spec is None:
        raise RecorderError(f"no module named {target}")
    return list(spec.submodule_search_locations or [spec.origin or package])


def _identity() -> tuple[int, int]:
    for rank_name, size_name in _RANK_VARIABLES:
        if rank_name in os.environ and size_name in os.environ:
            rank, size = os.environ[rank_name], os.environ[size_name]
            if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
                raise RecorderError(f"{rank_name}={rank} is not a rank of {size_name}={size}")
            return int(rank), int(size)
    raise RecorderError(
        "RANK and WORLD_SIZE are not set; start the recorder with torchrun, srun or mpirun"
    )


def _start(directory: Path, own: list[str]) -> "Recorder":
    rank, world_size = _identity()
    import torch.distributed

    if not torch.distributed.is_available():
        raise RecorderError("this build of torch has no torch.distributed")
    from .recorder import Recorder
    from .sampler import start_sampler
    from .sites import Sites
    from .spawning import refuse_spawned_ranks
    from .writer import Writer

    if (restart := os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")) != "0":
        directory /= f"restart-{restart}"
    recorder = Recorder(Sites(own))
    recorder.start(Writer(directory, rank, world_size))
    start_sampler(recorder)
    refuse_spawned_ranks()
    os.register_at_fork(after_in_child=recorder.detach)
    # A gloo worker that needs the interpreter to drop its last tensors aborts the process if that
    # is shutting down. The recorder keeps closed groups alive, so their workers were not joined.
    atexit.register(time.sleep, _DRAIN_SECONDS)
    # Handlers run in reverse, so collectives in the script's own handlers and threads come first.
    atexit.register(recorder.finish, 0)
    exit_at_once = os._exit

    def recorded_exit(status: int) -> NoReturn:
        recorder.finish(status)
        exit_at_once(status)

    os._exit = recorded_exit
    return recorder


def _run(recorder: "Recorder", command: list[str], module: bool) -> None:
    sys.argv = command
    try:
        if module:
            runpy.run_module(command[0], run_name="__main__", alter_sys=True)
        else:
            if not sys.flags.safe_path:
                sys.path[0] = os.path.dirname(os.path.realpath(command[0]))
            runpy.run_path(os.path.abspath(command[0]), run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, int):
            if stop.code:
                recorder.finish(stop.code)
        elif stop.code is not None:
            recorder.finish(1, f"SystemExit: {stop.code}\n")
        raise
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__spec__") in (__spec__, runpy.__spec__):
            frames = frames.tb_next
        recorder.finish(1, "".join(traceback.format_exception(type(error), error, frames)))
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(130 if isinstance(error, KeyboardInterrupt) else 1)


if __name__ == "__main__":
    main()
