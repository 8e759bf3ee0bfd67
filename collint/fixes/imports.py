"""Adds imports where isort would put them, without moving those that are there."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Sequence
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

import libcst as cst
from libcst.helpers import get_full_name_for_node

from collint.fixes.layout import append_items
from collint.fixes.text import TextEdit, insert
from collint.fixes.tree import Tree

SHIM = "collint_runtime"
_LATE_IMPORT_EXCUSED = re.compile(r"#\s*noqa:.*\bE402\b")

Line = cst.SimpleStatementLine


class Import(NamedTuple):
    """`from module import name as alias`."""

    module: str
    name: str
    alias: str


class _Section(IntEnum):
    STANDARD = 0
    THIRD_PARTY = 1
    FIRST_PARTY = 2
    RELATIVE = 3


def module_of(node: cst.BaseSmallStatement) -> str:
    """The first module that an import names."""
    if isinstance(node, cst.Import):
        return node.names[0].evaluated_name
    assert isinstance(node, cst.ImportFrom)
    return "." * len(node.relative) + (get_full_name_for_node(node.module or "") or "")


def leading_imports(tree: Tree, use: int) -> list[list[Line]]:
    """The unbroken runs of top-level imports above the first definition and the offset `use`."""
    runs: list[list[Line]] = [[]]
    for node in tree.module.body:
        if isinstance(node, cst.FunctionDef | cst.ClassDef) or tree.end(node) > use:
            break
        if isinstance(node, Line) and all(
            isinstance(small, cst.Import | cst.ImportFrom) for small in node.body
        ):
            runs[-1].append(node)
        else:
            runs.append([])
    return [run for run in runs if run]


def add_imports(
    tree: Tree, imports: Sequence[Import], use: int, first_party: Collection[str]
) -> list[TextEdit]:
    """Make the names available at the top level, above the offset `use`."""
    placer = _Placer(tree, leading_imports(tree, use), first_party)
    edits = []
    for module, group in groupby(sorted(imports), key=lambda each: each.module):
        wanted = list(group)
        plain = [each.name for each in wanted if each.name == each.alias]
        clauses = [f"{each.name} as {each.alias}" for each in wanted if each.name != each.alias]
        if plain and (existing := placer.import_from(module)):
            edits += _extend(tree, existing, plain)
        elif plain:
            clauses.insert(0, ", ".join(plain))
        if clauses:
            edits.append(placer.place(module, [f"from {module} import {each}" for each in clauses]))
    return edits


def _extend(tree: Tree, node: cst.ImportFrom, names: list[str]) -> list[TextEdit]:
    """Add names to an import, in alphabetical order."""
    assert not isinstance(node.names, cst.ImportStar)
    items = [(tree.start(alias), tree.end(alias.asname or alias.name)) for alias in node.names]
    one_per_line = all(tree.starts_line(start) for start, _ in items) and node.lpar is not None
    edits = []
    for alias, (start, _) in zip(node.names, items, strict=True):
        for name in [name for name in names if name < alias.evaluated_name]:
            names.remove(name)
            if one_per_line:
                line = f"{tree.lines.before(start)}{name},"
                edits.append(tree.lines.insert_above(tree.lines.number(start), [line]))
            else:
                edits.append(insert(start, f"{name}, "))
    return [*edits, *append_items(tree, items, tree.end(node) - 1, names)]


class _Placer:
    """Finds the line for a new import statement."""

    def __init__(self, tree: Tree, runs: list[list[Line]], first_party: Collection[str]) -> None:
        self._tree, self._first_party = tree, first_party
        lines = [line for run in runs for line in run]
        # What a star import binds is unknown, so the new import has to come after it.
        stars = [index for index, line in enumerate(lines) if _has_star(line)]
        self._star = lines[stars[-1]] if stars else None
        self._allowed = lines[stars[-1] :] if stars else lines
        self._runs = [run for run in runs if run[-1] in self._allowed]

    def import_from(self, module: str) -> cst.ImportFrom | None:
        """An import from `module` that can take more names."""
        for line in self._allowed:
            node = line.body[0]
            if isinstance(node, cst.ImportFrom) and module_of(node) == module:
                names = node.names
                if not isinstance(names, cst.ImportStar) and not any(n.asname for n in names):
                    return node
        return None

    def place(self, module: str, statements: list[str]) -> TextEdit:
        if not self._runs:
            return self._open_file(statements)
        section = self._section(module, vendored=module != SHIM)
        # Code between imports often prepares for the later ones: it extends sys.path, or sets
        # variables that torch, which the shim imports, reads once.
        run = next(
            (run for run in reversed(self._runs) if section in map(self._section_of, run)),
            self._runs[-1],
        )
        if peers := self._peers(run, module, section):
            neighbour, above, gap = *self._among(peers, module), False
        else:
            earlier = [line for line in run if self._section_of(line) < section]
            neighbour, above, gap = (earlier or run[:1])[-1], not earlier, True
        if self._star and (neighbour not in self._allowed or (above and neighbour is self._star)):
            neighbour, above, gap = self._star, False, False
        return self._beside(neighbour, statements, above=above, gap=gap)

    def _section(self, module: str, *, vendored: bool = False) -> _Section:
        package = module.partition(".")[0]
        if not package:
            return _Section.RELATIVE
        if package in sys.stdlib_module_names:
            return _Section.STANDARD
        if vendored or package in self._first_party:
            return _Section.FIRST_PARTY
        return _Section.THIRD_PARTY

    def _section_of(self, line: Line) -> _Section:
        return self._section(_module(line))

    def _peers(self, run: list[Line], module: str, section: _Section) -> list[Line]:
        """The imports of the same section, from the paragraph that suits the new one best."""
        paragraphs: list[list[Line]] = [[]]
        for line in run:
            if any(empty.comment is None for empty in line.leading_lines):
                paragraphs.append([])
            paragraphs[-1].append(line)
        for package in (module.partition(".")[0], "torch", None):
            for paragraph in paragraphs:
                peers = [line for line in paragraph if self._section_of(line) == section]
                if any(package in (None, _module(line).partition(".")[0]) for line in peers):
                    # Scripts often sort their siblings in with the third-party packages.
                    mixed = _is_sorted(paragraph) and section == _Section.THIRD_PARTY
                    siblings = [
                        line
                        for line in paragraph
                        if mixed and self._section_of(line) == _Section.FIRST_PARTY
                    ]
                    return [line for line in paragraph if line in peers or line in siblings]
        return []

    @staticmethod
    def _among(peers: list[Line], module: str) -> tuple[Line, bool]:
        """The neighbour, and whether to go above it. An unsorted order may matter: go last."""
        earlier = [line for line in peers if _order(line) <= (True, module.lower())]
        if not _is_sorted(peers):
            return peers[-1], False
        return (earlier[-1], False) if earlier else (peers[0], True)

    def _beside(self, line: Line, statements: list[str], *, above: bool, gap: bool) -> TextEdit:
        tree, lines = self._tree, self._tree.lines
        first, last = tree.first_line(line), tree.last_line(line)
        if _LATE_IMPORT_EXCUSED.search(lines[first]):
            statements = [f"{statement}  # noqa: E402" for statement in statements]
        blank = [""] if gap else []
        if above:
            return lines.insert_above(self._top(first), statements + blank)
        after = blank if lines[last + 1].strip() else []
        return lines.insert_below(last, blank + statements + after)

    def _top(self, line: int) -> int:
        """The line, or the first of the comments right above it, unless those head the file."""
        lines, top = self._tree.lines, line
        while lines[top - 1].startswith("#") and self._tree.movable_lines(top - 1, top - 1):
            top -= 1
        return line if top <= 2 else top

    def _open_file(self, statements: list[str]) -> TextEdit:
        """Place the first import of a file."""
        tree, lines = self._tree, self._tree.lines
        has_docstring = tree.module.get_docstring(clean=False) is not None
        node = tree.module.body[has_docstring]
        start = tree.first_line((getattr(node, "decorators", None) or [node])[0])
        top = self._top(start)
        before = [""] if lines[top - 1].strip() else []
        after = ["", ""] if isinstance(node, cst.FunctionDef | cst.ClassDef) else [""]
        while top > 2 and not lines[top - 1].strip() and not lines[top - 2].strip():
            top, after = top - 1, after[1:]
        return lines.insert_above(top, before + statements + after)


def _module(line: Line) -> str:
    return module_of(line.body[0])


def _order(line: Line) -> tuple[bool, str]:
    return isinstance(line.body[0], cst.ImportFrom), _module(line).lower()


def _is_sorted(lines: list[Line]) -> bool:
    return lines == sorted(lines, key=_order)


def _has_star(line: Line) -> bool:
    return any(isinstance(getattr(node, "names", None), cst.ImportStar) for node in line.body)
