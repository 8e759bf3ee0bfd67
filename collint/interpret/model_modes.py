"""Modes that a manager sets for the models which it is given, such as `no_sync` and `join`.

Beside the mode itself, it sets one mark for each place where those models were wrapped.
"""

from __future__ import annotations

from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.interpret.frame import Frame
from collint.interpret.wrapping import shardings_of

IN_A_LAYER = "in-a-layer"
"""The mode in a part of a wrapped model. Whatever holds for the whole holds for it."""


def mode_of(frame: Frame, mode: str, given: Value) -> frozenset[str]:
    """`given` is a model, or a list of models or parameters. One that is not known may be any."""
    own = shardings_of(frame, given)
    found = [own] if own else [shardings_of(frame, each) for each in given.parts()] or [()]
    marks = {_mark(mode, each) for wrappings in found for each in wrappings}
    is_known = all(found) and not any(each.assumption for ways in found for each in ways)
    return frozenset({mode, *(marks if is_known else [f"{mode}@"])})


def _mark(mode: str, wrapping: Sharding) -> str:
    return f"{mode}@{wrapping.witness[-1].site}"


def are_limited(modes: frozenset[str]) -> bool:
    return any("@" in each for each in modes)


def holds(frame: Frame, mode: str, *wrappings: Sharding) -> bool:
    """Whether a mode is on, and is not seen to be only for models with other wrappings."""
    modes = frame.modes
    if mode not in modes:
        return False
    marks = {each for each in modes if each.startswith(f"{mode}@")}
    is_for_any = not marks or f"{mode}@" in marks or IN_A_LAYER in modes
    return is_for_any or any(each.assumption or _mark(mode, each) in marks for each in wrappings)
