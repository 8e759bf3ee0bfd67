"""Connects `collint fix` to a checker, which the fixer's own layer may not import."""

from __future__ import annotations

import argparse
import os

from collint.api.paths import ancestors
from collint.api.roots import group_by_root, starts_project
from collint.cli import options
from collint.cli.console import complain
from collint.errors import CollintError
from collint.fixes import command
from collint.report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_project_options(parser)
    options.add_rule_options(parser)
    command.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    session = options.open_session(args)
    runtime_module = session.runtime_module(next(iter(args.paths), "."), config=args.config)
    said: set[str] = set()

    def check() -> Report:
        outcome = options.run_check(session, args)
        for warning in outcome.warnings:
            if warning not in said:
                complain("warning", warning)
        said.update(outcome.warnings)
        for path in sorted({finding.path for finding in outcome.report.findings if finding.fix}):
            if session.runtime_module(path, config=args.config) != runtime_module:
                raise CollintError(
                    f"{path} is in a project with another runtime-module; fix each by itself"
                )
        return outcome.report

    return command.run(args, check, runtime_module, [*map(_project_of, args.paths or ["."])])


def _project_of(path: str) -> str:
    """The project that `path` is in as it is written, wherever symlinks lead from there."""
    written = os.path.abspath(path)
    folder = written if os.path.isdir(written) else os.path.dirname(written)
    if marked := next(filter(starts_project, ancestors(folder)), None):
        return marked
    (root,) = group_by_root([os.path.realpath(folder)])
    return root.folder
