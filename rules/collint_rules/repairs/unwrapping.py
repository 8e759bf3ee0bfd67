"""The module inside DDP, for a rank that evaluates alone. Only the wrapper communicates."""

from __future__ import annotations

import ast

from collint.report import Fix, Rewrite
from collint_rules.repairs.names import dotted
from collint_rules.repairs.regions import region_of
from collint_rules.repairs.scene import NoFix, Scene, fix_of
from collint_rules.repairs.source import walk

_CAVEAT = "this rank then uses its own buffers, without first receiving those of rank 0"


def unwrapping(scene: Scene) -> Fix:
    source = scene.source
    inside = scene.collectives_in(region_of(source, scene.control).nodes)
    rewrites = []
    for each in inside:
        if (
            each.kind != "forward"
            or each.sharded
            or not (each.no_grad and each.model and each.span)
        ):
            raise NoFix("forwards through DDP are not all that communicates here")
        uses = [
            node
            for node in walk([source.at(each.span)], ast.Name | ast.Attribute)
            if dotted(node) == each.model
            and isinstance(source.parents[node], ast.Call | ast.keyword)
        ]
        if not uses:
            raise NoFix("the model has no name in the call")
        # A script that also runs in a single process wraps the model only sometimes.
        inner = f'getattr({each.model}, "module", {each.model})'
        rewrites += [Rewrite("replace", source.span(node), arguments=(inner,)) for node in uses]
    if not rewrites:
        raise NoFix("the collective lies in a caller")
    return fix_of("call the module inside the DDP wrapper", rewrites, [_CAVEAT])
