"""`padded_iter` for micro-batches or evaluation: short ranks add repeats that count for nothing."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from collint.report import Fix, Rewrite
from collint_rules.repairs.lockstep import refuse_if_made_up
from collint_rules.repairs.names import callee, calls, dotted, reads, root, writes
from collint_rules.repairs.regions import exits_of, own_lines, tangled
from collint_rules.repairs.scene import NoFix, Scene, fix_of
from collint_rules.repairs.sizes import Origin
from collint_rules.repairs.source import Source, walk
from collint_rules.repairs.truncation import is_over_micro_batches, trains
from collint_rules.repairs.voters import voters_for

_CAVEAT = "a repeat runs the forward again, so what that records is recorded twice"


def padding(scene: Scene) -> Fix:
    source = scene.source
    region, *others = tangled(scene)
    loop = region.owner
    if not isinstance(loop, ast.For) or (
        trains(scene, loop) and not is_over_micro_batches(scene, loop)
    ):
        raise NoFix("a repeat would be a training step of its own")
    inside = scene.collectives_in([loop])
    backwards = calls(loop.body, "backward")
    passes = [each for each in inside if each.kind == "backward" and each.span]
    if (
        any(other.control.reported for other in others)
        or any(each.kind not in ("forward", "backward") for each in inside)
        or not all(each.span and source.at(each.span) in backwards for each in passes)
        or scene.collectives_in([loop.iter])
    ):
        raise NoFix("a repeated micro-batch could not be given zero weight in every collective")
    for use in Origin(source, loop.iter).sizes():
        if any(isinstance(each, ast.Compare) for each in source.ancestors(use)):
            raise NoFix(f"line {source.span(use)[0]} looks for the last micro-batch")
    refuse_if_made_up(scene, [region, *others])

    real = source.free_name("is_real", loop)
    last = max(i for i, statement in enumerate(loop.body) if scene.collectives_in([statement]))
    work = loop.body[: last + 1]
    if any(not isinstance(each, ast.Raise) for each in exits_of(work)):
        raise NoFix("the body has an exit ahead of its backward pass")
    effects = list(_effects(scene, work, _own_variables(source, loop)))
    target = source.text(loop.target)
    is_bare = isinstance(loop.target, ast.Tuple) and not target.startswith("(")
    pair = f"({target}), {real}" if is_bare else f"{target}, {real}"
    rewrites = [
        *own_lines(source, [*effects, work[-1]]),
        Rewrite("replace", source.span(loop.target), arguments=(pair,)),
        Rewrite(
            "call", source.span(loop.iter), "padded_iter", voters_for(scene, inside, loop).arguments
        ),
        *(_weighted(source, call, real) for call in backwards),
        *(Rewrite("guard", source.span(each), arguments=(real,)) for each in effects),
    ]
    if loop.body[last + 1 :]:
        skip = (f"if not {real}:", "\tcontinue")
        rewrites.append(Rewrite("below", source.span(work[-1]), arguments=skip))
    return fix_of(
        "pad the loop with repeats that do not count, by padded_iter", rewrites, [_CAVEAT]
    )


def _weighted(source: Source, backward: ast.Call, weight: str) -> Rewrite:
    """`loss.backward()` or `engine.backward(loss)`."""
    loss = backward.args[0] if backward.args else getattr(backward.func, "value", backward)
    if callee(loss) == "scale":
        return _weighted(source, ast.Call(backward.func, loss.args, []), weight)  # type: ignore[union-attr]
    if loss is backward or len(backward.args) > 1:
        raise NoFix("it is not clear which value is the loss")
    line, column, end_line, end_column = span = source.span(loss)
    text = source.text(loss)
    if not isinstance(loss, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.BinOp) or (
        isinstance(loss, ast.BinOp) and not isinstance(loss.op, ast.Mult | ast.Div)
    ):
        text = f"({text})"
    around = source.between((line, max(column - 1, 1), end_line, end_column + 1))
    enclosed = around.startswith("(") and around.endswith(")")
    product = f"{text} * {weight}"
    return Rewrite("replace", span, arguments=(product if enclosed else f"({product})",))


def _own_variables(source: Source, loop: ast.For) -> set[str]:
    """The variables that each pass binds afresh, before it reads them."""
    own, seen = writes([loop.target]), set[str]()
    for statement in walk(loop.body, ast.stmt):
        if not hasattr(statement, "body"):
            seen.update(map(root, reads([statement])))
            own |= writes([statement]) - seen
    return {name for name in own if "." not in name}


def _effects(scene: Scene, block: Sequence[ast.stmt], own: set[str]) -> Iterator[ast.stmt]:
    """The statements that change something which outlasts the pass."""
    for statement in walk(block, ast.Assign | ast.AugAssign | ast.Expr):
        changed = writes([statement])
        stores: list[ast.Subscript] = list(walk([statement], ast.Subscript))
        changed |= {
            root(next(iter(reads([s])), "")) for s in stores if isinstance(s.ctx, ast.Store)
        }
        if isinstance(statement, ast.Expr) and callee(statement.value) in _RECORDERS:
            changed.add(root(dotted(statement.value.func) or reads([statement])[0]))  # type: ignore[attr-defined]
        if any(root(name) not in own for name in changed):
            if scene.collectives_in([statement]):
                raise NoFix("the result of a repeated micro-batch would be kept")
            yield statement


_RECORDERS = ("append", "extend", "update", "add", "add_", "log", "write", "add_scalar")
