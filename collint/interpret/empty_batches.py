"""A loop asks whether its batch is None because some are, on just the rank that drew them."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.frontend.names import mentioned, walk
from collint.interpret import names
from collint.interpret.frame import Frame


def expect_empty_batches(frame: Frame, node: n.For, site: Site) -> None:
    """Call it once the loop's target is set."""
    for name in frame.shape_of(node, _tested_for_none):
        batch = names.load(frame, name)
        is_open = batch.kind == v.ANY and OTHER in batch.literals and "stacked" not in batch.notes
        may_be_none = None in batch.literals or is_open
        is_own = v.contents(batch).level >= variation.GIVEN
        if may_be_none and is_own and not batch.is_none and not batch.choice.varies:
            note = "each rank draws its own batch, which can be None"
            choice = variation.source("data", site, note, "only some ranks' batches are None")
            literals = (*(each for each in batch.literals if each is not None), None)
            names.store(frame, name, batch._replace(choice=choice, literals=literals))


def _tested_for_none(_: Frame, node: n.For) -> tuple[str, ...]:
    """The target, or the item that it counts. A part of a batch is None by configuration."""
    target = node.target
    is_counted = "enumerate" in mentioned(node.iterable) and isinstance(target, n.Display)
    whole = target.elements[-1] if is_counted and isinstance(target, n.Display) else target
    for statement in node.body:
        is_branch = isinstance(statement, n.If)
        for each in walk(statement.test if isinstance(statement, n.If) else statement):
            if isinstance(each, n.Compare) and (each.left, each.right) == (whole, n.Const(None)):
                # An answer that is first stored or passed on may be put to a vote.
                return (whole.name,) if is_branch and isinstance(whole, n.Name) else ()
    return ()
