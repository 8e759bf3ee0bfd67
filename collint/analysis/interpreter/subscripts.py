"""Indexing and slicing, which is how most data is split among ranks."""

from __future__ import annotations

from functools import reduce

from collint.analysis.domain import containers
from collint.analysis.domain import facets as f
from collint.analysis.domain.merging import diverge
from collint.analysis.domain.values import NO_CONST, PLAIN, Value, Why, derived
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.calls import call_special
from collint.analysis.interpreter.frame import Frame
from collint.analysis.program import syntax
from collint.analysis.program.symbols import External, Object
from collint.frontend import ir
from collint.frontend.ir import Node


def eval_index(frame: Frame, node: Node) -> Value:
    _, subject, selector, line = node
    owner = frame.eval(subject)
    if selector[0] == ir.SEQUENCE and selector[2]:  # The first axis decides the length.
        for other in selector[2][1:]:
            frame.eval(other)
        selector, owner = selector[2][0], owner.minus(f.WIDTH)
    if selector[0] == ir.SLICE:
        start, stop, step = (part and frame.eval(part) for part in selector[1:])
        return sliced(frame, owner, start, stop, step, line)
    index = frame.eval(selector)
    for ref in owner.refs:
        if isinstance(ref, External | Object):
            if model := frame.engine.library.member(ref.name, "__getitem__"):
                call = Call.at(frame, line, "__getitem__", (index,))
                call.receiver = owner
                return frame.engine.semantics.apply(call, model)
        elif owner.elem is None and (
            found := call_special(frame, owner, "__getitem__", line, (index,))
        ):
            return found
    if "mask" in syntax.label(selector) and not index.flags & (f.SCALAR | f.MAYBE_KEY):
        index = index.plus(f.MASK)
    return indexed(frame, owner, index, line)


def eval_slice(frame: Frame, node: Node) -> Value:
    for part in node[1:]:
        if part is not None:
            frame.eval(part)
    return PLAIN


def indexed(frame: Frame, owner: Value, index: Value, line: int) -> Value:
    if owner.flags & f.SHAPE:
        return containers.dimension(owner, index.const)
    found = containers.item(owner, index.const)
    if owner.flags & f.RAW and type(index.const) is str and not found.flags & f.SCALAR:
        return found.plus(f.LENGTH, owner.why)
    if not index.flags & f.VARIES or index.flags & f.MAYBE_KEY:
        return found
    if index.flags & f.MASK and index.flags & f.DATA and not owner.flags & f.CONTAINER:
        why = frame.why(line, "a mask of this rank's own data selects the items", index.why)
        return derived(owner, index, kind=f.LENGTH).minus(f.AGREED).plus(0, why)
    if index.flags & f.LENGTH and not index.flags & f.SCALAR and not owner.flags & f.DICT:
        return derived(owner, index, kind=f.LENGTH).minus(f.AGREED).plus(0, index.why)
    if not index.flags & f.VARYING or found.refs:
        return found
    if f.is_staged(index.flags):
        return found.without_const().plus(f.UNKNOWN)

    def witness(note: str) -> Why:
        return frame.why(line, "each rank picks a different item", index.why)

    cause = index.flags & f.CAUSE & ~f.COUNT
    is_sample = index.flags & f.RAW and owner.flags & f.UNKNOWN and not found.flags & f.SCALAR
    found = _picked(found.plus(f.RAW) if is_sample else found)
    options = owner.items or tuple(owner.parts())
    if len(options) > 1 and all(option.flags & f.CONTAINER for option in options):
        found = reduce(lambda a, b: diverge(a, b, cause, witness), options)
    if not (cause & f.DATA or found.flags & (f.SCALAR | f.VARIES) or owner.flags & f.AGREED):
        return found.without_const().plus(f.UNKNOWN)  # As likely a shard of weights as of data.
    if not found.flags & f.NUMBER or found.flags & f.DATA:
        cause = cause & ~f.RANK | f.DATA
    return found.minus(f.AGREED | f.LIMIT).plus(cause, None if found.why else witness(""))


def _picked(item: Value) -> Value:
    """Items of different lengths make the length vary once each rank has its own."""
    if item.flags & f.TEXT:
        return item.plus(f.RAW)
    if item.flags & f.RAGGED and not item.flags & f.SCALAR:
        return item.minus(f.RAGGED).plus(f.LENGTH)
    return item


def sliced(
    frame: Frame,
    owner: Value,
    start: Value | None,
    stop: Value | None,
    step: Value | None,
    line: int,
) -> Value:
    low, high = (0 if bound is None else bound.flags for bound in (start, stop))
    result = owner.without_const().copy()
    if owner.items is not None:
        bounds = [None if bound is None else bound.const for bound in (start, stop, step)]
        if all(bound is None or type(bound) is int for bound in bounds) and bounds[2] != 0:
            result.items = owner.items[slice(*bounds)]
            return result
        result = containers.inserted(owner, None)
    if stop is not None:
        result.flags &= ~(f.ENDLESS | f.FITTED)
        result.flags |= high & (f.FITTED | f.REMAINDER) if start is None else 0
    if not (low | high) & f.VARYING:
        if high & (f.AGREED | f.SHARE) and start is None:
            result.flags = result.flags & ~f.LENGTH | f.EVEN
        elif stop is not None and start is not None and start.const is NO_CONST:
            result.flags &= ~f.LENGTH  # A window that slides over it.
        return result
    if (low | high) & f.RANK and not (low | high) & f.DATA:
        why = frame.why(line, "each rank takes its own slice", start.why if start else None)
        result = _made_local(result, why)
    note = uneven_bounds(owner, start, stop, step)
    if note and not result.flags & f.LENGTH:
        source = start if start is not None and low & f.VARYING else stop
        result.flags = result.flags & ~(f.EVEN | f.AGREED | f.FITTED) | f.LENGTH
        result.flags |= (low | high) & (f.GUESS | f.LIMIT)
        result.why = frame.why(line, note, source.why if source else None)
    return result


def _made_local(value: Value, why: Why) -> Value:
    if value.elem is not None and value.elem.refs:
        return value
    local = value.minus(f.AGREED).plus(f.DATA, None if value.flags & f.LENGTH else why)
    if local.elem is not None and local.flags & f.LIST:
        local.elem = _picked(local.elem)
    return local


def uneven_bounds(owner: Value, start: Value | None, stop: Value | None, step: Value | None) -> str:
    """Why a slice or range with a varying bound has a varying length, or "" if it need not."""
    low, high = (0 if bound is None else bound.flags for bound in (start, stop))
    if (owner.flags & f.ENDLESS and stop is None) or f.is_staged(low | high):
        return ""
    if low & f.RANK and not high & f.VARYING and step is not None:
        deals = step.flags & (f.SIZE | f.FITTED) or type(step.const) is int
        if (owner.flags | high) & f.FITTED or not deals:
            return ""
        return "items are dealt out by rank, so the first ranks can get one more"
    if low & f.VARYING and high & f.VARYING:
        if (low | high) & f.COUNT and (low | high) & f.RANK:
            return "some ranks take one item more than the others"
        if high & f.IMPLIED and high & f.SHARE and not (low & f.IMPLIED or owner.flags & f.FITTED):
            return "one rank takes whatever is left over"
        if (low | high) & f.RAGGED and not owner.flags & f.FITTED:
            return "the shares are rounded, so their lengths can differ"
        return ""
    return "a bound differs by rank, and so does the number of items"
