"""Votes on tests and iterables, so that all ranks take the same way."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from collint.report import Fix, Rewrite
from collint_rules.repairs.decoding import end_of_sequence, tests_for_the_end
from collint_rules.repairs.lockstep import refuse_if_made_up
from collint_rules.repairs.names import assignments, callee, calls, reads, root, writes
from collint_rules.repairs.regions import (
    Region,
    leaving,
    loops_round,
    refuse_if_unprepared,
    tangled,
)
from collint_rules.repairs.scene import Collective, NoFix, Scene, fix_of
from collint_rules.repairs.source import walk
from collint_rules.repairs.truncation import truncation
from collint_rules.repairs.voters import voters_for

_OF_SOME_ITEMS = r"(arg|a|nan)?(max|min|mean|median|quantile)|std|var|topk|next|pop"
_DISCARDS = "remove|unlink|rmtree|rename|move"


def votes(scene: Scene) -> Fix:
    """A vote that some ranks can skip is a new hang, so this settles every tangled control."""
    regions = tangled(scene)
    refuse_if_made_up(scene, regions)
    own, *others = regions
    fixes, caveats = [_settle(scene, own)], []
    for other in others:
        line = other.control.span[0]
        if _only_relays(scene, other, regions):
            continue
        if not other.control.reported:
            caveats.append(f"all ranks must also agree at line {line}")
        elif other.is_loop and own.is_loop:
            raise NoFix(f"the loop at line {line} is uneven too")
        else:
            try:
                fixes.append(_settle(scene, other))
            except NoFix:
                if not _is_only_inside(scene, other, own):
                    raise NoFix(f"ranks also part ways at line {line}; mend that first") from None
                caveats.append(f"all ranks must also agree at line {line}")
    description = ", and ".join(dict.fromkeys(fix.description for fix in fixes))
    rewrites = [rewrite for fix in fixes for rewrite in fix.rewrites]
    return fix_of(description, rewrites, [*(fix.caveat for fix in fixes), *caveats])


def _is_only_inside(scene: Scene, other: Region, own: Region) -> bool:
    """Such a test keeps no rank from the vote, and stays a finding."""
    inside = any(scene.source.holds(node, other.control.span) for node in own.nodes)
    return inside and not other.exits and not scene.source.holds(other.owner, own.control.span)


def _settle(scene: Scene, region: Region) -> Fix:
    cause, owner = region.control.cause, region.owner
    if cause == "length" or (region.is_loop and not isinstance(owner, ast.While)):
        return truncation(scene, region)
    if cause in ("rank", "order") or not isinstance(owner, ast.If | ast.While):
        raise NoFix("a vote cannot settle this")
    if not all(scene.collectives_in([loop]) for loop in loops_round(scene.source, owner)):
        raise NoFix("ranks need not make the same number of passes, and each pass would vote")
    skipped = scene.collectives_in(region.nodes) or scene.beyond
    if region.is_loop or region.exits:
        stays = isinstance(owner, ast.While) or not leaving(owner.body)
        arguments = voters_for(scene, skipped, owner).arguments
        if _ends_a_sequence(scene, region, skipped):
            return end_of_sequence(scene, region, stays, arguments)
        if cause != "signal" and scene.collectives_in(owner.orelse if stays else owner.body):
            raise NoFix("the ranks that would have stayed may lack the data for this arm")
        if _may_be_shared(scene, region, skipped):
            function = "all_ranks" if stays else "any_rank"
            caveat = "all ranks leave as soon as one would"
        elif not stays and _can_go_on_with_nothing(scene, region, skipped):
            function, caveat = "all_ranks", "a rank that has nothing goes on, until none has any"
        else:
            raise NoFix("the other ranks would lose their part of the result too")
    else:
        arms = [scene.collectives_in(owner.body), scene.collectives_in(owner.orelse)]
        learns = [_learns(arm) for arm in arms]
        if learns[0] != learns[1]:
            function = "all_ranks" if learns[0] else "any_rank"
            caveat = "all ranks skip the backward pass as soon as one would"
        elif cause == "signal" and not arms[1]:
            function, caveat = "any_rank", "all ranks take the branch as soon as one would"
        else:
            raise NoFix("the ranks that take the other arm may lack the data for this one")
        arguments = voters_for(scene, skipped, owner).arguments
    forced = owner.body if function == "any_rank" else owner.orelse
    refuse_if_unprepared(owner.test, forced)
    for call in calls(forced, _DISCARDS) if cause != "signal" else ():
        raise NoFix(f"ranks whose data is sound would run {callee(call)}() too")
    rewrite = Rewrite("call", scene.source.span(owner.test), function, arguments)
    return fix_of(f"wrap the test in {function}(...)", [rewrite], [caveat])


def _ends_a_sequence(scene: Scene, region: Region, skipped: Sequence[Collective]) -> bool:
    decodes = region.control.cause == "token" and any(each.kind == "forward" for each in skipped)
    names_the_end = region.test and tests_for_the_end(scene.source, region.test)
    return not _learns(skipped) and bool(decodes or (names_the_end and not region.skips))


def _learns(collectives: Sequence[Collective]) -> bool:
    return any(each.kind == "backward" for each in collectives)


def _may_be_shared(scene: Scene, region: Region, skipped: Sequence[Collective]) -> bool:
    """All ranks can stop together or skip a training step. Skipping a sum gives a wrong one."""
    if region.is_loop or region.control.cause == "signal" or _learns(skipped):
        return True
    in_loop = bool(loops_round(scene.source, region.owner))
    skips = (ast.Continue,) if in_loop else (ast.Return,)
    return not any(isinstance(each, skips) for each in region.exits)


def _can_go_on_with_nothing(scene: Scene, region: Region, skipped: Sequence[Collective]) -> bool:
    """Whether the test is for an empty share, and nothing up to the collectives needs an item."""
    match region.test:
        case ast.Compare(_, [ast.Eq()], [ast.Constant(0)]) | ast.UnaryOp(ast.Not(), ast.Call()):
            pass
        case _:
            return False
    if not skipped or any(each.kind != "other" or each.span is None for each in skipped):
        return False
    source, empty = scene.source, set(map(root, reads([region.test]))) - {"self", "len", "torch"}
    last = max(each.span[2:] for each in skipped if each.span)
    for statement in walk(region.nodes[1:], ast.Assign | ast.AugAssign | ast.Expr | ast.Return):
        if source.span(statement)[:2] < last:
            if any(_needs_an_item(scene, node, empty) for node in walk([statement], ast.expr)):
                return False
            if empty & set(map(root, reads([statement]))) and not scene.collectives_in([statement]):
                empty |= writes([statement])
    return True


def _needs_an_item(scene: Scene, node: ast.expr, empty: set[str]) -> bool:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod):
        operands: list[ast.AST] = [node.right]
    elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        operands = [node.value] if isinstance(node.slice, ast.Constant | ast.UnaryOp) else []
    elif isinstance(node, ast.Call) and re.fullmatch(r"[hv]?stack|cat|concat\w*", callee(node)):
        operands = [each for each in node.args[:1] if not isinstance(each, ast.List | ast.Tuple)]
    else:
        operands = [node] if re.fullmatch(_OF_SOME_ITEMS, callee(node)) else []
    is_local = not scene.collectives_in(operands)
    return is_local and bool(empty & set(map(root, reads(operands))))


def _only_relays(scene: Scene, region: Region, regions: Sequence[Region]) -> bool:
    """Whether the test reads a flag that only the other regions set, as to leave an outer loop."""
    source, scope = scene.source, scene.source.scope(region.owner)
    names = reads([region.test]) if region.test and not region.is_loop else []
    sets = [each for name in names for each in assignments(scope, name)]
    raised = [each for each in sets if getattr(each.value, "value", None) is not False]
    owners = [each.owner for each in regions if each is not region and not each.is_loop]
    return (
        len(names) == 1
        and bool(raised)
        and all(isinstance(each.value, ast.Constant) for each in raised)
        and all(any(source.holds(o, source.span(each)) for o in owners) for each in raised)
    )
