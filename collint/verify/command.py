"""The `verify` subcommand. Every `collint` run imports this, so the work is imported late."""

import argparse
import math
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import VerifyError

if TYPE_CHECKING:
    from .monitor import Monitor
    from .outcome import Outcome

_EXIT_STATUS = {"agreed": 0, "unfinished": 0, "diverged": 1, "failed": 2, "timeout": 2}
_DEFAULT_NPROC = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # An option of the script must not be taken for an abbreviation of one of these.
    parser.allow_abbrev = False
    parser.add_argument(
        "--nproc",
        type=_counts,
        metavar="N[,N...]",
        help=f"ranks to start, or several numbers to try in turn (default: {_DEFAULT_NPROC})",
    )
    parser.add_argument(
        "-m", dest="as_module", action="store_true", help="SCRIPT names a module, as in python -m"
    )
    parser.add_argument(
        "--timeout", type=_seconds, metavar="SECONDS", help="give up after this long, with exit 2"
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="treat equal collectives from different lines as a divergence, not a warning",
    )
    parser.add_argument("--output-format", choices=("text", "json"), default="text")
    parser.add_argument(
        "--keep-traces", type=Path, metavar="DIR", help="write the traces to DIR and keep them"
    )
    parser.add_argument(
        "--traces",
        type=Path,
        metavar="DIR",
        help="start nothing; read what `python -m collint_runtime.trace --dir DIR` recorded",
    )
    parser.add_argument(
        "--follow", action="store_true", help="with --traces, keep reading until the job ends"
    )
    parser.add_argument(
        "script", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the script and its arguments"
    )


def run(args: argparse.Namespace) -> int:
    from ..output.style import printable

    earlier: list[Outcome] = []
    try:
        if args.traces:
            outcome, signal = _read(args)
        else:
            *first, last = args.nproc or [_DEFAULT_NPROC]
            for nproc in (*first, last):
                outcome, signal = _launch(args, nproc)
                if outcome.verdict != "agreed" or nproc == last:
                    break
                earlier.append(outcome)
                _report_progress(outcome, args.output_format)
    except VerifyError as error:
        print(f"collint: error: {printable(str(error))}", file=sys.stderr)
        return 2
    _report(outcome, earlier, args.output_format)
    if outcome.verdict == "interrupted":
        return 128 + (signal or 0)
    return 2 if outcome.is_empty else _EXIT_STATUS[outcome.verdict]


def _read(args: argparse.Namespace) -> tuple["Outcome", int | None]:
    if args.script or args.as_module or args.nproc or args.keep_traces:
        raise VerifyError(
            "--traces reads a recorded job, so it takes no script, -m, --nproc or --keep-traces"
        )
    monitor = _monitor(args, args.traces)
    with monitor.catching_signals():
        return monitor.read_traces(follow=args.follow), monitor.signal


def _launch(args: argparse.Namespace, nproc: int) -> tuple["Outcome", int | None]:
    script = args.script[1:] if args.script[:1] == ["--"] else args.script
    if args.follow:
        raise VerifyError("--follow needs --traces DIR")
    if not script:
        raise VerifyError("name a script to run, a module with -m, or a folder with --traces")
    if not args.as_module and not os.path.exists(script[0]):
        raise VerifyError(f"no such script: {script[0]}")
    if os.name != "posix":
        raise VerifyError("starting ranks needs a POSIX system; --traces works anywhere")

    import tempfile

    from .launch import Job, require_torch

    require_torch()
    with tempfile.TemporaryDirectory(prefix="collint-verify-") as scratch:
        traces = args.keep_traces or Path(scratch, "traces")
        several = args.nproc and len(args.nproc) > 1
        traces = _empty_folder(traces / f"nproc-{nproc}" if several else traces)
        monitor = _monitor(args, traces)
        with monitor.catching_signals():
            job = Job(
                [*(["-m"] if args.as_module else []), "--", *script],
                nproc=nproc,
                traces=traces,
                scratch=Path(scratch),
                stdout=2 if args.output_format == "json" else 1,  # Keep the JSON to itself.
            )
            try:
                return monitor.watch(job), monitor.signal
            finally:
                job.stop()


def _monitor(args: argparse.Namespace, traces: Path) -> "Monitor":
    from .monitor import Monitor

    return Monitor(traces, strict=args.strict, timeout=args.timeout)


def _empty_folder(path: Path) -> Path:
    from .reader import trace_files

    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise VerifyError(f"cannot create {path}: {error.strerror}") from error
    if trace_files(path):
        raise VerifyError(f"{path} holds earlier traces; give each run its own folder")
    return path.absolute()


def _report_progress(outcome: "Outcome", output_format: str) -> None:
    from .text_report import render_closing, render_outcome

    if output_format == "text":
        _write(render_outcome(outcome) + render_closing(outcome, None))


def _report(outcome: "Outcome", earlier: list["Outcome"], output_format: str) -> None:
    from .explain import explain
    from .json_report import render_json
    from .text_report import render_closing, render_outcome

    if output_format == "json":
        _write(render_json(outcome, explain(outcome), earlier))
    else:
        # Checking a large project takes a while, so what the run showed goes out first.
        _write(render_outcome(outcome))
        _write(render_closing(outcome, explain(outcome)))


def _write(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()


def _counts(text: str) -> list[int]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and int(word) for word in words):
        raise argparse.ArgumentTypeError(f"expected whole numbers of at least 1, not {text!r}")
    return list(dict.fromkeys(map(int, words)))


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number of seconds, not {text!r}")
    return seconds
