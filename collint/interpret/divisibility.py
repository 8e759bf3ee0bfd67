"""Lengths that a program asserts to be multiples of something.

The sample job is a witness only if it passes the assertion, so such a length gets another sample.
A divisor that is not seen to count the ranks may still do so, and leaves the length unproven.
"""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.samples import RANKS, SOME_LENGTH
from collint.domain.values import Value
from collint.domain.variation import FITTED, GAP, MULTIPLE, UNKNOWN
from collint.frontend import nodes as n
from collint.frontend.names import access_path, last_name, measured
from collint.interpret.aliases import mutate
from collint.interpret.arithmetic import sample_of
from collint.interpret.containers import size_of
from collint.interpret.frame import PROCESS, Frame

_DIVIDES, _MAY_DIVIDE = "<?divides {}>", "<?may divide {}>"
"""Cells for a length that the asserting function does not hold, by its sample."""


def assume_multiples(frame: Frame, test: n.Expression, *, holds: bool) -> None:
    """The code that follows runs only if the test comes out this way."""
    match test:
        case n.Not(operand):
            assume_multiples(frame, operand, holds=not holds)
        case n.BoolOp() if test.is_and == holds:
            assume_multiples(frame, test.left, holds=holds)
            assume_multiples(frame, test.right, holds=holds)
        case n.Binary("%", whole, parts) if not holds:
            _assume_divides(frame, whole, parts)
        case n.Compare(operator, n.Binary("%", whole, parts), n.Const(0)):
            if (operator == "==") == holds:
                _assume_divides(frame, whole, parts)
        case n.Compare("==" | "!=" as operator, left, right) if (operator == "==") == holds:
            for whole, parts in ((left, right), (right, left)):
                if type(parts) is n.Binary and parts.operator == "*":
                    _assume_divides(frame, whole, parts)


def _assume_divides(frame: Frame, whole: n.Expression, parts: n.Expression) -> None:
    counted, values = measured(whole), list[Value]()
    named = [counted] if counted and access_path(counted) else []
    frame.capture(lambda: values.extend(map(frame.evaluate, (whole, parts, *named))))
    size, divisor = map(sample_of, values[:2])
    if not isinstance(size, int) or (size == SOME_LENGTH and "length" not in values[0].notes):
        return
    multiple = size * divisor if isinstance(divisor, int) and divisor % RANKS == 0 else None
    if not multiple and not _may_count_ranks(frame, parts, values[1]):
        return
    for each in filter(None, (size, multiple)):
        frame.write((PROCESS, (_DIVIDES if multiple else _MAY_DIVIDE).format(each)), v.TRUE)
    held = frame.held()
    for value in {id(e): e for e in (values if size == SOME_LENGTH else held + values)}.values():
        if multiple and sample_of(value) == size:
            mutate(frame, value, value._replace(sample=multiple))
        elif _has_length(value, size):
            extent = value.extent._replace(length=value.extent.length.plus(FITTED))
            mutate(frame, value, value._replace(extent=extent._replace(sample=multiple or size)))


def _may_count_ranks(frame: Frame, node: n.Expression, divisor: Value) -> bool:
    is_of_a_batch = last_name(node) in frame.machine.program.specs.listed["@batch-size-names"]
    return divisor.constant is OTHER and not is_of_a_batch


def _has_length(value: Value, size: int) -> bool:
    is_sized = value.kind not in v.SCALARS and value.exact_items is None
    return is_sized and value.extent.length.level < UNKNOWN and size_of(value) == size


def is_asserted_to_divide(frame: Frame, value: Value) -> bool:
    return _is_set(frame, _DIVIDES, value)


def may_be_asserted_to_divide(frame: Frame, value: Value) -> bool:
    return _is_set(frame, _MAY_DIVIDE, value)


def may_divide_among_ranks(frame: Frame, value: Value) -> bool:
    """Whether a length that all ranks share has been trimmed, padded or asserted to suit them."""
    length, size = value.extent.length, value.extent.sample
    if length.varies or not length.traits & FITTED:
        return False
    is_fitted = length.traits & (MULTIPLE | GAP) or (isinstance(size, int) and size % RANKS == 0)
    return bool(is_fitted) or may_be_asserted_to_divide(frame, value)


def _is_set(frame: Frame, cell: str, value: Value) -> bool:
    asserted = frame.read((PROCESS, cell.format(size_of(value))))
    return asserted is not None and asserted.constant is True
