"""`with lockstep(model):` round code whose only collectives are forwards. It loses nothing."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterator, Sequence

from collint.report import Fix, Rewrite
from collint_rules.repairs.names import callee, calls, depends, writes
from collint_rules.repairs.regions import Region, loops_round, own_lines, region_of, tangled
from collint_rules.repairs.scene import Collective, NoFix, Scene, fix_of
from collint_rules.repairs.source import Source, walk
from collint_rules.repairs.voters import is_usable, models_of

_LAZY = ("map", "filter", "iter", "zip", "enumerate", "chain", "islice", "tqdm")


def lockstep(scene: Scene) -> Fix:
    source, regions = scene.source, tangled(scene)
    nodes = [node for region in regions for node in region.nodes if scene.collectives_in([node])]
    nodes = [*(region.owner for region in regions), *nodes]
    if not regions[0].is_loop:
        # A block in each pass would make ranks take turns, where they could work side by side.
        with contextlib.suppress(NoFix):
            return _wrapped(scene, regions, [*nodes, *loops_round(source, nodes[0])[:1]])
    return _wrapped(scene, regions, nodes)


def _wrapped(scene: Scene, regions: Sequence[Region], nodes: Sequence[ast.AST]) -> Fix:
    source = scene.source
    run = _statements_round(source, nodes)
    inside = scene.collectives_in(run)
    gathers = [each for each in inside if each.sharded]
    if not gathers or any(each.kind not in ("forward", "generate") for each in inside):
        raise NoFix("forwards of a sharded model are not all that communicates here")
    if not all(each.model and is_usable(scene, each.model, run[0]) for each in gathers):
        raise NoFix("the model has no name here")
    if any(depends(each.model or "", writes(run)) for each in gathers):
        raise NoFix("the model changes here")
    if any(_suspends(source, region) for region in regions) or _yields(run):
        raise NoFix("other code runs between the passes")
    if _may_need_gradients(scene, regions[0], run, gathers):
        raise NoFix("a backward pass may follow")
    refuse_if_made_up(scene, regions)
    models = models_of(gathers)
    wrap = Rewrite("with", source.span(run[0], run[-1]), "lockstep", (models,))
    description = f"run it inside `with lockstep({models}):`"
    return fix_of(description, [*own_lines(source, run), wrap], _caveats(scene, regions, gathers))


def refuse_if_made_up(scene: Scene, regions: Sequence[Region]) -> None:
    """Two imbalances may cancel, as when dummy forwards follow a loop. Mending one would hang."""
    nodes = [node for region in regions for node in region.nodes]
    kinds = set(map(_kind, scene.collectives_in(nodes)))
    for control in set(scene.others) - {region.control for region in regions}:
        other = region_of(scene.source, control)
        # A call with a loop of its own is a phase of the job, such as validation, and no stand-in.
        has_its_own_fix = control.reported if other.is_loop else control.cause == "length"
        same = any(_kind(each) in kinds for each in scene.collectives_in(other.nodes))
        if same and not has_its_own_fix:
            raise NoFix(f"line {control.span[0]} may already make up for the difference")


def _kind(collective: Collective) -> tuple[str, str | None]:
    return collective.kind, collective.calls[
        -1
    ].name if collective.kind == "other" else collective.model


def _statements_round(source: Source, nodes: Sequence[ast.AST]) -> list[ast.stmt]:
    """The shortest run of neighbouring statements that holds all of `nodes`."""
    spans = [source.span(node) for node in nodes]
    scope = source.scope(nodes[0])
    for node in (nodes[0], *source.ancestors(nodes[0])):
        if isinstance(node, ast.stmt) and node is not scope and not source.is_elif(node):
            block = source.block(node)
            places = [i for span in spans for i, s in enumerate(block) if source.holds(s, span)]
            if len(places) == len(spans):
                return block[min(places) : max(places) + 1]
    raise NoFix("a lambda cannot hold a `with`")


def _suspends(source: Source, region: Region) -> bool:
    owner = region.owner
    while callee(source.parents[owner]) in _LAZY:
        owner = source.parents[owner]
    is_stream = isinstance(owner, ast.GeneratorExp) or callee(owner) in _LAZY
    is_lazy = is_stream and not isinstance(source.parents[owner], ast.Call | ast.For)
    return is_lazy or any(isinstance(each, ast.Expr) for each in region.exits)


def _yields(run: Sequence[ast.stmt]) -> bool:
    return any(walk(run, ast.Yield | ast.YieldFrom | ast.Await | ast.AsyncFor))


def _may_need_gradients(
    scene: Scene, region: Region, run: Sequence[ast.stmt], gathers: Sequence[Collective]
) -> bool:
    """A backward pass through unequal numbers of forwards would hang in its turn."""
    if all(each.no_grad or each.kind == "generate" for each in gathers):
        return False
    source = scene.source
    scope = source.scope(run[0])
    ends = source.span(run[-1])[2:]
    later = [each for each in scene.collectives if each.span is None or each.span[:2] >= ends]
    return (
        not (region.is_loop or region.control.cause == "token")
        or getattr(scope, "name", "") == "forward"
        or bool(calls([*run, *source.after(run[-1])], "backward"))
        or next((each.kind for each in later if each.kind != "forward"), "") == "backward"
    )


def _caveats(
    scene: Scene, regions: Sequence[Region], gathers: Sequence[Collective]
) -> Iterator[str]:
    text = "\n".join(scene.source.lines)
    if re.search(r"\bregister_forward(_pre)?_hook\b", text):
        yield "forward hooks also see the filler forwards of a rank that has finished"
    for each in gathers:
        attribute = (each.model or "").rpartition(".")[2]
        if re.search(rf"""\b(has|get)attr\([\w.]+, ["']{re.escape(attribute)}["']""", text):
            yield f"`{each.model}` must exist in every run"
    if any(each.control.cause == "rank" and not (each.is_loop or each.skips) for each in regions):
        yield "the other ranks repeat each call, so their model must be ready for it"
