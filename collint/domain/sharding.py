"""How a model has been made to communicate."""

from __future__ import annotations

from typing import Literal, NamedTuple

from collint.domain.groups import WORLD, Group
from collint.domain.guards import ALWAYS, SAID, Condition, Guard, Premise, condition_on
from collint.domain.witness import Witness
from collint.frontend.records import quickly_replaced

Strategy = Literal["ddp", "fsdp1", "fsdp2", "zero3", "tensor-parallel", "sync-batch-norm"]
GATHERING = ("fsdp1", "fsdp2", "zero3")
"""These gather parameters for a forward pass. `ddp` also stands for ZeRO-1 and ZeRO-2."""


def wrapped_with(strategy: str) -> Condition:
    return condition_on("<wrapping>", f"is {'fsdp' if strategy.startswith('fsdp') else strategy}")


def said_to_be_off(*strategies: str) -> Guard:
    """What the words of a test say. No wrapping contradicts it, as it is only a guess."""
    return frozenset(Premise(SAID, each, holds=False) for each in strategies)


@quickly_replaced
class Sharding(NamedTuple):
    strategy: Strategy
    witness: Witness
    """Its last step is the statement that wraps, and tells one wrapping from another."""
    group: Group = WORLD
    reach: Literal["self", "part", "parts", "all"] = "self"
    """Whose forward pass communicates: this module's, that of one known submodule, those of some
    that are not known, or that of every submodule."""
    guard: Guard = ALWAYS
    assumption: str = ""
    api: str = ""
    """The section of the specs for the wrapper object. `.module` sheds what has one."""
    options: frozenset[str] = frozenset()
    """Any of:

    - `keeps`, `reshards`: whether parameters stay whole after a forward pass, where that is set;
    - `root`: it keeps them only because no part of it was seen to be sharded;
    - `originals`: FSDP1 shows each rank its pieces of the original parameters;
    - `buffers`: DDP broadcasts buffers in a forward pass;
    - `find-unused`: it copes with parameters that get no gradient;
    - `syncs-generate`: transformers can see the ZeRO-3 config;
    - `partly`: it holds for only some of the submodules that its reach names;
    - `owned`: a framework runs the backward passes of this model itself;
    - `distant`: guessed from a file that neither imports this one nor is imported by it, or
      otherwise too unsure for a default finding;
    - `generate-only`: a guess that is good enough for `generate` and for nothing else.
    """

    @property
    def gathers(self) -> bool:
        return self.strategy in GATHERING

    @property
    def premises(self) -> Guard:
        """What holds in a run that uses it. A test of the model's class can contradict this."""
        return self.guard | wrapped_with(self.strategy).if_true

    def under(self, guard: Guard) -> Sharding:
        return self if guard <= self.guard else self._replace(guard=self.guard | guard)


Shardings = tuple[Sharding, ...]


def join(a: Shardings, b: Shardings) -> Shardings:
    """A wrapping that is on both sides holds under the premises that both share."""
    if a == b or not b:
        return a
    guards: dict[Sharding, Guard] = {}
    for each in a + b:
        plain = each._replace(guard=ALWAYS)
        guards[plain] = guards.get(plain, each.guard) & each.guard
    return tuple(plain.under(guard) for plain, guard in guards.items())
