"""What a repair knows about the place of a finding."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from collint.report import Fix, Rewrite, Span
from collint_rules.repairs.source import Source

Cause = Literal["length", "order", "rank", "data", "token", "signal", "unknown"]


class NoFix(Exception):
    """The message completes "no fix is offered, because ..."."""


@dataclass(frozen=True)
class FixChoices:
    uneven_data: Literal["auto", "truncate", "finish"] = "auto"
    generate_strategy: Literal["lockstep", "pad"] = "lockstep"


class Call(NamedTuple):
    path: str
    line: int
    name: str


@dataclass(frozen=True)
class Collective:
    """A collective, as seen from the function that holds the finding."""

    span: Span | None
    """The expression through which it is reached; None if it lies in a caller."""
    kind: str
    """`forward`, `backward`, `generate`, `barrier` or `other`."""
    calls: tuple[Call, ...] = ()
    """The calls from that expression down to the library."""
    always: bool = True
    """Nothing in those calls can skip it."""
    no_grad: bool = False
    in_world: bool = False
    group: str | None = None
    """The source text of its process group, if that has a name here."""
    model: str | None = None
    """The source text of its wrapped model, if the shim can find the groups from that."""
    sharded: bool = False
    is_foreign: bool = False
    """It goes through another library than torch.distributed, which alone the shim can use."""


class Control(NamedTuple):
    """A test, iterable or handler that is not known to be the same on all ranks."""

    span: Span
    cause: Cause
    reported: bool = True


@dataclass(frozen=True)
class Scene:
    """One finding, with what all its calling contexts have in common."""

    read: Callable[[str], Source]
    path: str
    control: Control
    collectives: tuple[Collective, ...]
    """All of the enclosing function's, and then what a rank that leaves it early goes on to."""
    others: tuple[Control, ...] = ()
    """The function's other controls of collectives. One in a callee has the span of the call."""
    choices: FixChoices = FixChoices()
    certain: bool = True
    """The collective is one under every configuration."""
    reached_by_all: bool = True
    """No caller keeps some ranks of the group out of this function."""
    origins: tuple[tuple[str, int], ...] = ()
    """The path and line of each place that the cause passes through."""
    is_by_rank_alone: bool = False
    """The outcome of the test follows from the rank, and not from what it has computed."""
    is_narrowed: bool = False
    """Besides the rank, something that all ranks agree on can keep them from the collective."""
    is_by_data: bool = False
    """Part of the test, or a test inside it, may differ for another reason than the rank."""
    is_by_address: bool = False
    """The items are modules or tensors, whose text does not tell them apart."""

    @property
    def source(self) -> Source:
        return self.read(self.path)

    @property
    def beyond(self) -> list[Collective]:
        return [each for each in self.collectives if each.span is None]

    def collectives_in(self, nodes: Iterable[ast.AST]) -> list[Collective]:
        nodes, holds = list(nodes), self.source.holds
        placed = ((each, each.span) for each in self.collectives if each.span)
        return [each for each, span in placed if any(holds(node, span) for node in nodes)]


Repair = Callable[[Scene], Fix]


def fix_of(description: str, rewrites: Iterable[Rewrite], caveats: Iterable[str] = ()) -> Fix:
    """A fix that is safe unless it has a caveat."""
    caveat = "; ".join(dict.fromkeys(filter(None, caveats)))
    return Fix("unsafe" if caveat else "safe", description, tuple(dict.fromkeys(rewrites)), caveat)


def repair(
    scene: Scene, usual: Repair, first: Iterable[Repair] = (), last: Iterable[Repair] = ()
) -> Fix:
    """The first repair that suits. If none does, the reason is that of the `usual` one."""
    if not scene.reached_by_all:
        raise NoFix("some ranks may never get here")
    reasons = {}
    for each in (*first, usual, *last):
        try:
            return each(scene)
        except NoFix as reason:
            reasons[each] = reason
    raise reasons[usual]
