"""Tensors: where their shapes come from, and which operations choose tokens."""

from __future__ import annotations

from collint.analysis.domain import containers, effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import element
from collint.analysis.domain.effects import Certainty, Op
from collint.analysis.domain.values import (
    NO_CONST,
    NONE,
    PLAIN,
    Value,
    agreed,
    content,
    derived,
    gradient_witness,
)
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.places import mutate
from collint.analysis.library.builtins import first
from collint.analysis.program import syntax
from collint.analysis.program.models import Model
from collint.analysis.program.symbols import External
from collint.frontend import ir

_SHAPE = f.LENGTH | f.RAW | f.WIDTH | f.BY_RANK | f.FITTED | f.EVEN | f.GUESS


def operand(call: Call) -> tuple[Value, list[Value]]:
    """The tensor and the other arguments, for `x.op(...)` and `torch.op(x, ...)` alike."""
    receiver = call.receiver
    if receiver is None or (receiver.refs and isinstance(receiver.refs[0], External)):
        return first(call), call.args[1:]
    return receiver, call.args


def do_tensor(call: Call, model: Model) -> Value:
    """A tensor made from Python data, or from a list of tensors."""
    data = first(call)
    if data.flags & f.SCALAR:
        return data.without_const().minus(f.TEXT)
    is_single = data.items is not None and len(data.items) == 1
    if data.items and is_single and data.items[0].flags & f.SCALAR:
        return data.items[0].without_const()
    result = derived(data, kind=data.flags & (_SHAPE | f.MASK))
    if data.flags & f.LENGTH:
        result.why = data.why
    elif call.name in ("cat", "concat", "concatenate") and (part := element(data)).flags & f.LENGTH:
        result = result.plus(f.LENGTH, part.why)
    part = element(data)
    if part.flags & f.WIDTH or (part.flags & f.LIST and part.flags & f.LENGTH):
        result = result.plus(f.WIDTH, None if result.flags & f.LENGTH else part.why)
    if data.items and all(item.flags & f.SCALAR for item in data.items):
        result.items = tuple(item.without_const() for item in data.items)
        result.flags &= ~f.CAUSE
    return result


def do_pad(call: Call, model: Model) -> Value:
    """Stacks rows, padded to the longest of them."""
    rows = first(call)
    result = derived(rows, kind=rows.flags & f.LENGTH)
    if not element(rows).flags & (f.RAW | f.LENGTH):
        return result
    return result.plus(f.WIDTH, call.why("padded to this rank's own longest row", result.why))


def do_create(call: Call, model: Model) -> Value:
    """A new tensor of a given size."""
    size = call.keywords.get("size")
    size = size or next((a for a in reversed(call.args) if a.flags & (f.LIST | f.SHAPE)), None)
    if size is not None and size.flags & f.SHAPE:
        return Value(size.flags & _SHAPE, size.why)
    dims = call.args if size is None else size.items
    fill = call.keywords.get("fill_value") or (
        call.args[-1] if "full" in call.name and call.args else PLAIN
    )
    result = derived(fill)
    if dims is not None and all(dim.const == 1 for dim in dims):
        result.flags |= f.SCALAR | f.NUMBER
    for position, dim in enumerate(dims or ()):
        if dim.flags & f.VARYING:
            why = call.why("so this tensor's size differs by rank", dim.why)
            kind = (f.WIDTH if position else f.LENGTH) | dim.flags & (f.GUESS | f.LIMIT)
            return result.plus(kind, why)
        result.flags |= 0 if position else dim.flags & (f.FITTED | f.REMAINDER)
    if dims and dims[0].const is NO_CONST and _is_sized_by_the_loop(call):
        return result.plus(f.RAGGED, call.why("each of these has a length of its own"))
    return result


def _is_sized_by_the_loop(call: Call) -> bool:
    """As in `[torch.zeros(n) for n in lengths]`."""
    loop = call.frame.loops[-1].node if call.frame.loops else None
    if loop is None or loop[0] != ir.FOR or not call.nodes:
        return False
    shape = next((node for node in call.nodes if node and node[0] == ir.SEQUENCE), None)
    size = shape[2][0] if shape and shape[2] else call.nodes[0]
    return bool(syntax.names(size) & syntax.names(loop[2]))


def do_like(call: Call, model: Model) -> Value:
    tensor, _ = operand(call)
    return Value(tensor.flags & (_SHAPE | f.SCALAR), tensor.why)


def do_elementwise(call: Call, model: Model) -> Value:
    tensor, others = operand(call)
    result = derived(
        tensor, *others, kind=tensor.flags & (_SHAPE | f.SCALAR | f.MASK) | model.facets
    )
    if tensor.flags & f.LENGTH:
        result.why = tensor.why
    return result.minus(f.GRAD) if call.name == "detach" else result


def do_reduce(call: Call, model: Model) -> Value:
    tensor, _ = operand(call)
    result = derived(tensor, kind=f.SCALAR | tensor.flags & (f.ARITHMETIC | f.POLARITY))
    if call.name in ("max", "min") and (call.keywords.get("dim") or len(operand(call)[1]) == 1):
        result.flags |= f.TOKEN if result.flags & f.OUTPUT and result.flags & f.DATA else 0
    return result.minus(f.TOKEN) if call.name == "mean" else result


def do_fill(call: Call, model: Model) -> Value:
    """An operation in place."""
    _, others = operand(call)
    source = derived(*others)
    is_overwrite = call.name in ("fill_", "copy_", "zero_")

    def change(old: Value) -> Value:
        if is_overwrite and source.flags & f.AGREED:
            return agreed(old)
        kept = old.minus(f.AGREED | (f.CAUSE if is_overwrite else 0))
        return kept.plus(
            source.flags & f.CAUSE | (f.SCALAR if call.name == "fill_" else 0), source.why
        )

    mutate(call.frame, call.receiver_node, change)
    return change(call.receiver or PLAIN)


def do_choose_token(call: Call, model: Model) -> Value:
    tensor, _ = operand(call)
    return as_token(call, derived(tensor).minus(f.GRAD))


def as_token(call: Call, value: Value) -> Value:
    if not value.flags & f.DATA:
        return value
    return value.plus(f.TOKEN, call.why("each rank chooses its own tokens", value.why))


def do_select(call: Call, model: Model) -> Value:
    """An operation whose result's size depends on the values in its input."""
    tensor, others = operand(call)
    result = derived(tensor, *others)
    selector = derived(*others) if call.name == "masked_select" else result
    if not selector.flags & f.DATA:
        return result
    why = call.why(f"the size of {call.name}'s result depends on local values", selector.why)
    return result.minus(f.AGREED).plus(f.LENGTH, why)


def do_where(call: Call, model: Model) -> Value:
    if len(call.args) == 1:
        return Value(f.LIST, elem=do_select(call, model))
    return do_elementwise(call, model)


def do_shape(call: Call, model: Model) -> Value:
    tensor, others = operand(call)
    axis = others[0] if others else call.keywords.get("dim")
    if axis is None:
        return Value(f.SHAPE | tensor.flags & _SHAPE, tensor.why, items=_axes(tensor))
    return containers.dimension(tensor, axis.const)


def _axes(tensor: Value) -> tuple[Value, ...] | None:
    if not tensor.flags & (f.LENGTH | f.WIDTH):
        return None
    return tuple(containers.dimension(tensor, axis) for axis in range(4))


def do_numel(call: Call, model: Model) -> Value:
    return containers.count(operand(call)[0])


def do_tolist(call: Call, model: Model) -> Value:
    tensor, _ = operand(call)
    if tensor.flags & f.SCALAR and tensor.flags & f.NUMBER:
        return tensor
    flags = f.LIST | tensor.flags & (_SHAPE | f.AGREED) & ~f.RAW
    flags |= f.LENGTH if tensor.flags & f.RAW else 0
    elem = derived(tensor, kind=f.SCALAR).minus(f.GRAD)
    return Value(flags, tensor.why, elem=None if tensor.items else elem, items=tensor.items)


def do_split(call: Call, model: Model) -> Value:
    """Pieces of a given size: an uneven tensor gives an uneven number of them."""
    tensor, others = operand(call)
    if tensor.flags & f.TEXT or (others and others[0].flags & f.TEXT) or not others:
        words = derived(tensor, kind=f.SCALAR | f.TEXT)
        return Value(f.LIST | (f.LENGTH if tensor.flags & f.RAW else 0), tensor.why, elem=words)
    piece, size = derived(tensor), others[0]
    if size.flags & f.CONTAINER:
        return containers.sequence(f.LIST, size, piece)
    along = call.keywords.get("dim") or (others[1] if len(others) > 1 else None)
    is_uneven = tensor.flags & (f.LENGTH if along is None or along.const == 0 else f.RAW | f.WIDTH)
    if is_uneven and not size.flags & f.VARYING:
        return Value(f.LIST | f.LENGTH | f.MICRO | tensor.flags & f.GUESS, tensor.why, elem=piece)
    return Value(f.LIST | f.MICRO | tensor.flags & f.UNKNOWN, elem=piece)


def do_chunk(call: Call, model: Model) -> Value:
    """A given number of pieces, which need not be equally long."""
    tensor, others = operand(call)
    number = others[0] if others else next(iter(call.keywords.values()), PLAIN)
    piece = derived(tensor, kind=tensor.flags & f.LENGTH).plus(0, tensor.why)
    is_first_axis = call.const("dim", 0) == 0 and len(others) < 2
    if number.flags & f.SIZE and is_first_axis and not tensor.flags & f.FITTED:
        piece = piece.plus(f.RAGGED, call.why("split into parts that can differ by one item"))
    if number.flags & f.VARYING:
        why = call.why("so the number of pieces differs by rank", number.why)
        return Value(f.LIST | f.LENGTH | f.MICRO, why, elem=piece)
    return Value(f.LIST | f.MICRO | number.flags & (f.AGREED | f.LIMIT), elem=piece)


def do_backward(call: Call, model: Model) -> Value:
    loss = call.receiver or PLAIN
    if not content(loss)[0] & f.GRAD:
        loss = derived(*call.values())
    if content(loss)[0] & f.GRAD:
        how = gradient_witness(loss)
        op = Op(effects.BACKWARD, effects.WORLD, (call.site,), how=how)
        if loss.flags & f.GUESS:
            op = op._replace(certainty=Certainty.ASSUMED)
        call.frame.note("collective", call.line, "backward pass of a wrapped model")
        call.frame.emit(op)
    return NONE
