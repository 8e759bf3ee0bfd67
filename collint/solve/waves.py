"""Orders a project's modules so that importers come before what they import."""

from __future__ import annotations

from collections import defaultdict

from collint.index.program import Program
from collint.index.symbols import Module


def waves(program: Program) -> list[list[Module]]:
    """A module's wave is the length of the longest chain of imports that leads to it.

    The modules of an import cycle share one. So neither names nor unrelated files play a part.
    """
    imported = {module: program.neighbours(module) for module in program.sources}
    importers = defaultdict(list)
    for module, targets in imported.items():
        for target in targets:
            importers[target].append(module)
    depths: dict[Module, int] = {}
    # This is Kosaraju's algorithm, which comes upon the cycles in the order of the imports.
    for start in reversed(_in_postorder(imported)):
        if start in depths:
            continue
        cycle, stack, depth = {start}, [start], 0
        while stack:
            for importer in importers[stack.pop()]:
                if importer in depths:
                    depth = max(depth, depths[importer] + 1)
                elif importer not in cycle:
                    cycle.add(importer)
                    stack.append(importer)
        depths.update(dict.fromkeys(cycle, depth))
    by_depth = defaultdict(list)
    for module in program.sources:
        by_depth[depths[module]].append(module)
    return [by_depth[depth] for depth in sorted(by_depth)]


def _in_postorder(imported: dict[Module, list[Module]]) -> list[Module]:
    order, seen = [], set()

    def visit(module: Module) -> None:
        if module in imported and module not in seen:
            seen.add(module)
            for target in imported[module]:
                visit(target)
            order.append(module)

    for module in imported:
        visit(module)
    return order
