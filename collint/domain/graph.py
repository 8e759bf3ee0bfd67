"""The autograd graph of a tensor: which modules it depends on, and where that differs by rank."""

from __future__ import annotations

from functools import reduce
from operator import or_
from typing import NamedTuple

from collint.domain.sharding import Shardings
from collint.domain.sharding import join as join_shardings
from collint.domain.variation import Variation
from collint.domain.witness import Site

UNTRACED = 1
"""The bit of any part of the model, which a call that could not be followed may have added."""
FOREIGN = 2
"""The bit of what an unknown layer or function adds, which was given no part of the model."""
LISTED = 4
"""The bit of what may be all the parameters, as when a module has been asked to list them."""
UNNAMED = UNTRACED | FOREIGN | LISTED


class Cut(NamedTuple):
    """A test of local data on one side of which the tensor depends on less."""

    site: Site
    variation: Variation
    missing: int
    is_total: bool
    """On that side it depends on no parameter at all."""
    is_of_a_term: bool = False
    """On that side a container lacks the tensor."""


class Graph(NamedTuple):
    modules: int = 0
    """A bit for each module that it depends on, on every rank."""
    wrappers: Shardings = ()
    """The wrappings that reduce gradients in its backward pass."""
    cuts: tuple[Cut, ...] = ()
    wrapped: int = 0
    """The modules whose gradients those wrappings wait for."""


DETACHED = Graph()


def join(a: Graph, b: Graph) -> Graph:
    if a is b or b is DETACHED:
        return a
    if a is DETACHED:
        return b
    cuts = a.cuts
    if b.cuts and b.cuts != cuts:
        sites = {cut.site for cut in cuts}
        cuts += tuple(cut for cut in b.cuts if cut.site not in sites)
    wrappers = join_shardings(a.wrappers, b.wrappers)
    return Graph(a.modules | b.modules, wrappers, cuts, a.wrapped | b.wrapped)


def combined(a: Graph, b: Graph) -> Graph:
    """The graph of what is computed from both. Two tests seldom cut one module off at once."""
    both = join(a, b)
    if not (a.cuts and b.cuts):
        return both
    kept = 0
    for ours in a.cuts:
        for theirs in b.cuts:
            if theirs not in a.cuts and ours not in b.cuts:
                kept |= ours.missing & theirs.missing
    return both._replace(modules=both.modules | kept)


def either(a: Graph, b: Graph) -> Graph:
    """The graph of a tensor that is `a` in some runs and `b` in others. A cut in one stays."""
    both, lost = join(a, b), 0
    for ours, theirs in ((a, b), (b, a)):
        known = {cut.site for cut in theirs.cuts}
        for cut in ours.cuts:
            lost |= 0 if cut.site in known else cut.missing & ~ours.modules
    return both._replace(modules=both.modules & ~lost) if lost else both


def over_layers(new: Graph, old: Graph, upstream: int) -> Graph:
    """Each expert of a loop can be skipped, but not all, and so not what feeds them all."""
    fresh = [cut for cut in new.cuts if cut not in old.cuts]
    cuts = (
        cut._replace(is_total=False, missing=cut.missing & ~upstream) if cut in fresh else cut
        for cut in new.cuts
    )
    kept = reduce(or_, (cut.missing & upstream for cut in fresh), 0) & ~UNNAMED
    return new._replace(modules=new.modules | kept, cuts=tuple(cuts))


def over_terms(new: Graph, old: Graph) -> Graph:
    """A sum that a loop builds is cut off only where no pass adds to it."""
    cuts = (
        cut
        if cut in old.cuts
        else cut._replace(variation=cut.variation.assuming("it goes that way in every pass"))
        for cut in new.cuts
    )
    return new._replace(cuts=tuple(cuts))


def of_some_items(items: Graph, count: Variation) -> Graph:
    """To join no tensors at all is an error, so a test that leaves some out cuts nothing off."""
    tests = {step.site for step in count.witness}
    void = [cut for cut in items.cuts if cut.is_total and cut.site in tests]
    if not void or items.modules:
        return items
    kept = tuple(cut for cut in items.cuts if cut not in void)
    return items._replace(modules=reduce(or_, (cut.missing for cut in void)), cuts=kept)


def split(a: Graph, b: Graph, site: Site, variation: Variation) -> Graph:
    """The graph of a tensor that is `a` on some ranks and `b` on the others."""
    both = join(a, b)
    for more, less in ((a, b), (b, a)):
        missing = more.modules & ~less.modules
        is_known = not less.modules & UNTRACED and less.modules != FOREIGN
        lost = missing & ~FOREIGN if less.modules else missing
        if (named := lost & ~UNNAMED) and not named & ~_lost_before(less, site):
            return both  # Two tests seldom cut one module off at once.
        if is_known and lost:
            if not lost & ~_lost_inside(less, site):
                return both._replace(modules=a.modules & b.modules)
            cut = Cut(site, variation, missing, is_total=not less.modules)
            cuts = (*(each for each in both.cuts if each.site != site), cut)
            return both._replace(modules=a.modules & b.modules, cuts=cuts)
    return both


def where_present(item: Graph, site: Site, variation: Variation) -> Graph:
    """The graph of an item that only some ranks put into a container."""
    both = split(item, DETACHED, site, variation)
    cuts = (each._replace(is_of_a_term=True) if each.site == site else each for each in both.cuts)
    return both._replace(cuts=tuple(cuts))


def _lost_before(arm: Graph, test: Site) -> int:
    return reduce(or_, (cut.missing for cut in arm.cuts if cut.site.precedes(test)), 0)


def _lost_inside(arm: Graph, test: Site) -> int:
    """What an arm lacks only by a test of its own. The test round that arm is not to blame."""
    lost = 0
    for cut in arm.cuts:
        if test.precedes(cut.site):
            lost |= cut.missing | UNNAMED
    return lost
