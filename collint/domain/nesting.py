"""Guard clauses that all ranks take alike, as the `if` and `else` that they abbreviate."""

from __future__ import annotations

from collint.domain.effects import Choice, Effects, Exit, ExitKind


def nested(effects: Effects, end: ExitKind) -> Effects:
    """The effects of a function or of one pass of a loop, for which `end` is the plain way out."""
    for index, each in enumerate(effects):
        if type(each) is not Choice or each.role != "test" or each.is_open:
            continue
        arms, rest = (each.then, each.orelse), effects[index + 1 :]
        endings = [_ending(arm) for arm in arms]
        if end in endings or not rest:
            usual = endings[0] is None if endings.count(None) == 1 and rest else each.usual
            then, orelse = (nested(_followed(arm, rest, end), end) for arm in arms)
            whole = (
                (each._replace(then=then, orelse=orelse, usual=usual),) if then or orelse else ()
            )
            return effects[:index] + whole
    return effects


def _followed(arm: Effects, rest: Effects, end: ExitKind) -> Effects:
    ending = _ending(arm)
    return arm[:-1] if ending == end else arm if ending else arm + rest


def _ending(arm: Effects) -> ExitKind | None:
    return last.kind if arm and type(last := arm[-1]) is Exit else None
