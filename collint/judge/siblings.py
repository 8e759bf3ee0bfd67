"""Code that serves a sharded model in one arm of a test does not get one in the other.

    if self.is_sharded:
        state = model.state_dict()
    elif rank == 0:
        state = model.state_dict()

What ties such a test to the wrapping is often out of sight.
"""

from __future__ import annotations

from collections.abc import Iterator

from collint.domain.effects import Choice, Effects, Finally, Invoke, Loop, Operation
from collint.domain.guards import Guard
from collint.judge.measure import Measure
from collint.judge.partings import Certainty, Parting
from collint.judge.stretches import Reach


def beside(measure: Measure, parting: Parting, guard: Guard, other: Effects) -> Parting:
    """A parting in the arm that `guard` leads to, given the other arm of that test."""
    if parting.variation.cause != "rank" or parting.kind not in ("branch", "exit"):
        return parting
    operations = [each.operation for each in parting.reaches]
    if not all(_may_be_turned_off(each, guard) for each in parting.reaches):
        return parting
    served = {(each.kind, each.name) for each in _on_all_ranks(measure, other)}
    is_served = all((each.kind, each.name) in served for each in operations)
    return parting._replace(floor=max(parting.floor, Certainty.WEAK)) if is_served else parting


def _may_be_turned_off(reach: Reach, guard: Guard) -> bool:
    """Whether it gathers weights, by a wrapping or a test that `guard` is not seen to settle."""
    operation = reach.operation
    if operation.sharding is None:
        return operation.kind == "all_gather" and bool(reach.trail and reach.guard - guard)
    return operation.sharding.gathers and guard.isdisjoint(operation.guard)


def _on_all_ranks(measure: Measure, effects: Effects) -> Iterator[Operation]:
    for effect in effects:
        if isinstance(effect, Operation):
            yield effect
        elif isinstance(effect, Invoke):
            reaches = measure.of_effect(effect).reaches
            yield from (each.operation for each in reaches if each.always or each.guard)
        elif isinstance(effect, Loop | Finally):
            yield from _on_all_ranks(measure, effect.body)
        elif isinstance(effect, Choice) and not effect.variation.varies:
            yield from _on_all_ranks(measure, effect.then + effect.orelse)
        elif isinstance(effect, Choice) and measure.of_effect(effect).exits:
            return
