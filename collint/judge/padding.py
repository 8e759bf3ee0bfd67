"""Stand-in passes, by which each rank makes up an agreed count."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from collint.domain.effects import BACKWARD, UNSEEN, Effect
from collint.domain.variation import GAP, IMPLIED
from collint.judge.partings import Certainty, Parting
from collint.judge.stretches import Stretch

Step = tuple[Effect, Stretch, list[Parting]]
"""One effect of a sequence, what it communicates, and the partings in it."""


def after_padding(steps: Sequence[Step], index: int, short: Parting) -> list[Parting]:
    """What is left of a parting in one step, once the padding in the others is counted."""
    if not _falls_short(short) or short.leaves_at(steps[index][0]):
        return [short]
    for padding, between in _paddings(steps, index):
        if short.shares_a_collective(padding) and _makes_up_for(short, padding, between):
            is_for_another = any(e.kind == "length" for _, _, found in between for e in found)
            unproven = [short._replace(floor=Certainty.UNPROVEN)] if is_for_another else []
            return _left_out(short, padding) + unproven
    return [short]


def _falls_short(parting: Parting) -> bool:
    """Whether it leaves some ranks with fewer passes of a loop."""
    is_in_a_loop = parting.kind == "branch" and parting.loop is not None
    is_skip = parting.kind == "exit" or (is_in_a_loop and parting.variation.may_be_by_data)
    return parting.kind == "length" or is_skip or parting.runs_dry


def _paddings(steps: Sequence[Step], index: int) -> Iterator[tuple[Parting, Sequence[Step]]]:
    """Any later one, or a loop just before, each with the steps that lie between.

    A limit that leaves the sequence adds no passes.
    """
    for other in (*range(index + 1, len(steps)), *range(index)[-1:]):
        effect, _, found = steps[other]
        for each in found:
            is_placed = other > index or each.kind == "length"
            if each.variation.traits & GAP and is_placed and not each.leaves_at(effect):
                yield each, steps[index + 1 : other]


def _makes_up_for(short: Parting, padding: Parting, between: Sequence[Step]) -> bool:
    """Whether no other collective comes between them, and no backward pass is left out.

    Passes that a test skips are only made up for if the count has heeded some test.
    """
    is_skipped = short.kind != "length" and not short.variation.is_positional
    if is_skipped and not padding.variation.traits & IMPLIED:
        return False
    plain = (each for _, stretch, partings in between if not partings for each in stretch.reaches)
    if any(each.always and each.operation.kind != UNSEEN for each in plain):
        return False
    learns = [any(r.operation.kind == BACKWARD for r in each.reaches) for each in (short, padding)]
    return learns != [True, False]


def _left_out(short: Parting, padding: Parting) -> list[Parting]:
    """With the collectives that each real pass issues, and no stand-in does."""
    left = short.beyond(padding)
    if left is None or any(each.operation.kind == UNSEEN for each in padding.reaches):
        return []
    sure = (each for each in left.reaches if not (each.guard or each.assumption))
    plain = tuple(each for each in sure if each.tags <= {"measurement"})
    return [short._replace(reaches=plain)] if plain else []
