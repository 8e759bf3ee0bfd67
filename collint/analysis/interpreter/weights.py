"""How surely it is a hang when ranks take different paths round a collective."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.divergence import Kind
from collint.analysis.domain.effects import Certainty, Op

if TYPE_CHECKING:
    from collint.analysis.interpreter.splits import Split

_SAME_IN_ANY_ORDER = (effects.FORWARD, effects.BACKWARD, "barrier", effects.TIMED)
_ORDERS = ("broadcast", "scatter")
_NEAR, _FAR, _FAR_IN_A_MODEL = 2, 5, 8
"""Numbers of calls between a test and a collective."""


def weigh(split: Split, op: Op) -> Certainty | None:
    """None if skipping the collective is harmless."""
    cause, kind, loop = split.cause, split.kind, split.loop
    if cause & f.FITTED or op.kind == effects.PROBE:
        return None
    if op.kind == effects.SWITCH and loop is not None:
        return None
    weight = max(op.certainty, split.floor)
    if kind is Kind.ORDER:
        return None if op.kind in _SAME_IN_ANY_ORDER else weight
    is_guard = not cause & (f.DATA | f.CLOCK) and kind is not Kind.LENGTH
    if is_guard and cause & f.AXIS and op.group != effects.WORLD:
        return Certainty.WEAK if op.group == effects.MODEL else None
    if op.group == effects.OTHER and not cause & f.CLOCK:
        return None if is_guard and not cause & f.POLARITY else Certainty.WEAK
    if op.group == effects.DATA and is_guard and not cause & f.POLARITY:
        return None
    if op.once and loop is not None and kind not in (Kind.BRANCH, Kind.HANDLER):
        return weight if kind is Kind.EXIT and loop.visits(op.subject) else Certainty.WEAK
    return Certainty.WEAK if _may_be_ruled_out(split, op) else weight


def _may_be_ruled_out(split: Split, op: Op) -> bool:
    """Whether options that the analysis cannot match up are likely to keep the two apart."""
    distance = len(op.trail)
    if split.has_escape and (op.how or op.assumption or (op.facts and distance > _NEAR)):
        return True
    if split.cause & f.MEMBER and distance > _NEAR:
        return True  # Teams of ranks that run different code have their own groups.
    return bool(op.facts) and distance > (_FAR if op.how is None else _FAR_IN_A_MODEL)


def is_far_fetched(cause: int) -> bool:
    """A clock or a length has steered one branch already, and then gone through a field."""
    return bool(cause & f.IMPLIED and cause & f.FILED and cause & (f.CLOCK | f.COUNT))


def serves(server: Sequence[Op], client: Sequence[Op]) -> bool:
    """Whether one path is a loop that waits for orders, which the other path gives."""
    loop = effects.known(server)
    if not loop or not all(op.maybe for op in loop) or loop[0].kind not in _ORDERS:
        return False
    return any(op.kind == loop[0].kind for op in client)


def is_last_resort(split: Split, op: Op) -> bool:
    """A handler for anything, round a whole job, after which the rank only reports and ends."""
    is_last = split.loop is None and not split.reach and not effects.known(split.after)
    return split.catches_all and is_last and op.maybe and len(op.trail) > 1
