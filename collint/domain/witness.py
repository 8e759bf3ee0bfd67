"""Places in the program, and the chains of steps that show why a fact holds."""

from __future__ import annotations

from typing import NamedTuple

from collint.domain.budgets import MAX_WITNESS_STEPS


class Site(NamedTuple):
    """A node of a function or class. Where `scope` is empty, `node` is a line of a config."""

    path: str
    scope: str
    node: int

    def precedes(self, other: Site) -> bool:
        """Whether it comes earlier in the same function."""
        return self[:2] == other[:2] and self.node < other.node


class Step(NamedTuple):
    site: Site
    note: str


class Returned(Step):
    """A call hands on what it was given."""


class Parted(Step):
    """The ranks take different sides of a test, and so are left with different values."""


class Grown(Step):
    """Something is added to in each pass of a loop."""


class Note(NamedTuple):
    """Something for `inspect` to list."""

    kind: str
    site: Site
    description: str


Witness = tuple[Step, ...]
"""From the source of a fact to its latest use."""


def extended(witness: Witness, site: Site, note: str, kind: type[Step] = Step) -> Witness:
    """A place is named once, so that a chain stops growing in a loop."""
    for step in witness:
        if step.site == site:
            return witness
    return (*witness[: MAX_WITNESS_STEPS - 1], kind(site, note))


def is_flag_of(flag: Witness, source: Witness) -> bool:
    """Whether no more lies between the two than calls that hand it on, and one test of it."""
    ours, theirs = ([e for e in each if type(e) is not Returned] for each in (flag, source))
    return ours == theirs or (ours[:-1] == theirs and type(ours[-1]) is Parted)
