"""A term of zero weight, which puts the parameters that a rank skipped back into its graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from collint.report import Fix, Rewrite
from collint_rules.repairs.names import (
    callee,
    calls,
    dotted,
    is_bound_before,
    parameters,
    reads,
    root,
    writes,
)
from collint_rules.repairs.regions import exits_of, own_lines, region_of
from collint_rules.repairs.scene import NoFix, Scene, fix_of
from collint_rules.repairs.source import Source, walk

_CAVEAT = "the skipped parameters get a zero gradient, on which momentum and weight decay still act"


def zero_term(scene: Scene) -> Fix:
    source, region = scene.source, region_of(scene.source, scene.control)
    branch = region.owner
    if not isinstance(branch, ast.If | ast.IfExp):
        raise NoFix("the test is not that of an `if`")
    if any(each.kind != "backward" for each in scene.collectives_in(region.nodes)):
        raise NoFix("the test also decides about a collective")
    if any(each.sharded for each in scene.collectives) and _modules(source, region.nodes):
        raise NoFix("a skipped module may gather its parameters, so it must run on a dummy input")
    at = source.statement(branch)
    arms = [arm if isinstance(arm, list) else [arm] for arm in (branch.body, branch.orelse)]
    rewrites = [
        rewrite
        for arm, other in (arms, arms[::-1])
        for rewrite in _for_constants(source, at, arm, [*other, *region.nodes[1:]])
    ]
    if not rewrites and isinstance(branch, ast.If):
        rewrites = list(_for_missing_arm(source, branch))
    if not rewrites:
        raise NoFix("it is not clear where a term could be added")
    return fix_of("add a term of zero weight, by zero_loss(...)", rewrites, [_CAVEAT])


def _for_constants(
    source: Source, at: ast.stmt, arm: Sequence[ast.AST], other: Sequence[ast.AST]
) -> Iterator[Rewrite]:
    """Replace a fresh zero, or a missing loss."""
    places: list[ast.AST] = [each for each in arm if isinstance(each, ast.expr)]
    for node in [*places, *walk(arm, ast.Assign | ast.Return)]:
        value = node if isinstance(node, ast.expr) else getattr(node, "value", None)
        value = value.elts[0] if isinstance(value, ast.Tuple) else value
        is_step = getattr(source.scope(at), "name", "") == "training_step"
        is_missing = is_step and isinstance(node, ast.Return) and _is_none(value)
        if not (is_missing or _is_zero(value)):
            continue
        test = next(each.test for each in source.ancestors(node) if hasattr(each, "test"))
        if calls([test], "isnan|isinf|isfinite"):
            raise NoFix("the gradient through a NaN is NaN even at zero weight")
        assigned = [name for name in writes([node]) if is_bound_before(source, at, name)]
        sources = _sources(source, at, other) or [name for name in assigned if "." not in name]
        if sources:
            text = f"zero_loss({', '.join(sources)})"
            place, text = (value, text) if value else (node, f"return {text}")
            yield Rewrite("replace", source.span(place), "zero_loss", (text,))


def _for_missing_arm(source: Source, branch: ast.If) -> Iterator[Rewrite]:
    """`if ...: loss = loss + term` gains an `else`."""
    if branch.orelse or any(exits_of(branch.body)):
        return
    for statement in reversed(branch.body):
        targets = getattr(statement, "targets", None) or [getattr(statement, "target", statement)]
        target = targets[0]
        if isinstance(target, ast.Subscript):
            if isinstance(target.slice, ast.Constant):
                return  # An entry of a dict.
            target = target.value
        name = dotted(target)
        if name and is_bound_before(source, branch, root(name)):
            sources = [each for each in _sources(source, branch, branch.body) if each != name]
            if sources:
                line = f"\t{name} = {name} + zero_loss({', '.join(sources)})"
                yield from own_lines(source, [branch])
                yield Rewrite("below", source.span(branch), "zero_loss", ("else:", line))
            return


def _sources(source: Source, at: ast.stmt, skipped: Sequence[ast.AST]) -> list[str]:
    """What the skipped code starts from. `zero_loss` ignores whatever has no gradient."""
    scope = source.scope(at)
    local = {*parameters(scope), *writes(ast.iter_child_nodes(scope))}
    masks = set(reads(each.slice for each in walk(skipped, ast.Subscript)))
    names = [name for name in _modules(source, skipped) if root(name) == "self"]
    for name in map(root, reads(skipped)):
        if name in local - masks - {"self"} and is_bound_before(source, at, name):
            names += [] if _is_imported(source, name) else [name]
    return list(dict.fromkeys(names))


def _modules(source: Source, skipped: Sequence[ast.AST]) -> list[str]:
    """The fields and parameters that the skipped code calls, or whose weights it reads."""
    own = {"log", "log_dict", *(each.name for each in source.functions)}
    given = set(parameters(source.scope(skipped[0]))) if skipped else set()
    callees = (call.func for call in walk(skipped, ast.Call))
    called = [each.value if isinstance(each, ast.Subscript) else each for each in callees]
    names = [*map(dotted, called), *(n for n in reads(skipped) if n.endswith((".weight", ".bias")))]
    chains = (name.split(".") for name in names if root(name) in given)
    return [
        ".".join(chain[:2])
        for chain in chains
        if (chain[0] == "self" and len(chain) > 1 and chain[1] not in own) or len(chain) == 1
    ]


def _is_imported(source: Source, name: str) -> bool:
    return name in writes(each for each in source.parents if isinstance(each, ast.alias))


def _is_none(node: ast.AST | None) -> bool:
    return node is None or (isinstance(node, ast.Constant) and node.value is None)


def _is_zero(node: ast.AST | None) -> bool:
    if not isinstance(node, ast.Call):
        return False
    if callee(node) in ("to", "cuda", "float", "requires_grad_"):
        return _is_zero(getattr(node.func, "value", None))
    first = ast.unparse(node.args[0]) if node.args else ""
    if callee(node) in ("zeros", "new_zeros"):
        return first in ("()", "[]", "1", "(1,)")
    return callee(node) in ("tensor", "new_tensor") and first.strip("[]") in ("0", "0.0")
