"""The sequence of collectives that a stretch of code issues, and how two of them compare."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from typing import Final, NamedTuple

from collint.analysis.domain.values import Facts, Why

FORWARD: Final = "forward"
BACKWARD: Final = "backward"
TIMED: Final = "monitored_barrier"
PROBE: Final = "probe"
"""A timed barrier whose failure is caught. It tells a rank that another has left."""
SWITCH: Final = "switch"
"""No collective itself, but a flag that decides which ones a framework issues next."""

# Groups.
WORLD: Final = "world"
MODEL: Final = "model"  # the ranks that a model is sharded over
DATA: Final = "data"  # a data-parallel subgroup
OTHER: Final = "other"  # a subgroup whose members are unknown

_LONGEST = 12


class Certainty(IntEnum):
    VISIBLE = 0
    """Every link is in the source."""
    ASSUMED = 1
    """It rests on a stated assumption."""
    WEAK = 2


class Site(NamedTuple):
    path: str
    line: int
    name: str


class Op(NamedTuple):
    """One collective."""

    kind: str
    group: str
    trail: tuple[Site, ...]
    """The calls that lead to it, outermost first. The last is the collective itself."""
    certainty: Certainty = Certainty.VISIBLE
    assumption: str = ""
    how: Why | None = None
    """Where the model was wrapped, if that is what makes this call communicate."""
    maybe: bool = False
    """It is conditional or repeated."""
    once: bool = False
    """Only the first of several such calls in a row communicates."""
    no_grad: bool = False
    decoder: bool = False
    subject: str = ""
    """For a forward, the model as an expression that is valid in the current function."""
    facts: Facts = frozenset()
    """The configuration tests that must hold for it to be issued."""


IF_SHARDED: Final = "the tensors that it is given are sharded"
"""The assumption of a collective that a helper issues only for that type of tensor."""

UNSEEN: Final = Op("?", OTHER, ())
"""A call that cannot be followed and might communicate."""


def known(ops: Sequence[Op]) -> list[Op]:
    return [op for op in ops if op is not UNSEEN]


def doubted(op: Op) -> Op:
    return op if op is UNSEEN else op._replace(certainty=Certainty.WEAK)


def signature(ops: Sequence[Op]) -> Hashable:
    return tuple([(op.kind, op.group, op.certainty, op.maybe, op.once) for op in ops])


def repeated(ops: Sequence[Op]) -> list[Op]:
    """The effect of running `ops` any number of times: which collectives occur, but no count."""
    seen: dict[Hashable, Op] = {}
    for op in ops:
        key = (op.kind, op.group, op.certainty, op.once, op.no_grad, op.subject, op.facts)
        if key not in seen or len(op.trail) < len(seen[key].trail):
            seen[key] = op if op.maybe or op is UNSEEN else op._replace(maybe=True)
    if len(seen) > _LONGEST:
        return repeated_kinds(list(seen.values()))
    return list(seen.values())


def repeated_kinds(ops: Sequence[Op]) -> list[Op]:
    seen: dict[Hashable, Op] = {}
    for op in ops:
        key = (op.kind, op.group, op.certainty, op.once, op.no_grad)
        first = seen.setdefault(key, op)
        if first.facts != op.facts or first.subject != op.subject:
            subject = op.subject if first.subject == op.subject else ""
            seen[key] = first._replace(facts=first.facts & op.facts, subject=subject)
    return list(seen.values())


def bounded(ops: Sequence[Op]) -> Sequence[Op]:
    return ops if len(ops) <= _LONGEST else repeated(ops)


def either(a: Sequence[Op], b: Sequence[Op]) -> Sequence[Op]:
    """The effect of a choice on which all ranks agree."""
    if not a and not b:
        return a
    if signature(a) == signature(b):
        return [x if x.facts == y.facts and x.subject == y.subject else _common(x, y)
                for x, y in zip(a, b, strict=True)]  # fmt: skip
    return repeated([*a, *b])


def _common(a: Op, b: Op) -> Op:
    return a._replace(facts=a.facts & b.facts, subject=a.subject if a.subject == b.subject else "")


Weigh = Callable[[Op], Certainty | None]
"""How surely skipping a collective is a hang, or None if it is harmless."""


def strongest(ops: Sequence[Op], weigh: Weigh) -> tuple[Op, Certainty] | None:
    weights = ((op, weigh(op)) for op in ops if op is not UNSEEN)
    found = [(op, weight) for op, weight in weights if weight is not None]
    return min(found, key=lambda pair: pair[1], default=None)


def mismatch(a: Sequence[Op], b: Sequence[Op], weigh: Weigh) -> tuple[Op, Certainty, bool] | None:
    """A collective that one path issues and the other provably does not match.

    The flag tells whether it is on the first path.
    """
    found = []
    for mine, theirs in ((a, b), (b, a)):
        if UNSEEN not in theirs:
            kinds = {op.kind for op in theirs}
            if best := strongest([op for op in mine if op.kind not in kinds], weigh):
                found.append((*best, mine is a))
    if found:
        return min(found, key=lambda item: item[1])
    if any(op.maybe or op is UNSEEN or weigh(op) is None for op in (*a, *b)):
        return None
    longer, shorter = (a, b) if len(a) >= len(b) else (b, a)
    for position, op in enumerate(longer):
        if position >= len(shorter) or shorter[position].kind != op.kind:
            best = strongest([op], weigh)
            return best and (*best, longer is a)
    return None
