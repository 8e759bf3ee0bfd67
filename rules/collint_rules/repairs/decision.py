"""`main_rank(...)` round a test of something that only the main rank keeps up to date."""

from __future__ import annotations

import ast
import re

from collint.report import Fix, Rewrite
from collint_rules.repairs.lifting import RANK, outputs
from collint_rules.repairs.names import callee
from collint_rules.repairs.regions import loops_round, refuse_if_unprepared, tangled
from collint_rules.repairs.scene import NoFix, Scene, fix_of
from collint_rules.repairs.source import walk
from collint_rules.repairs.voters import voters_for

_MAIN = re.compile(
    r"main|master|zero|primary|rank\w*(\(\))? *(==|!=|>|in)\W*(-1, *)?0", re.IGNORECASE
)
_SHOWS = re.compile(r"\w*print\w*|debug|info|warning")
_CAVEAT = "all ranks follow the main rank's decision, and must have what the branch needs"


def decision(scene: Scene) -> Fix:
    source = scene.source
    region, *others = tangled(scene)
    owner, test = region.owner, region.test
    if not isinstance(owner, ast.If | ast.While) or test is None:
        raise NoFix("the guard is not a plain `if`")
    if RANK.search(source.text(test)) or not _tests_state(scene, test):
        raise NoFix("the test is meant to single out a rank")
    if not any(_MAIN.search(line) for line in _lines_round_origins(scene)):
        raise NoFix("it is not clear which rank's decision counts")
    if any(
        source.holds(node, scene.control.span)
        for each in others
        for node in each.nodes
        if each.control.reported
    ):
        raise NoFix("some ranks may never get here")
    if not all(scene.collectives_in([loop]) for loop in loops_round(source, owner)):
        raise NoFix("ranks need not make the same number of passes, and each pass would vote")
    inside = scene.collectives_in(region.nodes)
    shared = [source.at(each.span) for each in inside if each.span]
    arms = [*owner.body, *owner.orelse]
    for call in outputs(source, arms):
        if call not in shared and not _SHOWS.fullmatch(callee(call)):
            raise NoFix(f"every rank would then run {callee(call)}()")
    refuse_if_unprepared(test, arms)
    rewrite = Rewrite(
        "call", source.span(test), "main_rank", voters_for(scene, inside, owner).arguments
    )
    return fix_of("wrap the test in main_rank(...)", [rewrite], [_CAVEAT])


def _tests_state(scene: Scene, test: ast.expr) -> bool:
    """A bare flag may be another name for the rank. A comparison or a call decides something."""
    decides = any(walk([test], ast.Compare | ast.Call))
    asks_for_a_value = any(walk([test], ast.Is | ast.IsNot))
    return asks_for_a_value or (decides and not scene.is_by_rank_alone)


def _lines_round_origins(scene: Scene) -> list[str]:
    return [
        line
        for path, number in scene.origins
        for line in scene.read(path).lines[number - 1 : number + 1]
    ]
