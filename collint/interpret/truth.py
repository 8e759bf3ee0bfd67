"""What a test decides, and on which ranks."""

from __future__ import annotations

from collections.abc import Callable

from collint.domain import samples, variation
from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.guards import ALWAYS, NO_CONDITION, Condition, condition_on, not_all
from collint.domain.merging import VOTED, Test
from collint.domain.values import Value
from collint.domain.variation import (
    COUNT,
    FITTED,
    LEAST,
    MULTIPLE,
    PASS,
    PLURAL,
    UNIFORM,
    UNKNOWN,
    Variation,
)
from collint.domain.witness import Site, extended
from collint.frontend import nodes as n
from collint.frontend.names import access_path, has_call, last_name, walk
from collint.index.symbols import Class
from collint.interpret.branches import branch
from collint.interpret.calls import call_method
from collint.interpret.comparisons import boolean, foreign_setting, setting_of
from collint.interpret.frame import Frame
from collint.interpret.named_wrappings import with_named_wrapping

_NONE = n.Const(None)


def test_of(frame: Frame, node: n.Expression, site: Site) -> Test:
    if type(node) is n.Not:
        return test_of(frame, node.operand, site).negated()
    if type(node) is not n.BoolOp:
        return with_named_wrapping(frame, node, truth_as(frame, node, frame.evaluate(node), site))
    left = test_of(frame, node.left, site)
    if left.outcome is not None and left.outcome != node.is_and:
        return left
    tests = []
    right_of(frame, node, left, lambda: tests.append(test_of(frame, node.right, site)))
    both = combined(left, tests[0], is_and=node.is_and, shields=shields_its_right(node))
    for other, own, operand in ((left, tests[0], node.right), (tests[0], left, node.left)):
        if other.outcome == node.is_and:
            return both._replace(deciding=own.deciding or operand)
    return both


def right_of(frame: Frame, node: n.BoolOp, left: Test, evaluate: Callable[[], None]) -> None:
    """Evaluate the right operand, on the ranks where the left one does not settle the matter."""
    if left.outcome is None and has_call(node.right):
        branch(frame, left if node.is_and else left.negated(), evaluate)
    else:
        evaluate()


def truth_as(frame: Frame, node: n.Expression, value: Value, site: Site) -> Test:
    """The job has several ranks, so a flag that is named for that is on, unless code clears it."""
    test = truth(frame, value, site)
    if test.outcome is not None or test.variation.varies or "cleared" in value.notes:
        return test
    is_on = last_name(node).lower() in frame.machine.program.specs.listed["@distributed-names"]
    return Test(site, UNIFORM.plus(PLURAL), True) if is_on else test


def shields_its_right(node: n.BoolOp) -> bool:
    """Whether the left operand only asks if the right one makes sense, and so is no option.

    That is so in `x is None or x.rank`.
    """
    left, operator = node.left, "is not" if node.is_and else "is"
    if type(left) is not n.Compare or left.operator != operator or left.right != _NONE:
        return False
    path = access_path(left.left)
    return bool(path) and any(
        isinstance(each, n.Name | n.Attribute | n.Subscript) and access_path(each) == path
        for each in walk(node.right)
    )


def combined(left: Test, right: Test, *, is_and: bool, shields: bool = False) -> Test:
    if not is_and:
        return combined(left.negated(), right.negated(), is_and=True, shields=shields).negated()
    if left.outcome or right.outcome is False:
        return right
    if right.outcome or left.outcome is False:
        return left
    both = left.and_then(right)
    if missing := _why_all_may_agree(left, right):
        both = both._replace(variation=both.variation.doubted(both.site, missing))
    ours, theirs = left.condition, right.condition
    is_mixed = left.variation.varies != right.variation.varies
    unanimous = False if is_mixed or False in (ours.unanimous, theirs.unanimous) else None
    final = True if ours.final or theirs.final else None
    if final is None and ours.final is False and theirs.final is False:
        final = False
    if is_mixed and False in (ours.final, theirs.final):
        final = None
    if_true = both.condition.if_true
    is_exact = all(each.if_true and each.if_false for each in (ours, theirs))
    if_false = not_all(if_true) if is_exact and not both.variation.varies else ALWAYS
    is_overridden = any(each.is_overridden and each.unanimous is False for each in (ours, theirs))
    is_overridden |= is_mixed and not shields and not _is_periodic(left, right)
    is_by_data = any(e.condition.is_by_data or e.variation.may_be_by_data for e in (left, right))
    sense = _sense(left, right)
    condition = Condition(if_true, if_false, final, sense, unanimous, is_overridden, is_by_data)
    return both._replace(condition=condition)


def _why_all_may_agree(left: Test, right: Test) -> str:
    is_apart = left.ranks and right.ranks and not left.ranks & right.ranks
    if is_apart and left.variation.axes == right.variation.axes:
        return "only a rank that is alone in its group may pass both tests"
    if _follows_a_vote(left, right) or _follows_a_vote(right, left):
        return VOTED
    is_limited = _deals_up_to_a_limit(left, right)
    return "the limit may be a multiple of the number of ranks" if is_limited else ""


def _follows_a_vote(own: Test, vote: Test) -> bool:
    """No rank adds anything to `ok and all_ok`, or to `not bad and not any_bad`."""
    is_unanimous = vote.variation.traits & LEAST or not vote.condition.sense
    return bool(is_unanimous) and vote.variation.is_vote_on(own.variation)


def _deals_up_to_a_limit(left: Test, right: Test) -> bool:
    """As in `index < usable and index % world == rank`."""
    local, agreed = (left, right) if left.variation.varies else (right, left)
    is_limit = not agreed.variation.varies and not ~agreed.variation.traits & (PASS | MULTIPLE)
    is_dealt = local.variation.cause == "rank" and local.variation.traits & PASS
    return is_limit and bool(is_dealt) and local.condition.unanimous is None


def _is_periodic(left: Test, right: Test) -> bool:
    """Whether the agreed operand picks out passes of a loop, and leaves the rest to the other."""
    local, agreed = (left, right) if left.variation.varies else (right, left)
    return bool(agreed.variation.traits & ~local.variation.traits & PASS)


def _sense(left: Test, right: Test) -> bool:
    """That of the operands which the ranks disagree on."""
    local = [each.condition.sense for each in (left, right) if each.variation.varies]
    return any(local) or not local


def flag_of(test: Test) -> Value:
    if test.outcome is not None:
        return boolean(test.outcome, test.variation.traits)
    sample = None if test.ranks is None else samples.table_of(test.ranks)
    return Value(test.variation, v.NUMBER, sample=sample, condition=test.condition)


def truth(frame: Frame, value: Value, site: Site) -> Test:
    for obj in value.objects if not value.literals else ():
        if isinstance(obj.cls, Class) and frame.machine.program.method(obj.cls, "__bool__"):
            result = call_method(frame, value, "__bool__", site)
            return truth(frame, result._replace(refs=()), site)
    if (outcome := _outcome(value)) is not None:
        return Test(site, UNIFORM.plus(value.content.traits & PLURAL), outcome)
    varied = variation.join(value.choice, _of_content(value, site))
    condition = value.condition
    if condition is NO_CONDITION and (subject := setting_of(value)):
        condition = condition_on(subject)
    ranks = samples.true_ranks(value.sample) if varied.varies else None
    return Test(site, varied, None, ranks, condition)


def _outcome(value: Value) -> bool | None:
    if foreign_setting(value):
        return None
    if OTHER not in value.literals:
        truths = {bool(each) for each in value.literals} | ({True} if value.refs else set())
        return truths.pop() if len(truths) == 1 else None
    is_size = "size" in value.notes and value.sample == samples.RANKS
    if (is_size or "processes" in value.notes) and None not in value.literals:
        return True
    if value.kind >= v.TUPLE and value.kind != v.STREAM and not value.refs:
        if value.extent.sample == 0:
            return False
        if value.extent.has_items and None not in value.literals:
            return True
    return None


def _of_content(value: Value, site: Site) -> Variation:
    content = value.content
    if value.kind >= v.TUPLE:
        if value.extent.has_items or value.kind == v.STREAM:
            return UNIFORM
        length = v.contents(value) if "window" in value.notes else value.extent.length
        return (
            length.assuming("it is empty on only some ranks").plus(COUNT).minus(FITTED)
            if length.varies
            else length
        )
    if "instant" in value.notes:
        return UNIFORM  # This asks whether the clock has been read.
    is_name = "text" in value.notes and content.cause == "rank"
    if (value.kind == v.TEXT or is_name) and OTHER in value.literals:
        return UNIFORM
    if value.kind == v.ANY and content.cause == "data" and OTHER in value.literals:
        if value.choice.level >= UNKNOWN:
            return UNIFORM
        if "raised" in value.notes:
            return content.assuming("it is not set already")
        if "field" in value.notes:
            return content.assuming("it is empty or false in only some samples")
        return content.doubted(site, "it may be a flag of this rank's, or something never empty")
    if value.kind == v.ANY and content.level == UNKNOWN:
        return content._replace(witness=extended(content.witness, site, "it may be None or empty"))
    return content
