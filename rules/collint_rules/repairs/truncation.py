"""`synced_iter` and its relatives, which stop all ranks with the first that runs out."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from collint.report import Fix, Rewrite
from collint_rules.repairs.names import assignments, callee, calls, dotted, reads, writes
from collint_rules.repairs.regions import Region, exits_of, leaving, loops_round, runs_surely
from collint_rules.repairs.scene import NoFix, Scene, fix_of
from collint_rules.repairs.sizes import Origin, sizes_of_loaders
from collint_rules.repairs.source import Comprehension, Source, walk
from collint_rules.repairs.voters import Voters, voters_for

_KEYS = "unique|unique_consecutive|set|dict|defaultdict|Counter|groupby|nonzero"
_OF_A_MODEL = ("forward", "backward", "generate")
_STEP = r"(\w*optim\w*_)?step"
_DEFERRED_SYNC = re.compile(
    r"no_sync|no_backward_sync|grad(ient)?_sync|requires_all_reduce|\.accumulate\("
)


def truncation(scene: Scene, region: Region) -> Fix:
    """The fix for one loop. The caller sees to the other controls round it and in it."""
    source = scene.source
    loop = region.owner if region.is_loop else next(iter(loops_round(source, region.owner)), None)
    if loop is None or isinstance(loop, ast.AsyncFor):
        raise NoFix("the loop is not a plain `for` or `while` of this function")
    voters = voters_for(scene, scene.collectives_in([loop]), source.statement(loop))
    rewrite, iterable = _rewrite(source, region, loop, voters)
    if isinstance(loop, ast.For) and scene.collectives_in([loop.iter]):
        raise NoFix("the iterable itself communicates, and would be cut short")
    origin = Origin(source, iterable)
    if any(map(_holds_keys, origin.expressions)):
        raise NoFix("the items are keys, which differ too; loop over their sorted union")
    if not any(each.kind in _OF_A_MODEL for each in scene.collectives_in([loop])) and not trains(
        scene, loop
    ):
        raise NoFix("the loop runs no model, so its items may not be batches that can be dropped")
    if not trains(scene, loop) and scene.choices.uneven_data == "auto":
        raise NoFix(
            "stopping early would leave items unscored; use padded_iter, or allow the loss with "
            'uneven-data = "truncate"'
        )
    has_its_own_items = rewrite.function != "synced_next"
    if (has_its_own_items and is_over_micro_batches(scene, loop)) or _is_part_of_an_item(
        source, loop, origin
    ):
        raise NoFix("stopping early would drop a part from the middle of the data")
    for use in origin.sizes():
        raise NoFix(f"line {source.span(use)[0]} counts on the number of items")
    what = "iterable" if rewrite.function == "synced_iter" else "end of the loop"
    description = (
        f"stop all ranks with the first that runs out, by {rewrite.function} on the {what}"
    )
    rereads = (each for each in origin.later_passes(loop) if not scene.collectives_in([each]))
    caveats = [f"line {source.span(each)[0]} goes through all the items" for each in rereads]
    return fix_of(description, [rewrite], [*_caveats(scene, loop, rewrite, voters), *caveats])


def _rewrite(
    source: Source, region: Region, loop: ast.AST, voters: Voters
) -> tuple[Rewrite, ast.expr]:
    test = region.test
    if region.owner is loop and test and not isinstance(loop, ast.While):
        return Rewrite("call", source.span(test), "synced_iter", voters.arguments), test
    fetches = [call for call in calls([loop], "next") if isinstance(call.func, ast.Name)]
    # A first item that is fetched ahead of the loop would need a vote as well.
    primed = test and any(
        calls([each], "next") and not source.holds(loop, source.span(each))
        for name in reads([test])
        for each in assignments(source.scope(loop), name)
    )
    if len(fetches) == 1 and fetches[0].args and not primed:
        (fetch,) = fetches
        arguments = ", ".join([*map(source.text, fetch.args), *voters.arguments])
        text = f"synced_next({arguments})"
        return Rewrite("replace", source.span(fetch), "synced_next", (text,)), fetch.args[0]
    if test is None or not (region.is_loop or region.exits):
        raise NoFix("it is not clear which iterator runs out")
    stays = not isinstance(region.owner, ast.If) or not leaving(region.owner.body)
    function = "all_ranks" if stays else "any_rank"
    return Rewrite("call", source.span(test), function, voters.arguments), test


def trains(scene: Scene, loop: ast.AST) -> bool:
    backward = any(each.kind == "backward" for each in scene.collectives_in([loop]))
    return backward or bool(calls([loop], "backward"))


def is_over_micro_batches(scene: Scene, loop: ast.AST) -> bool:
    """Whether the loop only adds up gradients, for a step that is taken outside it."""
    chains = [each.calls[1:] for each in scene.collectives_in([loop]) if each.kind == "backward"]
    callees = [scene.read(call.path).function_at(call.line) for chain in chains for call in chain]
    inside = [loop, *(statement for each in callees if each for statement in each.body)]
    outside = [each for each in scene.source.parents if re.fullmatch(_STEP, callee(each))]
    return trains(scene, loop) and not calls(inside, _STEP) and bool(outside)


def _holds_keys(node: ast.expr) -> bool:
    views = [call for call in calls([node], "keys|items|values") if not call.args]
    is_table = isinstance(node, ast.Dict | ast.DictComp | ast.Set | ast.SetComp)
    return bool(is_table or views or calls([node], _KEYS))


def _is_part_of_an_item(source: Source, loop: ast.AST, origin: Origin) -> bool:
    """Whether the iterable comes from an item of an outer loop, such as a file or a batch."""
    outer = [each for each in loops_round(source, loop) if isinstance(each, ast.For)]
    items = writes(each.target for each in outer if callee(each.iter) not in ("range", "count"))
    opened = [each for each in source.ancestors(loop) if isinstance(each, ast.With)]
    names = reads([*origin.expressions, *(item for each in opened for item in each.items)])
    return any(name.partition(".")[0] in items for name in names)


def _caveats(scene: Scene, loop: ast.AST, rewrite: Rewrite, voters: Voters) -> Iterator[str]:
    source = scene.source
    if not trains(scene, loop) and scene.choices.uneven_data != "truncate":
        yield "the items beyond the shortest rank's are not scored"
    if rewrite.function in ("any_rank", "all_ranks"):
        yield "ranks that have more data drop it without a warning"
    if not _hangs_whenever_uneven(scene, loop, voters):
        yield "a pass may not communicate, and then this drops data from a run that would finish"
    elif _may_even_out(scene, loop):
        yield "if the totals even out over epochs, this drops data from a run that would finish"
    if any(walk([loop], ast.Yield | ast.YieldFrom)):
        yield "the code that takes these items may count on all of them"
    for path in dict(scene.origins):
        for use in sizes_of_loaders(scene.read(path)) if scene.read(path) is not source else ():
            yield f"{path}:{scene.read(path).span(use)[0]} may count on the number of items"


def _hangs_whenever_uneven(scene: Scene, loop: ast.AST, voters: Voters) -> bool:
    """Whether each pass communicates with exactly the ranks that vote."""
    served = voters.served
    by_model = any(text.startswith("model=") for text in voters.arguments)
    if not by_model and not scene.certain:
        return False
    if by_model and "forward_only=True" not in voters.arguments:
        sharded = all(each.sharded for each in served)
        served = [each for each in served if each.kind == "backward" or sharded]
    if _DEFERRED_SYNC.search(scene.source.text(_with_its_managers(scene.source, loop))):
        served = [each for each in served if each.kind != "backward"]
    return runs_surely(scene, _body(loop), served)


def _with_its_managers(source: Source, loop: ast.AST) -> ast.AST:
    """The loop, with any `with` blocks directly round it."""
    while isinstance(source.parents[loop], ast.With):
        loop = source.parents[loop]
    return loop


def _body(loop: ast.AST) -> Sequence[ast.AST]:
    if isinstance(loop, Comprehension):
        plain = len(loop.generators) == 1 and not loop.generators[0].ifs
        return [loop.value if isinstance(loop, ast.DictComp) else loop.elt] * plain
    return getattr(loop, "body", [])


def _may_even_out(scene: Scene, loop: ast.AST) -> bool:
    """Whether a rank that runs out may simply start again, while its peers are still at it."""
    source = scene.source
    scope, outer = source.scope(loop), loops_round(source, loop)
    guards = [source.parents[each] for each in exits_of(_body(loop)) if _ends_loop(each)]
    budget = reads(each.test for each in guards if isinstance(each, ast.If))
    if not outer:  # A caller's loop is out of sight, but its budget would be.
        counted = {dotted(each.target) for each in walk([loop], ast.AugAssign)} & set(budget)
        fresh = {name for name in counted for each in assignments(scope, name) if _is_reset(each)}
        return counted != fresh
    between = [each for each in outer[0].body if not source.holds(each, source.span(loop))]
    kinds = {each.kind for each in scene.collectives_in([loop])}
    if runs_surely(scene, between, [each for each in scene.collectives if each.kind not in kinds]):
        return False
    header = getattr(loop, "iter", None)
    changing = writes([outer[0]]) - writes([loop])
    differs = header and any(name in changing for name in reads(Origin(source, header).expressions))
    ends_early = any(map(_ends_loop, exits_of(outer[0].body)))
    return bool(isinstance(outer[0], ast.While) or guards or ends_early or differs)


def _ends_loop(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Break | ast.Return)


def _is_reset(assignment: ast.stmt) -> bool:
    return isinstance(assignment, ast.Assign) and isinstance(assignment.value, ast.Constant)
