"""Process groups as sets of mesh axes, and whether a variation runs through one."""

from __future__ import annotations

from typing import Literal, NamedTuple

from collint.domain.variation import (
    EVERY_AXIS,
    FITTED,
    FOLDED,
    IMPLIED,
    PROVEN,
    SAME,
    SYNCED,
    UNKNOWN,
    WHOLE_JOB,
    Variation,
    unknown,
)
from collint.domain.witness import Site

MESH = "mesh:"
"""Starts the name of a mesh dimension. Two of these are known to be independent."""
_MIXED = "mixed:"
"""Starts the name of a second axis, which says that the first stands for several families."""
STAGES = frozenset(MESH + name for name in ("pp", "pipe", "pipeline"))
"""The usual names of the axis along which ranks hold different parts of a model."""

_IN_PART = "it is agreed in a subgroup, which may not be the one needed"


class Group(NamedTuple):
    axes: frozenset[str]
    role: Literal["world", "mesh", "model", "other"]
    """`model` is the group that a model is wrapped over, whose ranks hold different data."""
    names: tuple[str, ...] = ()
    """For a whole mesh, the names of its dimensions."""
    api: str = "torch.distributed.ProcessGroup"
    """The section of the specs that describes the object."""


WORLD = Group(WHOLE_JOB, "world")
SOME_MODEL_GROUP = Group(frozenset(), "model")


def mesh_group(*dimensions: str) -> Group:
    return Group(frozenset(MESH + name for name in dimensions), "mesh")


def mixed(group: Group) -> Group:
    """Two such groups need not be the same one, nor lie along the same axis."""
    if group.role != "other":
        return group
    marks = (_MIXED + each.removeprefix(_MIXED) for each in group.axes)
    return group._replace(axes=group.axes.union(marks))


def meets(variation: Variation, group: Group) -> bool | None:
    """Whether the members of the group disagree on something, or None if nobody can tell."""
    if group.role == "world":
        return True
    if group.axes and group.axes <= variation.shared:
        return False
    if variation.axes & group.axes:
        is_mixed = any(each.startswith(_MIXED) for each in variation.axes | group.axes)
        return None if is_mixed and variation.cause == "rank" else True
    if EVERY_AXIS not in variation.axes:
        if variation.cause == "data" and group.role == "model":
            return True
        is_known = group.axes and all(a.startswith(MESH) for a in variation.axes | group.axes)
        return False if is_known or variation.cause == "rank" else None
    if variation.traits & FOLDED and group.axes:
        return None
    if group.role == "mesh":
        # Ranks along a model-parallel axis share their data, unless the source shows otherwise.
        if variation.cause == "rank" and len(variation.axes) > 1:
            return None  # It is the place along another axis, mixed with what may be such data.
        return True if variation.cause != "data" or variation.level == PROVEN else None
    if variation.shared:
        return None
    return True if group.role == "model" or variation.cause in ("clock", "order") else None


def synchronised(variation: Variation, group: Group, site: Site) -> Variation:
    """What still varies after a collective that gives each member of the group the same result."""
    traits = SYNCED | variation.traits & FITTED
    if group.role in ("world", "model") or variation.level < UNKNOWN:
        is_the_rank = variation.cause == "rank" and not variation.traits & IMPLIED
        return Variation(SAME, traits, witness=() if is_the_rank else variation.witness)
    if not variation.varies:
        return unknown(site, _IN_PART, traits)
    left, shared = variation.axes - group.axes, variation.shared | group.axes
    if not left:
        return Variation(SAME, traits)
    is_of_every_rank = variation.level == PROVEN and not variation.traits & FOLDED
    if group.role == "mesh" and is_of_every_rank and len(shared) < 2:
        reduced = variation.through(site, "this makes it equal only within each group")
        return reduced._replace(axes=left, shared=shared)
    return unknown(site, _IN_PART, traits)
