"""Votes on tests and iterables, so that all ranks take the same way."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from collint.report import Fix, Rewrite
from collint_rules.repairs.decoding import end_of_sequence, tests_for_the_end
from collint_rules.repairs.lockstep import refuse_if_made_up
from collint_rules.repairs.names import assignments, reads
from collint_rules.repairs.regions import Region, exits_of, loops_round, tangled
from collint_rules.repairs.scene import Collective, NoFix, Scene, fix_of
from collint_rules.repairs.truncation import truncation
from collint_rules.repairs.voters import voters_for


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
                raise NoFix(f"ranks also part ways at line {line}; mend that first") from None
    description = ", and ".join(dict.fromkeys(fix.description for fix in fixes))
    rewrites = [rewrite for fix in fixes for rewrite in fix.rewrites]
    return fix_of(description, rewrites, [*(fix.caveat for fix in fixes), *caveats])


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
        stays = isinstance(owner, ast.While) or not any(exits_of(owner.body))
        arguments = voters_for(scene, skipped, owner).arguments
        decodes = not (region.skips or _learns(skipped)) and tests_for_the_end(
            scene.source, owner.test
        )
        if cause == "token" or decodes:
            return end_of_sequence(scene, region, stays, arguments)
        if not _may_be_shared(scene, region, skipped):
            raise NoFix("the other ranks would lose their part of the result too")
        function, caveat = (
            "all_ranks" if stays else "any_rank",
            "all ranks leave as soon as one would",
        )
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
    rewrite = Rewrite("call", scene.source.span(owner.test), function, arguments)
    return fix_of(f"wrap the test in {function}(...)", [rewrite], [caveat])


def _learns(collectives: Sequence[Collective]) -> bool:
    return any(each.kind == "backward" for each in collectives)


def _may_be_shared(scene: Scene, region: Region, skipped: Sequence[Collective]) -> bool:
    """All ranks can stop together or skip a training step. Skipping a sum gives a wrong one."""
    if region.is_loop or region.control.cause == "signal" or _learns(skipped):
        return True
    in_loop = bool(loops_round(scene.source, region.owner))
    skips = (ast.Continue,) if in_loop else (ast.Return,)
    return not any(isinstance(each, skips) for each in region.exits)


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
