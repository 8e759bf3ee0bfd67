"""Run the subcommand in this process, and pick its JSON report apart."""

import argparse
import contextlib
import io
import json
from pathlib import Path
from typing import NamedTuple

from collint.verify import command

PROGRAMS = Path(__file__).resolve().parent / "programs"
FIXTURES = PROGRAMS.parents[2] / "fixtures"


class Run(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def report(self):
        return json.loads(self.stdout)


def verify(*arguments):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            status = command.run(parser.parse_args(list(map(str, arguments))))
        except SystemExit as stop:
            status = stop.code
    return Run(status, stdout.getvalue(), stderr.getvalue())


def read(folder, *options):
    """The exit status and JSON report for a folder of traces."""
    run = verify("--output-format=json", "--traces", folder, *options)
    assert run.stdout, run.stderr
    return run.status, run.report


def doing(views):
    """What each rank does in a row of the report: its operation, or else its state."""
    return {
        rank: view["call"]["op"] if view["call"] else view["state"]
        for view in views
        for rank in view["ranks"]
    }


def sources(views):
    """Each rank's innermost line of source, read back from the file and line reported."""
    return {
        rank: Path(frame["path"]).read_text().splitlines()[frame["line"] - 1].strip()
        for view in views
        for frame in view["stack"][:1]
        for rank in view["ranks"]
    }
