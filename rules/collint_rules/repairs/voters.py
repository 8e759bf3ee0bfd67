"""Which ranks a vote must reach, and how to name them to the shim."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from collint_rules.repairs.names import depends, is_bound_before, root, writes
from collint_rules.repairs.scene import Collective, NoFix, Scene


class Voters(NamedTuple):
    arguments: tuple[str, ...]
    served: list[Collective]
    """The collectives whose ranks are exactly those that vote."""


def voters_for(scene: Scene, collectives: Sequence[Collective], at: ast.stmt) -> Voters:
    """A model is best: the shim reads its groups, and does not vote if it is not wrapped."""
    if collectives and all(each.is_foreign for each in collectives):
        raise NoFix("the shim votes through torch.distributed, which this job may not use")
    named = [each for each in collectives if each.model and is_usable(scene, each.model, at)]
    rest = [each for each in collectives if each not in named]
    if world := [each for each in rest if each.in_world]:
        return Voters((), world + [each for each in named if each.in_world])
    if named:
        gathers_only = all(each.sharded and each.kind != "backward" for each in collectives)
        options = ["forward_only=True"] * gathers_only
        return Voters((f"model={models_of(named)}", *options), named)
    groups = {each.group for each in rest}
    if len(groups) == 1 and (group := groups.pop()) and is_usable(scene, group, at):
        return Voters((f"group={group}",), rest)
    if any(each.in_world for each in scene.collectives):
        return Voters((), [])
    raise NoFix("it is not known which ranks would have to vote")


def models_of(collectives: Sequence[Collective]) -> str:
    """The source text for all their models. A submodule goes with the model that holds it."""
    names = list(dict.fromkeys(each.model or "" for each in collectives))
    outer = [name for name in names if not depends(name, set(names) - {name})]
    return outer[0] if len(outer) == 1 else f"[{', '.join(outer)}]"


def is_usable(scene: Scene, name: str, at: ast.stmt) -> bool:
    """Whether `name` has a value before `at`, which `at` does not change."""
    return is_bound_before(scene.source, at, root(name)) and not depends(name, writes([at]))
