"""Runs checks."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from collint.api import codes
from collint.api.cache import Cache, default_folder
from collint.api.config import configuration
from collint.api.files import Files
from collint.api.git import tracked_files
from collint.api.inventory import Recognised, located
from collint.api.outcome import Collector, Outcome
from collint.api.paths import StrPath, relative, resolve
from collint.api.progress import Progress
from collint.api.project import Project, Request, load_projects
from collint.api.roots import group_by_root
from collint.api.selection import Selection
from collint.api.verdict import Verdict, Verdicts
from collint.errors import CollintError
from collint.frontend.limits import run_with_deep_stack
from collint.report import Report

Paths = StrPath | Iterable[StrPath]
Words = str | Iterable[str]
Overlays = Mapping[Any, str | bytes]
"""Keyed by `StrPath`. A mapping's key type is invariant, so naming it would refuse most dicts."""

# An interpreter, a launcher of ranks, or a tool that runs scripts with inline dependencies.
_PYTHON_SCRIPT = re.compile(
    rb"(\xef\xbb\xbf)?#!.*(python|pypy|\b(torchrun|deepspeed|accelerate\b.*\blaunch|pip-run)\b"
    rb"|\b(uv|pipx|pdm|hatch)\b.*\brun\b)"
)


def check(
    paths: Paths = ".",
    *,
    select: Words | None = None,
    ignore: Words | None = None,
    exclude: Words | None = None,
    config: StrPath | None = None,
    pedantic: bool | None = None,
    baseline: StrPath | None = None,
    overlays: Overlays | None = None,
    cwd: StrPath | None = None,
    jobs: int | None = None,
    cache: bool = True,
    progress: Progress | None = None,
) -> Report:
    """Check files and folders, with the whole of their project as context.

    The options mean what the flags of `collint check` do; None leaves one to the configuration.
    `overlays` gives, by path, text to use in place of what is on disk. Paths, those of the report
    included, start at `cwd`. `progress(stage, done, total)` is called from another thread.

    Raises `CollintError` for a missing path, no Python files or a faulty configuration. What the
    command line would warn about is issued as a `UserWarning`.
    """
    outcome = Session(cwd=cwd, jobs=jobs, cache=cache).run(
        paths,
        select=select,
        ignore=ignore,
        exclude=exclude,
        config=config,
        pedantic=pedantic,
        baseline=baseline,
        overlays=overlays,
        progress=progress,
    )
    for warning in (*outcome.warnings, *(f"stale entry in {each}" for each in outcome.stale)):
        warnings.warn(warning, stacklevel=2)
    return outcome.report


class Session:
    """Runs one check after another, and keeps parsed files and solved units in memory between them.

    Each check reads the files and the configuration afresh, so nothing needs invalidating. Run one
    at a time.
    """

    def __init__(
        self, *, cwd: StrPath | None = None, jobs: int | None = None, cache: bool = True
    ) -> None:
        if jobs is not None and jobs < 1:
            raise CollintError(f"jobs must be at least 1, not {jobs}")
        try:
            self.cwd = os.path.realpath(os.curdir if cwd is None else cwd)
        except FileNotFoundError:
            raise CollintError("the working directory no longer exists") from None
        self._cache = Cache(default_folder() if cache else None)
        self._verdicts = Verdicts(self._cache, jobs)

    def run(
        self,
        paths: Paths = ".",
        *,
        select: Words | None = None,
        ignore: Words | None = None,
        exclude: Words | None = None,
        config: StrPath | None = None,
        pedantic: bool | None = None,
        baseline: StrPath | None = None,
        overlays: Overlays | None = None,
        progress: Progress | None = None,
        force_exclude: bool = False,
        tracked_only: bool = False,
        update_baseline: bool = False,
        inventory: bool = False,
    ) -> Outcome:
        """Like `check`. An exception that `progress` raises cancels the run.

        With `force_exclude`, an excluded file is left out even when it is named. With that or
        `tracked_only`, as an editor and a hook use them, being left with no file is not an error.
        `inventory` fills that part of the outcome, which takes the positions in many more files.
        """
        selected = None if select is None else codes.expand(_words(select), "select")
        if selected is not None and not selected:
            raise CollintError("select: no rule is named, so nothing would be checked")
        ignored = codes.expand(_words(ignore), "ignore")
        unsaved = {resolve(path, self.cwd): text for path, text in (overlays or {}).items()}
        named = [paths] if isinstance(paths, str | os.PathLike) else list(paths) or ["."]
        found = dict.fromkeys(self._existing(path, unsaved) for path in named)
        targets = tuple(path for path in found if path in unsaved or _may_hold_python(path))
        request = Request(
            targets,
            self.cwd,
            self._optional(config),
            _words(exclude),
            force_exclude,
            unsaved,
            tracked_files(self.cwd) if tracked_only else None,
        )
        collector = Collector(request, self._optional(baseline), updating=update_baseline)
        collector.warnings += [
            f"skipped {relative(path, self.cwd)}: not a Python file"
            for path in found
            if path not in targets
        ]
        for project in load_projects(request):
            collector.warnings += project.warnings
            if project.reported:
                # These two can fail, which is better done before the analysis than after it.
                selection = Selection(project, selected, ignored, pedantic)
                collector.open_baseline(project)
                verdict = self._verdicts.reach(project, progress)
                seen = self._locate(project, verdict) if inventory else ()
                collector.add(project, verdict, selection, seen)
        if not (collector.files or force_exclude or tracked_only):
            where = ", ".join(os.fspath(path) for path in named)
            why = "; ".join(collector.warnings) or "ignored and excluded files do not count"
            raise CollintError(f"no Python files in {where} ({why})")
        return collector.finish()

    def runtime_module(self, path: StrPath, *, config: StrPath | None = None) -> str:
        """The module that fixes to `path` import the shim from."""
        (root,) = group_by_root([resolve(path, self.cwd)])
        return configuration(root.folder, self._optional(config), self.cwd).runtime_module

    def _locate(self, project: Project, verdict: Verdict) -> list[Recognised]:
        sightings = [each for each in verdict.sightings if project.covers(each.site.path)]
        return run_with_deep_stack(lambda: located(sightings, Files(project, self._cache)))

    def _optional(self, path: StrPath | None) -> str | None:
        return None if path is None else resolve(path, self.cwd)

    def _existing(self, path: StrPath, unsaved: Mapping[str, object]) -> str:
        try:
            resolved = resolve(path, self.cwd)
            if resolved not in unsaved:
                os.stat(resolved if os.fspath(path) else "")
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise CollintError(f"cannot check {os.fspath(path)!r}: {reason}") from None
        return resolved


def _words(words: Words | None) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words or ())


def _may_hold_python(path: str) -> bool:
    """A folder, a .py file, or a script that asks for Python in its first line."""
    if not os.path.isfile(path):
        return os.path.isdir(path)
    if path.endswith(".py"):
        return True
    try:
        with open(path, "rb") as file:
            first = file.readline(200)
    except OSError:
        return False
    return _PYTHON_SCRIPT.match(first) is not None
