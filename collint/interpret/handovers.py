"""What one rank leaves in a file or a store, for the others to read in their arm of a test."""

from __future__ import annotations

from collint.domain.merging import Test
from collint.domain.samples import RANKS
from collint.frontend import nodes as n
from collint.frontend.names import last_name, walk
from collint.interpret.frame import Frame


def with_readers(frame: Frame, node: n.If, test: Test) -> Test:
    if test.ranks is None or test.ranks.bit_count() not in (1, RANKS - 1):
        return test
    side = test.ranks.bit_count() > 1
    reads = frame.shape_of(node.body if side else node.orelse, _reads)
    return test._replace(readers=side) if reads else test


def _reads(frame: Frame, block: n.Block) -> bool:
    """By itself, or through a function of its file."""
    listed = frame.machine.program.specs.listed
    names = {last_name(each) for each in walk(block) if isinstance(each, n.Call)}
    if not names.isdisjoint(listed["@receivers"]):
        return True
    outlines = frame.module.tree.outlines
    owners = ("", outlines[frame.scope_key].owner if frame.function else "")
    helpers = [each for each in outlines.values() if each.name in names and each.owner in owners]
    names.update(*(each.mentions for each in helpers))
    return any(word in listed["@reading-words"] for name in names for word in name.split("_"))
