"""Code asks whether its batch is missing, empty or too large because some are.

Such a batch comes to just the rank that drew it. All of this is assumed, and gives warnings.
"""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.values import Value
from collint.domain.variation import GIVEN, IMPLIED, OUTPUT, PROVEN, WIDTH
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.frontend.names import access_path, measured, mentioned, walk
from collint.interpret import names
from collint.interpret.comparisons import setting_of
from collint.interpret.frame import Frame

COLLATING = "collating"
"""The mode in which a loader runs its collator."""
_ORDERS = ("<", "<=", ">", ">=")
_LEAST_LIMIT = 64
"""A smaller bound asks for the number of channels or the like, which all batches share."""
_OF_EMPTINESS = {("==", 0), ("!=", 0), (">", 0), ("<=", 0), ("<", 1), (">=", 1)}


def expect_missing_batches(frame: Frame, node: n.For, site: Site) -> None:
    """Call it once the loop's target is set."""
    for name, takes_empty_ones in frame.shape_of(node, _tested_target):
        batch = names.load(frame, name)
        is_open = batch.kind == v.ANY and OTHER in batch.literals and "stacked" not in batch.notes
        may_be_empty = takes_empty_ones and batch.kind >= v.TUPLE and not batch.extent.has_items
        may_be_missing = None in batch.literals or is_open or may_be_empty
        is_own = v.contents(batch).level >= GIVEN
        if may_be_missing and is_own and not batch.is_none and not batch.choice.varies:
            word = "empty" if takes_empty_ones else "None"
            note = f"each rank draws its own batch, which can be {word}"
            choice = variation.source("data", site, note, f"only some ranks' batches are {word}")
            literals = (*(each for each in batch.literals if each is not None), None)
            names.store(frame, name, batch._replace(choice=choice, literals=literals))


def _tested_target(_: Frame, node: n.For) -> tuple[tuple[str, bool], ...]:
    """The target, or the item that it counts. A part of a batch is None by configuration."""
    target = node.target
    is_counted = "enumerate" in mentioned(node.iterable) and isinstance(target, n.Display)
    whole = target.elements[-1] if is_counted and isinstance(target, n.Display) else target
    if not isinstance(whole, n.Name):
        return ()
    for statement in node.body:
        is_branch = isinstance(statement, n.If)
        for each in walk(statement.test if isinstance(statement, n.If) else statement):
            is_negated = isinstance(each, n.Not) and each.operand == whole
            is_compared = isinstance(each, n.Compare) and each.right == n.Const(None)
            if is_negated or (is_compared and isinstance(each, n.Compare) and each.left == whole):
                # An answer that is first stored or passed on may be put to a vote.
                return ((whole.name, is_negated),) if is_branch else ()
    return ()


def with_odd_sizes(frame: Frame, node: n.Compare, bound: Value, outcome: Value) -> Value:
    """The outcome of a comparison that is the same for batches of the usual size."""
    if outcome.constant is not OTHER or outcome.content.level > GIVEN:
        return outcome
    is_large = isinstance(bound.constant, int) and bound.constant >= _LEAST_LIMIT
    is_limit = node.operator in _ORDERS and (is_large or setting_of(bound))
    if is_limit and outcome.content.traits & WIDTH:
        return _odd(outcome, frame.site(node.at), "past this limit")
    if (node.operator, bound.constant) in _OF_EMPTINESS and _counts_a_batch(frame, node.left):
        return _odd(outcome, frame.site(node.at), "empty")
    return outcome


def with_odd_samples(frame: Frame, field: Value, site: Site) -> Value:
    """A field of a sample that a collator compares with None."""
    is_open = "field" in field.notes and field.content.varies and not field.choice.varies
    if COLLATING not in frame.modes or not is_open:
        return field
    local = field.content.through(site, "each rank looks in its own samples")
    return field._replace(choice=local.assuming("it is None in only some samples"))


def _counts_a_batch(frame: Frame, count: n.Expression) -> bool:
    """Whether it counts the items of a batch as it comes, or of one of its fields."""
    match count:
        case n.Call(n.Attribute(whole, "numel" | "nelement"), ()):
            has_rows = False
        case _ if (found := measured(count)) is not None:
            whole, has_rows = found, True
        case _:
            return False
    if not access_path(whole):
        return False
    values: list[Value] = []
    frame.capture(lambda: values.append(frame.evaluate(whole)))
    batch, content = values[0], values[0].content
    if "window" in batch.notes:
        return True
    is_stacked = has_rows and (batch.kind != v.ANY or "stacked" in batch.notes)
    is_as_it_comes = content.level == PROVEN and not content.traits & (OUTPUT | IMPLIED)
    return content.cause == "data" and is_as_it_comes and not is_stacked


def _odd(outcome: Value, site: Site, how: str) -> Value:
    note = f"this asks whether the rank's own batch is {how}"
    local = variation.source("data", site, note, f"only some ranks' batches are {how}")
    return Value(local, outcome.kind)
