"""Where the other ranks wait in a loop for broadcasts, the leader may send one from anywhere."""

from __future__ import annotations

from collections.abc import Sequence

from collint.judge.partings import Certainty, Parting


def excusing_leaders(partings: Sequence[Parting]) -> list[Parting]:
    """A lone broadcast is unproven in a file that sends the other ranks into such a loop."""
    served = {each.site.path for each in partings if _starts_followers(each)}
    return [
        each._replace(floor=Certainty.UNPROVEN)
        if each.site.path in served and _is_lone_broadcast(each)
        else each
        for each in partings
    ]


def _starts_followers(parting: Parting) -> bool:
    if parting.choice is None or parting.choice.has_one_rank_on(parting.issued_if):
        return False
    return parting.variation.cause == "rank" and any(
        each.operation.kind == "broadcast" and "serving" in each.tags for each in parting.reaches
    )


def _is_lone_broadcast(parting: Parting) -> bool:
    if parting.choice is None or not parting.choice.has_one_rank_on(parting.issued_if):
        return False
    return all(each.operation.kind == "broadcast" for each in parting.reaches)
