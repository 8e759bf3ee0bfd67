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
from collint.domain.sharding import said_to_be_off
from collint.judge.measure import Measure
from collint.judge.partings import Certainty, Parting
from collint.judge.stretches import Reach


def beside(measure: Measure, parting: Parting, guard: Guard, other: Effects) -> Parting:
    """A parting in the arm that `guard` leads to, given the other arm of that test."""
    if parting.variation.cause != "rank" or parting.kind not in ("branch", "exit"):
        return parting
    operations = [each.operation for each in parting.reaches]
    if not all(e.sharding and e.sharding.gathers and guard.isdisjoint(e.guard) for e in operations):
        return parting
    served = {(each.kind, each.name) for each in _on_all_ranks(measure, other) if each.sharding}
    is_served = all((each.kind, each.name) in served for each in operations)
    return parting._replace(floor=max(parting.floor, Certainty.WEAK)) if is_served else parting


def by_their_words(parting: Parting) -> Parting:
    """A wrapping's collectives are weak evidence behind a test which says that it is off.

    It may be made behind that very test, as in `if is_fsdp: ...`, `else: fully_shard(model)`.
    """

    def weighed(reach: Reach) -> Reach:
        wrapping, guard = reach.operation.sharding, reach.guard
        if wrapping is None:
            return reach
        guard |= parting.guard | parting.variation.guard
        is_off = said_to_be_off(wrapping.strategy) <= guard - wrapping.guard
        return reach._replace(tags=reach.tags | {"weak"}) if is_off else reach

    reaches = tuple(map(weighed, parting.reaches))
    if reaches == parting.reaches:
        return parting
    return parting._replace(reaches=tuple(sorted(reaches, key=lambda each: each.doubt)))


def _on_all_ranks(measure: Measure, effects: Effects) -> Iterator[Operation]:
    for effect in effects:
        if isinstance(effect, Operation):
            yield effect
        elif isinstance(effect, Invoke):
            yield from (each.operation for each in measure.of_effect(effect).reaches if each.always)
        elif isinstance(effect, Loop | Finally):
            yield from _on_all_ranks(measure, effect.body)
        elif isinstance(effect, Choice) and not effect.variation.varies:
            yield from _on_all_ranks(measure, effect.then + effect.orelse)
        elif isinstance(effect, Choice) and measure.of_effect(effect).exits:
            return
