"""The combinations of options that a program refuses to run with."""

from __future__ import annotations

from collections.abc import Iterator

from collint.domain.effects import Choice, Effects, Exit, Finally, Loop
from collint.domain.guards import ALWAYS, NEVER, Condition, Guard
from collint.domain.merging import Test
from collint.domain.variation import PLURAL


def reopened(test: Test) -> Test:
    """A settled test that would always end the job, with its other side let through.

    Mostly it has been misunderstood. But code that refuses several ranks means it, and then
    nothing on that side communicates.
    """
    if not test.variation.traits & PLURAL:
        return Test(test.site)
    condition = Condition(if_false=NEVER)
    return Test(test.site, condition=condition if test.outcome else condition.negated())


def refused(effects: Effects, given: Guard = ALWAYS) -> Iterator[Guard]:
    """The tests of the options that lead to an error, however they are nested in one function."""
    for effect in effects:
        if type(effect) is Exit:
            if effect.kind == "raise" and len(given) > 1:
                yield given
        elif type(effect) is Choice:
            condition = effect.condition
            is_exact = condition.if_true and condition.if_false and not effect.variation.varies
            following = given
            for arm, ours, theirs in (
                (effect.then, condition.if_true, condition.if_false),
                (effect.orelse, condition.if_false, condition.if_true),
            ):
                if is_exact:
                    yield from refused(arm, given | ours)
                elif arm:
                    yield from refused(arm, ours if type(arm[-1]) is Exit else ALWAYS)
                if _may_leave(arm):
                    is_sure = is_exact and type(arm[-1]) is Exit
                    following = following | theirs if is_sure else ALWAYS
            given = following
        elif type(effect) is Loop or type(effect) is Finally:
            yield from refused(effect.body, given if type(effect) is Finally else ALWAYS)
            given = ALWAYS if _may_leave(effect.body) else given


def _may_leave(effects: Effects) -> bool:
    """Other than by an error."""
    return any(
        (type(each) is Exit and each.kind != "raise")
        or (type(each) is Choice and _may_leave(each.then + each.orelse))
        or (isinstance(each, Loop | Finally) and _may_leave(each.body))
        for each in effects
    )
