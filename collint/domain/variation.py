"""Whether something differs between ranks, along which axes, and how sure that is."""

from __future__ import annotations

from typing import Literal, NamedTuple

from collint.domain.guards import ALWAYS, Guard
from collint.domain.witness import Site, Step, Witness, extended, is_flag_of
from collint.frontend.records import quickly_replaced

# The levels of the lattice, from the bottom.
SAME = 0
GIVEN = 1
"""From outside the visible program: configuration, unless it is used as a tensor."""
UNKNOWN = 2
ASSUMED = 3
"""It varies if an assumption holds."""
PROVEN = 4

# Traits say how something was computed. They pass to whatever is computed from it.
SYNCED = 1 << 0  # from the result of a collective
SIZED = 1 << 1  # from the size of a group, or from counts that the ranks exchanged
GAP = 1 << 2  # from what a local count lacks of an agreed one
PASS = 1 << 3  # from the number of the current pass of a loop
COUNT = 1 << 4  # from a length
EXHAUSTED = 1 << 5  # from whether an iterator has ended
OUTPUT = 1 << 6  # from a forward pass
TOKEN = 1 << 7  # from a choice among a model's outputs
KEYS = 1 << 8  # from the keys of a dict or the members of a set
IMPLIED = 1 << 9  # from which side of a test was taken
LEAST = 1 << 10  # from a count that every rank reaches: the least one, or a share rounded down
FOLDED = 1 << 11  # from the rank's quotient, remainder or membership, which a group may share
RAGGED = 1 << 12  # from the guess that samples differ in length
ADDRESS = 1 << 13  # from where objects lie in memory
MULTIPLE = 1 << 14  # from that size, other than by dividing by it as a rank's share is
MOST = 1 << 15  # from a count divided among the ranks and rounded up, which no share exceeds
WIDTH = 1 << 16  # from the width of a batch, which is taken to be the same but is not shown to be
NAMED = 1 << 17  # from a string with the rank or the time in it, such as a file's name
DEALT = 1 << 18  # from a share that the rank, if only by its name, has picked
GRADIENT = 1 << 19  # from a gradient that no wrapper is known to have reduced
PLURAL = 1 << 20  # from the job having more than one rank
MATCHED = 1 << 21  # from comparing each entry of a local tensor with something
SPREAD = 1 << 22  # from bounds that are spaced over a count, one for each rank, and then rounded
BINNED = 1 << 23  # from the size of one of the bins into which the items have been sorted
SELECTED = 1 << 24  # from how much of a local tensor a mask keeps
GREATEST = 1 << 25  # from the largest of some counts that the ranks have exchanged

FITTED = SIZED | MULTIPLE
"""It may have been made to suit the number of ranks. Test for either bit."""

Cause = Literal["", "order", "clock", "data", "rank"]
_URGENCY = {"": 0, "order": 1, "clock": 2, "data": 3, "rank": 4}
_EXTREMES = {"min": LEAST, "all": LEAST, "max": GREATEST}

LOCAL_BY_DEFAULT = "it holds each rank's own data"
"""The assumption about a tensor from outside the visible program."""

EVERY_AXIS = "*"
WHOLE_JOB = frozenset({EVERY_AXIS})


@quickly_replaced
class Variation(NamedTuple):
    level: int = SAME
    traits: int = 0
    cause: Cause = ""
    axes: frozenset[str] = frozenset()
    shared: frozenset[str] = frozenset()
    """Axes along which a collective has made it equal."""
    guard: Guard = ALWAYS
    assumption: str = ""
    witness: Witness = ()
    """Why it varies or, if it is unknown, the link that is missing. The result of a collective
    keeps that of its input."""

    @property
    def varies(self) -> bool:
        return self.level >= ASSUMED

    @property
    def is_positional(self) -> bool:
        """Whether it tells how far a loop has come. A model's output does not, whatever went in."""
        return bool(self.traits & (COUNT | PASS | EXHAUSTED)) and not self.traits & OUTPUT

    @property
    def may_be_by_data(self) -> bool:
        """Whether it may differ for another reason than the rank."""
        return self.level >= UNKNOWN and self.cause != "rank"

    @property
    def is_of_the_least(self) -> bool:
        """Whether it comes from the least of some counts that the ranks have exchanged."""
        return not self.varies and not ~self.traits & (LEAST | SYNCED)

    def is_vote_on(self, local: Variation) -> bool:
        """Whether it is the result of a collective that was given this local value."""
        is_result = self.level < UNKNOWN and bool(self.traits & SYNCED)
        return is_result and local.varies and is_flag_of(self.witness, local.witness)

    def plus(self, traits: int) -> Variation:
        if self.traits | traits == self.traits:
            return self
        return self._replace(traits=self.traits | traits)

    def minus(self, traits: int) -> Variation:
        return self._replace(traits=self.traits & ~traits) if self.traits & traits else self

    def through(
        self, site: Site, note: str, cause: Cause = "", kind: type[Step] = Step
    ) -> Variation:
        """With one more step of evidence, and perhaps as another kind of cause."""
        if self.level < ASSUMED:
            return self
        longer = self._replace(witness=extended(self.witness, site, note, kind))
        if cause == "data" and self.cause == "rank" and self.level == ASSUMED:
            longer = longer.plus(DEALT)
        return longer._replace(cause=cause).minus(NAMED) if cause else longer

    def assuming(self, assumption: str) -> Variation:
        if self.level < PROVEN:
            return self
        return self._replace(level=ASSUMED, assumption=assumption)

    def doubted(self, site: Site, missing: str) -> Variation:
        """What is left of a variation that passes through something that cannot be followed."""
        if self.level < ASSUMED:
            return self
        return Variation(UNKNOWN, self.traits & ~SYNCED, witness=(Step(site, missing),))

    def overwritten(self, new: Variation, site: Site) -> Variation:
        """What is left of it where something agreed may have been written in its place."""
        if not self.varies or new.varies or not new.traits & SYNCED:
            return self
        return self.doubted(site, "it may have been replaced by this").plus(SYNCED)

    def over_all_bins(self, site: Site) -> Variation:
        """What is known of a length once the bins that it may be one of are put end to end."""
        is_of_a_bin = self.traits & (BINNED | COUNT) == BINNED
        return self.doubted(site, "all the bins together may be even") if is_of_a_bin else self

    def as_common(self, site: Site) -> Variation:
        """What is known of a length that the ranks go on to divide among them."""
        if self.assumption != LOCAL_BY_DEFAULT:
            return self
        return self.doubted(site, "what the ranks divide is meant to be common to them")

    def as_control(self, site: Site) -> Variation:
        """What is known of it where it controls a collective, and so must be proved."""
        if self.level >= UNKNOWN or not self.traits & WIDTH:
            return self
        return unknown(site, "the ranks' batches may differ in width", self.traits)

    def extreme(self, which: str) -> Variation:
        """What is known of the `min` or the `max` of what the ranks have exchanged."""
        is_exchanged = self.traits & SYNCED and not self.varies
        return self.plus(_EXTREMES.get(which, 0)) if is_exchanged else self

    def under(self, guard: Guard) -> Variation:
        if self.level < ASSUMED or guard <= self.guard:
            return self
        return self._replace(guard=self.guard | guard)


UNIFORM = Variation()
AGREED = Variation(SAME, SYNCED)
OUTSIDE = Variation(GIVEN)


def unknown(site: Site, missing: str, traits: int = 0) -> Variation:
    return Variation(UNKNOWN, traits, witness=(Step(site, missing),))


def source(
    cause: Cause, site: Site, note: str, assumption: str = "", axes: frozenset[str] = WHOLE_JOB
) -> Variation:
    level = ASSUMED if assumption else PROVEN
    return Variation(level, 0, cause, axes, frozenset(), ALWAYS, assumption, (Step(site, note),))


def join(a: Variation, b: Variation) -> Variation:
    """The better supported of two reasons speaks for both."""
    if a is b or b is UNIFORM:
        return a
    if a is UNIFORM:
        return b
    if b.level > a.level or (b.level == a.level >= UNKNOWN and _is_better(b, a)):
        a, b = b, a
    if b.level >= ASSUMED and (a.axes != b.axes or a.shared != b.shared):
        a = a._replace(axes=a.axes | b.axes, shared=a.shared & b.shared)
    traits = b.traits & ~NAMED  # That one describes a reason, and is dropped with it.
    if a.level >= UNKNOWN and (a.traits ^ traits) & SYNCED:
        # To be computed with something agreed does not make the rest agree.
        return (a.minus(SYNCED) if b.level >= UNKNOWN else a).plus(traits & ~SYNCED)
    return a.plus(traits)


def _is_better(a: Variation, b: Variation) -> bool:
    if (a.traits ^ b.traits) & NAMED:
        return not a.traits & NAMED
    ours = (-_URGENCY[a.cause], len(a.guard), len(a.witness), a.witness, a.assumption)
    theirs = (-_URGENCY[b.cause], len(b.guard), len(b.witness), b.witness, b.assumption)
    return ours < theirs if ours != theirs else sorted(a.guard) < sorted(b.guard)


def join_all(*variations: Variation) -> Variation:
    result = UNIFORM
    for each in variations:
        if each is not UNIFORM:
            result = join(result, each)
    return result
