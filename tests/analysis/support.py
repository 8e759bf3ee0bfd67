"""Runs the analysis on source that is held in memory. A fault in it raises."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import collint_rules
from collint.frontend.limits import run_with_deep_stack
from collint.frontend.parse import locate, parse
from collint.index.launch import is_launch_file
from collint.index.settings import Settings
from collint.solve.rounds import solve

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
PROJECTS = sorted(
    path
    for folder in ("cases", "frameworks", "hangs", "safe", "tutorials")
    for path in (FIXTURES / folder).iterdir()
    if path.suffix == ".py" or (path.is_dir() and path.name != "__pycache__")
)
tree_of, layout_of = cache(parse), cache(locate)


class Files(NamedTuple):
    texts: dict

    def source(self, path):
        return self.texts[path].encode()

    def span(self, site):
        if not site.scope:
            return (site.node, 1, site.node, 1)
        return layout_of(self.source(site.path)).spans[site.scope][site.node]


class Analysis(NamedTuple):
    findings: list
    """Those that are shown by default."""
    unproven: list
    """Kind, path, line and description."""
    notes: list
    """The same, for the kinds `reveal`, `blind-spot` and `unfinished`."""


def analysed(texts, **settings):
    """`texts` has the Python files and the launch files of a project, by path."""
    files = Files(texts)
    launch_files = {path: text for path, text in texts.items() if not path.endswith(".py")}

    def work():
        trees = {path: tree_of(files.source(path)) for path in texts if path not in launch_files}
        solution = solve(trees, Settings(is_strict=True, launch_files=launch_files, **settings))
        found = collint_rules.findings(solution, files, collint_rules.FixChoices())
        return Analysis(
            [each for each in found if not each.pedantic],
            collint_rules.unproven(solution, files, found),
            [
                (kind, site.path, files.span(site)[0], description)
                for kind, site, description in solution.notes
                if kind in ("reveal", "blind-spot", "unfinished")
            ],
        )

    return run_with_deep_stack(work)


def reported(texts, **settings):
    return analysed(texts, **settings).findings


def name_of(project):
    return project.relative_to(FIXTURES).as_posix()


def read(project):
    if project.is_file():
        return {project.name: project.read_text()}
    files = {path.relative_to(project).as_posix(): path for path in sorted(project.rglob("*"))}
    return {
        path: file.read_text()
        for path, file in files.items()
        if file.is_file() and (path.endswith(".py") or is_launch_file(path))
    }


def comments(texts, keyword):
    for path, text in texts.items():
        for number, line in enumerate(text.splitlines(), 1):
            if match := re.search(rf"# {keyword}(?:: (.+))?$", line):
                yield path, number, match[1]
