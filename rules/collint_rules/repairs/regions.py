"""Which code a test, an iterable or a handler decides about."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from collint.report import Rewrite
from collint_rules.repairs.names import callee, dotted, reads
from collint_rules.repairs.scene import Collective, Control, NoFix, Scene
from collint_rules.repairs.source import Comprehension, Source, walk

Loop = ast.For | ast.AsyncFor | ast.While
Exit = ast.Break | ast.Continue | ast.Return | ast.Raise


@dataclass(frozen=True)
class Region:
    control: Control
    owner: ast.AST
    """The loop, comprehension, `if` or `try`; for a control in a callee, the call."""
    test: ast.expr | None
    """The owner's test or iterable."""
    exits: tuple[ast.stmt, ...]
    """The statements by which its arms leave it."""
    nodes: tuple[ast.AST, ...]
    """The owner, and all that those exits skip."""

    @property
    def is_loop(self) -> bool:
        return isinstance(self.owner, Loop | Comprehension)

    @property
    def skips(self) -> bool:
        """Whether it passes over one item of a loop."""
        return any(isinstance(each, ast.Continue) for each in self.exits)


def region_of(source: Source, control: Control) -> Region:
    node = source.at(control.span)
    if node is source.tree:
        raise NoFix("the ranks part in a decorator")
    if isinstance(node, ast.ExceptHandler):
        return _region(source, control, source.parents[node], None, node.body)
    for child, parent in zip((node, *source.ancestors(node)), source.ancestors(node), strict=False):
        if not isinstance(child, ast.expr):
            break
        if isinstance(parent, ast.comprehension):
            return _region(source, control, source.parents[parent], parent.iter, [])
        if child in (getattr(parent, "test", None), getattr(parent, "iter", None)):
            arms = [*parent.body, *parent.orelse] if isinstance(parent, ast.If) else []
            return _region(source, control, parent, child, arms)
    return _region(source, control, node, None, [])


def _region(
    source: Source, control: Control, owner: ast.AST, test: ast.expr | None, arms: list[ast.stmt]
) -> Region:
    exits = tuple(leaving(arms))
    skipped = [node for each in exits for node in _skipped(source, owner, each)]
    return Region(control, owner, test, exits, (owner, *skipped))


def exits_of(block: Sequence[ast.AST]) -> Iterator[ast.stmt]:
    """The statements that leave `block`. A `break` in a loop of its own does not."""
    loops: list[ast.AST] = list(walk(block, Loop))
    inner: set[ast.stmt] = set(walk(loops, ast.Break | ast.Continue))
    for node in walk(block, ast.stmt):
        quits = isinstance(node, ast.Expr) and callee(node.value) in ("exit", "quit")
        if quits or (isinstance(node, Exit) and node not in inner):
            yield node


def leaving(block: Sequence[ast.AST]) -> list[ast.stmt]:
    """The exits after which the job goes on."""
    return [each for each in exits_of(block) if not isinstance(each, ast.Raise)]


def refuse_if_unprepared(test: ast.expr, arm: Sequence[ast.stmt]) -> None:
    """A vote sends ranks into `arm` against their own test, perhaps without what it asks for."""
    operands = test.values if isinstance(test, ast.BoolOp) else [test]
    checks = [c for c in walk([test], ast.Compare) if isinstance(c.ops[0], ast.Is | ast.IsNot)]
    used = {dotted(each.value) for each in walk(arm, ast.Attribute | ast.Subscript)}
    used |= {dotted(each.func) for each in walk(arm, ast.Call)}
    for name in sorted(used & {*map(dotted, operands), *reads(checks)} - {""}):
        raise NoFix(f"the other ranks may not have `{name}`")


def loops_round(source: Source, node: ast.AST) -> list[Loop]:
    """Innermost first."""
    return [each for each in source.ancestors(node) if isinstance(each, Loop)]


def _skipped(source: Source, owner: ast.AST, exit: ast.stmt) -> list[ast.AST]:
    loops = loops_round(source, owner)
    if isinstance(exit, ast.Break):
        return [loops[0]]
    stop = loops[0] if isinstance(exit, ast.Continue) else source.scope(owner)
    skipped: list[ast.AST] = []
    for node in (owner, *source.ancestors(owner)):
        if node is stop:
            break
        if isinstance(node, ast.stmt):
            skipped += [node] * isinstance(node, Loop) + source.after(node)
    return skipped


def tangled(scene: Scene) -> list[Region]:
    """The finding's region, and all that decide whether ranks reach it or come round to it again.

    A repair has to settle all of these at once.
    """
    source = scene.source
    found = [region_of(source, scene.control)]
    rest = [region_of(source, other) for other in scene.others]
    for region in found:
        for other in rest:
            is_new = all(other.owner is not each.owner for each in found)
            if is_new and (_decides(source, other, region) or _decides(source, region, other)):
                found.append(other)
    return found


def _decides(source: Source, region: Region, other: Region) -> bool:
    return any(source.holds(node, other.control.span) for node in region.nodes)


def runs_surely(scene: Scene, block: Sequence[ast.AST], wanted: Sequence[Collective]) -> bool:
    """Whether every path through `block` that does not end its loop issues one of `wanted`."""
    for node in block:
        if isinstance(node, ast.If | ast.IfExp):
            arms: list[Any] = [node.body, node.orelse]
            lists = [arm if isinstance(arm, list) else [arm] for arm in arms]
            sure = all(runs_surely(scene, arm, wanted) for arm in lists)
        elif isinstance(node, ast.With | ast.Try):
            sure = runs_surely(scene, node.body, wanted)
        elif isinstance(node, Loop | Comprehension | ast.BoolOp | ast.Match):
            sure = False
        elif any(
            each.always and each.span and scene.source.at(each.span) is node for each in wanted
        ):
            sure = True
        else:
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
            sure = runs_surely(scene, parts, wanted)
        if sure or any(isinstance(each, ast.Continue) for each in exits_of([node])):
            return sure
    return False


def own_lines(source: Source, statements: Sequence[ast.stmt]) -> list[Rewrite]:
    """Make sure that each statement has its lines to itself, as the `return` of `if x: return`."""
    rewrites = []
    for statement in statements:
        block = source.block(statement)
        if source.is_elif(statement) or not all(map(source.starts_its_line, block[1:])):
            raise NoFix("the code is laid out in a way that cannot be rearranged")
        if not source.starts_its_line(block[0]):
            line, column = source.span(block[0])[:2]
            header = source.lines[line - 1][: column - 1]
            above = source.lines[source.statement(source.parents[statement]).lineno - 1]
            indent = above[: len(above) - len(above.lstrip())]
            gap = (line, len(header.rstrip()) + 1, line, column)
            step = "\t" if "\t" in indent else "    "
            rewrites.append(Rewrite("replace", gap, arguments=(f"\n{indent}{step}",)))
    return rewrites
