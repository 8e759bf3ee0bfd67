"""What holds after a test that the job has to pass, and in each arm of one."""

from __future__ import annotations

from functools import partial

from collint.domain.effects import Choice, Exit
from collint.domain.merging import Test
from collint.domain.variation import GAP, PASS, SIZED, SYNCED, UNIFORM, UNKNOWN
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.frontend.names import access_path, ends_in, last_name, measured, walk
from collint.interpret.aliases import mutate
from collint.interpret.divisibility import assume_multiples
from collint.interpret.frame import Frame
from collint.interpret.narrowing import narrow, settle_flag
from collint.interpret.refusals import reopened
from collint.interpret.truth import test_of


def run_assert(frame: Frame, node: n.Assert) -> None:
    site = frame.site(node.at)
    test = test_of(frame, node.test, site)
    if test.outcome is False and isinstance(node.test, n.Const):
        frame.leave("raise", site)
        return
    if test.outcome is False:
        test = reopened(test)
    if test.variation.varies:
        frame.may_raise(frozenset({"AssertionError"}), test.variation, site)
    elif test.condition.if_true:
        frame.effects.append(Choice(site, (), (Exit("raise", site),), condition=test.condition))
    _require(frame, node.test, test, holds=True)


def enter_arm(frame: Frame, node: n.If, test: Test, *, holds: bool, is_only_way: bool) -> None:
    """What holds in one arm of a test. It is more if the other arm is known to leave."""
    own, other = (node.body, node.orelse) if holds else (node.orelse, node.body)
    narrow(frame, test.deciding or node.test, holds=holds)
    if ends_in(other, n.Raise):
        _require(frame, node.test, test, holds=holds)
    elif is_only_way or ends_in(other, n.Jump, n.Return):
        settle_flag(frame, node.test, holds=holds)
        if test.variation.level < UNKNOWN:
            assume_multiples(frame, node.test, holds=holds)
    if ends_in(own, n.Jump, n.Return):
        _where_counts_match(frame, node.test, test, holds=holds)


def _require(frame: Frame, node: n.Expression, test: Test, *, holds: bool) -> None:
    """The job goes on only if the test comes out this way."""
    narrow(frame, node, holds=holds)
    if _compares_counts(node, test):
        _doubt_lengths(frame, test.site)
    if test.variation.varies or test.variation.traits & GAP:
        _equate_lengths(frame, node, holds=holds)
    if type(node) is n.Not:
        _require(frame, node.operand, test.negated(), holds=not holds)
    else:
        assume_multiples(frame, node, holds=holds)


def _where_counts_match(frame: Frame, node: n.Expression, test: Test, *, holds: bool) -> None:
    """In the arm of a test where the counts that the ranks have exchanged are found equal."""
    traits = test.variation.traits
    if traits & PASS or not (traits & GAP or traits & (SYNCED | SIZED) == SYNCED | SIZED):
        return
    is_whole = type(node) is n.Compare or last_name(node) == ("all" if holds else "any")
    if is_whole and _compares_by(node, "==" if holds else "!="):
        _doubt_lengths(frame, test.site)


def _compares_counts(node: n.Expression, test: Test) -> bool:
    """Whether it may check that the counts which the ranks have exchanged are equal."""
    if test.variation.traits & (SYNCED | SIZED) != SYNCED | SIZED:
        return False
    return _compares_by(node, "==", "!=", ">")


def _compares_by(node: n.Expression, *operators: str) -> bool:
    """Other than with zero, which only asks whether there is anything."""
    comparisons = (each for each in walk(node) if isinstance(each, n.Compare))
    return any(each.operator in operators and n.Const(0) not in each for each in comparisons)


def _doubt_lengths(frame: Frame, site: Site) -> None:
    for value in frame.held():
        if value.extent.length.varies:
            length = value.extent.length.doubted(
                site, "this may make sure that the lengths are equal"
            )
            mutate(frame, value, value._replace(extent=value.extent._replace(length=length)))


def _equate_lengths(frame: Frame, node: n.Expression, *, holds: bool) -> None:
    match node:
        case n.BoolOp() if node.is_and == holds:
            _equate_lengths(frame, node.left, holds=holds)
            _equate_lengths(frame, node.right, holds=holds)
        case n.Compare("==" | "!=" as operator, left, right) if (operator == "==") == holds:
            for counted, count in ((left, right), (right, left)):
                if access_path(whole := measured(counted)) and whole is not None:
                    frame.capture(partial(_set_length, frame, whole, count))


def _set_length(frame: Frame, whole: n.Expression, count: n.Expression) -> None:
    """A length that has to equal a number differs no more than that number does."""
    value = frame.evaluate(whole)
    if value.extent.length.varies and not (length := frame.evaluate(count).content).varies:
        extent = value.extent._replace(length=length if length.level == UNKNOWN else UNIFORM)
        mutate(frame, value, value._replace(extent=extent._replace(sample=None)))
