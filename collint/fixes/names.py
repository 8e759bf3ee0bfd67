"""Chooses the name by which a file calls each function, so that nothing is shadowed."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import NamedTuple

import libcst as cst
from libcst.helpers import get_full_name_for_node

from collint.fixes.imports import Import, leading_imports, module_of
from collint.fixes.tree import Tree

BUILTINS = frozenset({"sorted"})


class Names(NamedTuple):
    spelling: dict[str, str]
    """The source text that refers to each function."""
    missing: list[Import]


def choose_names(tree: Tree, functions: Iterable[str], runtime_module: str, use: int) -> Names:
    """Name each function for a file that first calls one of them at offset `use`."""
    mentioned, rebound = _identifiers(tree)
    # Any star import that would come after the new import might bind the same name again.
    early = [small for run in leading_imports(tree, use) for line in run for small in line.body]
    late_star = any(
        isinstance(node.names, cst.ImportStar) and node not in early
        for node in tree.nodes(cst.ImportFrom)
    )
    names = Names({}, [])
    for function in sorted(set(functions)):
        if function in BUILTINS:
            module, alias = "builtins", f"builtin_{function}"
            usable = [] if function in rebound else [function]
        else:
            module, alias, usable = runtime_module, f"collint_{function}", []
        usable += (
            spelling
            for spelling, node in _imported(tree, module, function, use)
            if all(other is node for other in rebound.get(node.value, ()))
        )
        if usable:
            names.spelling[function] = usable[0]
            continue
        plain = [] if late_star else [function]
        choices = chain(plain, [alias], (f"{alias}_{number}" for number in count(2)))
        name = names.spelling[function] = next(each for each in choices if each not in mentioned)
        names.missing.append(Import(module, function, name))
    return names


def _identifiers(tree: Tree) -> tuple[set[str], dict[str, list[cst.Name]]]:
    """Every variable name in the file, and the mentions of each that might bind it.

    Scopes are not told apart: a needless alias is harmless, and a missed clash is not.
    """
    labels: set[cst.CSTNode | None] = {node.attr for node in tree.nodes(cst.Attribute)}
    labels.update(node.keyword for node in tree.nodes(cst.Arg))
    labels.update(node.name for node in tree.nodes(cst.ImportAlias) if node.asname)
    labels.update(node.module for node in tree.nodes(cst.ImportFrom))
    reads: set[cst.CSTNode] = {node.func for node in tree.nodes(cst.Call)}
    reads.update(node.value for node in tree.nodes(cst.Arg))
    reads.update(node.value for node in tree.nodes(cst.Attribute))
    mentioned: set[str] = set()
    rebound: dict[str, list[cst.Name]] = {}
    for node in tree.nodes(cst.Name):
        if node not in labels:
            name = unicodedata.normalize("NFKC", node.value)
            mentioned.add(name)
            if node not in reads:
                rebound.setdefault(name, []).append(node)
    return mentioned, rebound


def _imported(tree: Tree, module: str, function: str, use: int) -> Iterator[tuple[str, cst.Name]]:
    """Each spelling of the function that a top-level import above `use` gives, and its binding."""
    for line in tree.module.body:
        if not isinstance(line, cst.SimpleStatementLine) or tree.end(line) > use:
            continue
        for node in line.body:
            if not isinstance(node, cst.Import | cst.ImportFrom):
                continue
            prefix = f"{module_of(node)}." if isinstance(node, cst.ImportFrom) else ""
            for alias in () if isinstance(node.names, cst.ImportStar) else node.names:
                bound = alias.name if alias.asname is None else alias.asname.name
                spelling = get_full_name_for_node(bound) or ""
                while isinstance(bound, cst.Attribute):
                    bound = bound.value  # type: ignore[assignment]
                assert isinstance(bound, cst.Name)
                if prefix + alias.evaluated_name == f"{module}.{function}":
                    yield spelling, bound
                elif prefix + alias.evaluated_name == module:
                    yield f"{spelling}.{function}", bound
