"""What a test's words say of the wrapping, as `not self.is_fsdp` and `mode == "ddp"` do.

Such a flag is mostly tied to the wrapping out of sight. The guess only makes findings pedantic.
"""

from __future__ import annotations

from collint.domain.guards import NO_CONDITION, Condition
from collint.domain.merging import Test
from collint.domain.sharding import GATHERING, said_to_be_off
from collint.frontend import nodes as n
from collint.frontend.names import last_name, mentioned, walk
from collint.interpret.frame import Frame


def with_named_wrapping(frame: Frame, node: n.Expression, test: Test) -> Test:
    if test.outcome is not None or test.variation.varies:
        return test
    said, known = frame.shape_of(node, _said), test.condition
    if said is NO_CONDITION:
        return test
    if_true, if_false = known.if_true | said.if_true, known.if_false | said.if_false
    return test._replace(condition=known._replace(if_true=if_true, if_false=if_false))


def _said(frame: Frame, node: n.Expression) -> Condition:
    listed = frame.machine.program.specs.listed
    match node:
        case n.Compare(operator=("!=" | "is not") as operator):
            said = _said(frame, node._replace(operator="==" if operator == "!=" else "is"))
            return said if said is NO_CONDITION else said.negated()
        case n.Compare("==" | ">=" | "<" as operator, stage, n.Const(3 | "3")) if _is_a_stage(
            stage
        ):
            said = Condition(if_false=said_to_be_off("zero3"))
            return said.negated() if operator == "<" else said
        case n.Compare(operator="==" | "is", right=kind) | n.Call(n.Name("isinstance"), (_, kind)):
            word = kind.value if isinstance(kind, n.Const) else last_name(kind)
            if str(word).lower() in listed["@replica-names"]:
                return Condition(said_to_be_off(*GATHERING))
            return _said_by(frame, word) if isinstance(kind, n.Const) else NO_CONDITION
    return _said_by(frame, last_name(node))


def _is_a_stage(node: n.Expression) -> bool:
    """Whether its names and keys speak of ZeRO's stage."""
    keys = (str(each.value) for each in walk(node) if type(each) is n.Const)
    text = " ".join((*mentioned(node), *keys)).lower()
    return "stage" in text and ("zero" in text or "deepspeed" in text)


def _said_by(frame: Frame, name: object) -> Condition:
    """For a flag or a mode that is named after a wrapping."""
    listed = frame.machine.program.specs.listed
    words = set(str(name).lower().split("_")) - {"", *listed["@flag-words"]}
    meant = [each for each in GATHERING if words and words <= listed[f"@{each}-words"].keys()]
    return Condition(if_false=said_to_be_off(*meant)) if meant else NO_CONDITION
