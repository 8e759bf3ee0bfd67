"""Repairs for a test of the rank: lift the collective out of it, or reach it before leaving."""

from __future__ import annotations

import ast
import re
from collections.abc import Generator, Iterator, Sequence
from itertools import pairwise

from collint.report import Fix, Rewrite
from collint_rules.repairs.lifting import RANK, Lift, lacking, outputs
from collint_rules.repairs.names import callee, depends, parameters, reads, root, writes
from collint_rules.repairs.regions import Loop, Region, exits_of, own_lines, region_of, tangled
from collint_rules.repairs.scene import Collective, NoFix, Scene, fix_of
from collint_rules.repairs.source import Source, walk

_CAVEAT = "every rank now runs the call, and must have what it needs"
_OPPOSITE = {ast.Eq: "!=", ast.NotEq: "==", ast.Gt: "<=", ast.In: "not in", ast.NotIn: "in"}


def reach_barrier(scene: Scene) -> Fix:
    """A rank that leaves early first joins the barriers that it would have skipped."""
    source, region = scene.source, region_of(scene.source, scene.control)
    skipped = scene.collectives_in(region.nodes)
    leaves = [each for each in region.exits if isinstance(each, ast.Return | ast.Continue)]
    if not (skipped and leaves and len(region.exits) == 1) or scene.collectives_in([region.owner]):
        raise NoFix("this is not a plain early exit")
    waits = [node for node in region.nodes if scene.collectives_in([node])]
    reached = region.nodes[1 : region.nodes.index(waits[-1])]
    if (
        scene.is_by_data
        or any(each.kind != "barrier" for each in skipped)
        or not all(map(_only_waits, waits))
        or any(len(each.calls) > 1 and not _only_waits_inside(scene, each) for each in skipped)
        or any(depends(name, writes(reached)) for name in reads(waits))
        or any(not isinstance(each, ast.Raise) for each in exits_of(reached))
        or any(other.control.reported for other in tangled(scene)[1:])
    ):
        raise NoFix("the exit skips more than a barrier")
    copies = tuple(line for node in waits for line in _copy(source, node))
    rewrites = [
        *own_lines(source, leaves),
        Rewrite("above", source.span(leaves[0]), arguments=copies),
    ]
    caveat = "ranks that leave early now wait for the others"
    return fix_of("let the rank that leaves reach the barrier first", rewrites, [caveat])


def _only_waits(node: ast.AST) -> bool:
    if isinstance(node, ast.If):
        return len(node.body) == 1 and not node.orelse and isinstance(node.body[0], ast.Expr)
    return isinstance(node, ast.Expr)


def _only_waits_inside(scene: Scene, barrier: Collective) -> bool:
    return bool(re.search("barrier|wait|sync", barrier.calls[0].name))


def _copy(source: Source, node: ast.AST) -> list[str]:
    if isinstance(node, ast.If):
        return [f"if {ast.unparse(node.test)}:", f"\t{source.text(node.body[0])}"]
    return [source.text(node)]


def lift(scene: Scene) -> Fix:
    source = scene.source
    region, *others = tangled(scene)
    branch = region.owner
    if not isinstance(branch, ast.If) or any(walk([branch.test], ast.NamedExpr)):
        raise NoFix("the guard is not a plain `if`")
    if scene.is_by_data:
        raise NoFix("each rank would then go by its own data")
    inner = [
        each for each in others if any(source.holds(n, each.control.span) for n in region.nodes)
    ]
    if any(each.control.reported for each in others) or any(each.test for each in inner):
        raise NoFix("ranks may also part ways at another test here")
    for other in (region_of(source, each) for each in scene.others if each.cause == "rank"):
        if other.test is None or not RANK.search(source.text(other.test)):
            continue
        if _rank_tests(source, other.test) != _rank_tests(source, branch.test):
            raise NoFix(f"the collective may be meant to pair with line {other.control.span[0]}")
    if region.skips and any(each.kind == "forward" for each in scene.collectives_in(region.nodes)):
        raise NoFix("every rank would run the model on every item")
    in_body = scene.collectives_in(branch.body)
    if in_body and not scene.collectives_in([branch.test, *branch.orelse, *region.nodes[1:]]):
        rewrites = list(_out_of_guard(scene, region, branch))
    elif not scene.collectives_in([branch]) and region.exits:
        rewrites = list(_ahead_of_exit(scene, region, branch))
    else:
        raise NoFix("each side has collectives of its own")
    return fix_of("run the collective on every rank, and guard only the rest", rewrites, [_CAVEAT])


def _rank_tests(source: Source, test: ast.expr) -> set[str]:
    operands = test.values if isinstance(test, ast.BoolOp) else [test]
    return {text for text in map(source.text, operands) if RANK.search(text)}


def _out_of_guard(scene: Scene, region: Region, branch: ast.If) -> Iterator[Rewrite]:
    source = scene.source
    varying, uniform = _operands(scene, region, ast.And)
    guard = _joined(source, varying, "and")
    plan = yield from _lifted(scene, branch.body, guard)
    if branch.orelse and (uniform or not plan.is_guarded(branch.body[-1])):
        raise NoFix("the guard has an `else`")
    if uniform:
        yield from _keep_only(source, branch.test, uniform, "and")
    else:
        yield from own_lines(source, [branch])
        yield Rewrite("unguard", source.span(branch))


def _ahead_of_exit(scene: Scene, region: Region, branch: ast.If) -> Iterator[Rewrite]:
    """Move `if rank != 0: return` down, to below the last collective."""
    source, rest = scene.source, scene.source.after(branch)
    last = max((i for i, each in enumerate(rest) if scene.collectives_in([each])), default=-1)
    block = rest[: last + 1]
    is_plain = branch.body == [*region.exits] and not branch.orelse and not reads(branch.body)
    if not is_plain or len(scene.collectives_in(block)) != len(scene.collectives_in(region.nodes)):
        raise NoFix("the early exit cannot be moved")
    varying, uniform = _operands(scene, region, ast.Or)
    leaves = _joined(source, varying, "or")
    yield from _lifted(scene, block, _negated(source, varying, leaves))
    if rest[last + 1 :]:
        moved = (f"if {leaves}:", f"\t{source.text(branch.body[0])}")
        yield Rewrite("below", source.span(block[-1]), arguments=moved)
    if uniform:
        yield from _keep_only(source, branch.test, uniform, "or")
    else:
        yield from own_lines(source, [branch])
        yield Rewrite("remove", source.span(branch))


def _lifted(scene: Scene, block: Sequence[ast.stmt], guard: str) -> Generator[Rewrite, None, Lift]:
    source, inside = scene.source, scene.collectives_in(block)
    nodes = {each: source.at(each.span) for each in inside if each.span}
    for each, node in nodes.items():
        repeated = any(
            isinstance(a, Loop) and a in walk(block, Loop) for a in source.ancestors(node)
        )
        if each.kind in ("generate", "backward") or (each.kind == "forward" and repeated):
            raise NoFix("the ranks would have to run the model on matching data")
    for node in dict.fromkeys(nodes.values()):
        yield from _guard_in_callee(
            scene, [each for each in nodes if nodes[each] is node], node, guard
        )
    plan = Lift(source, block, list(nodes.values()), guard)
    yield from plan.rewrites()
    return plan


def _guard_in_callee(
    scene: Scene, collectives: Sequence[Collective], call: ast.AST, guard: str
) -> Iterator[Rewrite]:
    """A helper that all ranks now call must keep its printing and saving to one of them."""
    source = scene.source
    steps = [
        (depth, step) for each in collectives for depth, step in enumerate(each.calls) if depth
    ]
    noisy = set()
    for depth, step in steps:
        other = scene.read(step.path)
        function = other.function_at(step.line)
        names = {each.name.rpartition(".")[2] for _, each in steps if each.path == step.path}
        if function and any(callee(c) not in names for c in outputs(other, function.body)):
            noisy.add((depth, other, function))
    if not noisy:
        return
    (depth, other, function), *more = noisy
    field = "attr" if isinstance(other.parents[function], ast.ClassDef) else "id"
    uses = [node for node in source.parents if getattr(node, field, "") == function.name]
    names = {root(name) for name in reads([ast.parse(f"({guard})")])}
    local = {*parameters(source.scope(call)), *writes(ast.iter_child_nodes(source.scope(call)))}
    passed = [(name, ast.unparse(value)) for name, value in _arguments(call, function)]
    same = {name for name, value in passed if name == value}
    shadowed = {*parameters(function), *writes(function.body)}
    hidden = (shadowed if source.scope(call) is source.tree else shadowed | local) - same
    shared = [
        node
        for level, step in steps
        for node in walk(function.body, ast.Call)
        if level == 1 and node.lineno <= step.line <= (node.end_lineno or 0)
        if callee(node) == step.name.rpartition(".")[2]
    ]
    is_statement = isinstance(source.parents[call], ast.Expr)
    if (
        more
        or depth > 1
        or other is not source
        or len(uses) > 1
        or names & hidden
        or not (shared and is_statement)
    ):
        raise NoFix(f"every rank would then do the printing or saving in {function.name}()")
    body = function.body[1:] if ast.get_docstring(function) else function.body
    yield from Lift(source, body, shared, guard).rewrites()


def _arguments(call: ast.AST, function: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(call, ast.Call):
        names = parameters(function)
        receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        yield from zip(names, [*receiver, *call.args], strict=False)
        yield from ((each.arg or "", each.value) for each in call.keywords)


def _operands(
    scene: Scene, region: Region, operator: type[ast.boolop]
) -> tuple[list[ast.expr], list[ast.expr]]:
    """The parts of the test that differ by rank, and those that do not."""
    source, test = scene.source, region.test
    assert test is not None
    varying, uniform = [test], []
    if isinstance(test, ast.BoolOp) and isinstance(test.op, operator):
        varying = [each for each in test.values if RANK.search(source.text(each))]
        uniform = [each for each in test.values if each not in varying]
    is_opaque = any(walk([test], ast.Call)) and not RANK.search(source.text(test))
    if not varying or is_opaque or (scene.is_narrowed and not uniform):
        raise NoFix("it is not clear which part of the test depends on the rank")
    for name in lacking(source, reads(uniform), {source.statement(test)}):
        raise NoFix(f"the other ranks may not have `{name}`")
    return varying, uniform


def _joined(source: Source, operands: Sequence[ast.expr], word: str) -> str:
    texts = []
    for each in operands:
        is_loose = isinstance(each, ast.BoolOp | ast.IfExp) and len(operands) > 1
        text = source.text(each)
        texts.append(f"({text})" if is_loose or "\n" in text else text)
    return f" {word} ".join(texts)


def _negated(source: Source, operands: Sequence[ast.expr], text: str) -> str:
    match operands:
        case [ast.UnaryOp(ast.Not(), operand)]:
            return _joined(source, [operand], "")
        case [ast.Compare(left, [operator], [right])] if type(operator) in _OPPOSITE:
            return f"{ast.unparse(left)} {_OPPOSITE[type(operator)]} {ast.unparse(right)}"
    return f"not ({text})"


def _keep_only(
    source: Source, test: ast.expr, kept: Sequence[ast.expr], word: str
) -> Iterator[Rewrite]:
    """Cut the other operands out of the test, and leave its layout alone if that is possible."""
    assert isinstance(test, ast.BoolOp)
    spans = [source.span(each) for each in test.values]
    gaps = [source.between((*a[2:], *b[:2])) for a, b in pairwise(spans)]
    if len(kept) + 1 < len(spans) or any(gap.strip() != word for gap in gaps):
        yield Rewrite("replace", source.span(test), arguments=(_joined(source, kept, word),))
        return
    index = next(i for i, each in enumerate(test.values) if each not in kept)
    cut = (*spans[index - 1][2:], *spans[index][2:]) if index else (*spans[0][:2], *spans[1][:2])
    yield Rewrite("replace", cut, arguments=("",))
