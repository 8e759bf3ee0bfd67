"""Tensors: what their content, shape, dtype and graph are after each kind of operation."""

from __future__ import annotations

from collint.domain import graph, variation
from collint.domain import values as v
from collint.domain.constants import OTHER, closed
from collint.domain.extent import SOME, Extent
from collint.domain.leaves import mapped
from collint.domain.samples import Sample
from collint.domain.values import Value
from collint.domain.variation import COUNT, GIVEN, TOKEN, UNIFORM
from collint.index.symbols import External
from collint.interpret import containers
from collint.interpret.aliases import write_in_place
from collint.interpret.arithmetic import (
    as_tensor,
    as_written,
    elementwise,
    of_unknown_shape,
    perhaps_data,
)
from collint.interpret.calls import Call
from collint.interpret.iteration import consume
from collint.interpret.slices import range_of
from collint.libraries.python.randomness import draw, shape_of, sized
from collint.libraries.registry import handler

_DTYPES = {
    "long": "int64", "int": "int32", "float": "float32", "double": "float64", "half": "float16",
    "LongTensor": "int64", "IntTensor": "int32", "FloatTensor": "float32", "bool": "bool",
}  # fmt: skip
_FILLS = {"zeros": 0, "zero_": 0, "ones": 1}
_LITERALS: dict[type, str] = {int: "int64", float: "float32", bool: "bool"}


def subject_of(call: Call) -> Value:
    """An unknown array of NumPy's is as often a setting as it is data.

    So is what a constructor works on, which comes before any batch.
    """
    value, function = call.subject, call.frame.function
    is_set_up = function is not None and function.name == "__init__"
    if (is_set_up or call.spec.name.startswith("numpy")) and value.content.level == GIVEN:
        return perhaps_data(value, call.site)
    return as_tensor(value, call.site)


def _dtype(call: Call, default: str = "") -> str:
    given = call.get("dtype") or (call.at(0) if call.name in ("to", "type") else None)
    if given is None:
        return _DTYPES.get(call.name, default)
    names = [ref.name.rpartition(".")[2] for ref in given.refs if isinstance(ref, External)]
    return _DTYPES.get(names[0], names[0]) if len(names) == len(given.refs) == 1 else ""


@handler
def do_tensor(call: Call) -> Value:
    data = call.at(0)
    tensor = _placed(call, _tensor_of(call, data))._replace(sample=_sole_number(data))
    if tensor.content.level == GIVEN and call.name in ("tensor", "array"):
        return perhaps_data(tensor, call.site)
    if call.name == "as_tensor":
        return tensor._replace(graph=data.graph).viewing(data)
    return tensor.viewing(data) if call.name == "from_numpy" else tensor


def _sole_number(data: Value | None) -> Sample | None:
    """The literal that fills a tensor, which tells a flag that is set from one that is not."""
    items = data.exact_items or (data,) if data else ()
    number = items[0].constant if len(items) == 1 else None
    return number if isinstance(number, int | float) else None


def _placed(call: Call, made: Value) -> Value:
    is_elsewhere = call.receiver or "device" in call.keywords or call.more_keywords
    return made if is_elsewhere or ".cuda." in call.spec.name else made.noted("host")


def _tensor_of(call: Call, data: Value) -> Value:
    content, dtype = v.contents(data), _dtype(call, _implied_dtype(call, data))
    even = UNIFORM.plus(data.extent.length.traits & variation.FITTED)
    if data.kind < v.TUPLE:
        extent = data.extent if data.kind in v.TENSORS else Extent(even)
        notes = data.notes & {"instant", "length"}
        return Value(content, v.TENSOR, extent=extent, dtype=dtype, notes=notes)
    row = containers.element(data)
    inner = row.extent.length if row.kind >= v.TUPLE else UNIFORM
    length = data.extent.length if data.extent.length.level != GIVEN else even
    extent = Extent(length, data.extent.sample, inner=inner)
    return Value(content, v.TENSOR, extent=extent, dtype=dtype)


def _implied_dtype(call: Call, data: Value) -> str:
    """That of `torch.tensor(0)` or `torch.tensor([0.5])`."""
    kinds = {type(each.constant) for each in data.exact_items or [data]}
    is_plain = call.spec.name in ("torch.tensor", "torch.as_tensor") and not call.more_keywords
    return _LITERALS.get(kinds.pop(), "") if is_plain and len(kinds) == 1 else ""


@handler
def do_concatenate(call: Call) -> Value:
    parts = consume(call.frame, call.at(0), call.site)
    row, count = containers.element(parts), parts.extent.length
    content, shape = (
        v.contents(row if call.spec.name.startswith("numpy") else as_tensor(row, call.site)),
        row.extent,
    )
    along = (call.get("dim", 1) or v.literal(0)).constant
    if call.name == "stack" and along in (1, -1) and shape.length.varies:
        extent = Extent(shape.length)
    elif call.name == "stack":
        extent = Extent(parts.extent.as_seen().length, parts.extent.sample)
    elif along == 0:
        length = variation.join(count, shape.length)
        if parts.items and len(parts.items) > 1 and length.varies:
            length = length.doubted(call.site, "one part may make up for another")
        extent = Extent(
            length if length.level != GIVEN else UNIFORM.plus(length.traits), inner=shape.inner
        )
    else:
        extent = Extent(shape.length if shape.length.level != GIVEN else UNIFORM)
    traced = graph.of_some_items(v.graph_of(parts), count)
    return Value(content, v.TENSOR, extent=extent, graph=traced)


@handler
def do_pad(call: Call) -> Value:
    rows = call.at(0)
    content = v.derived((rows, containers.element(rows))).content
    width = content.through(call.site, "it is padded to this rank's longest item")
    inner = width.assuming("the items differ in length") if width.varies else UNIFORM
    inner = inner.plus(variation.RAGGED)
    count = rows.extent.length if rows.extent.length.varies else UNIFORM
    is_by_rows = (call.get("batch_first", 1) or v.FALSE).constant is True
    extent = Extent(count if is_by_rows else UNIFORM, inner=inner)
    return Value(content, v.TENSOR, extent=extent, graph=v.graph_of(rows))


@handler
def do_create(call: Call) -> Value:
    fill = call.get("fill_value", 1) if call.name.endswith("full") else None
    content = v.contents(fill) if fill else UNIFORM
    dtype = _dtype(call, "" if call.receiver or fill else "float32")
    sample = _FILLS.get(call.name.removeprefix("new_"), _sole_number(fill))
    made = Value(content, v.TENSOR, sample=sample, extent=shape_of(call), dtype=dtype)
    return _placed(call, made)


@handler
def do_like(call: Call) -> Value:
    model = call.at(0)
    extent = model.extent if model.kind in v.TENSORS else SOME
    content = v.derived(call.args[1:]).content
    return Value(
        content,
        v.TENSOR,
        sample=_FILLS.get(call.name.removesuffix("_like")),
        extent=extent._replace(additions=0),
        dtype=_dtype(call) or model.dtype,
    )


@handler
def do_arange(call: Call) -> Value:
    counted = range_of(call.frame, call.args or [v.PLAIN], call.site)
    content = containers.element(counted).content.minus(variation.PASS)
    return Value(content, v.TENSOR, extent=counted.extent)


@handler
def do_compute(call: Call) -> Value:
    """Any other function of tensors."""
    first = call.at(0)
    given = [
        as_tensor(first, call.site) if first.kind != v.NUMBER and not first.refs else first,
        *call.operands[1:],
    ]
    return of_unknown_shape(v.derived(given, v.TENSOR), first, call.site)


@handler
def do_each_row(call: Call) -> Value:
    """The result has the shape of the first argument."""
    first, result = call.subject, do_compute(call.with_args(call.operands))
    length = first.extent.length
    if first.kind in v.TENSORS or (first.kind == v.LIST and length.varies):
        return result._replace(extent=first.extent._replace(additions=0))
    is_fitted = length.level <= GIVEN and length.traits & variation.FITTED
    return result._replace(extent=first.extent.as_seen()) if is_fitted else result


@handler
def do_repeat_rows(call: Call) -> Value:
    """To repeat unequal lengths equally often leaves them unequal."""
    length, result = call.subject.extent.length, do_compute(call.with_args(call.operands))
    if not length.varies or v.derived(call.operands[1:]).content.level > GIVEN:
        return result
    return result._replace(extent=Extent(length.minus(variation.FITTED))).noted("filled")


@handler
def do_move(call: Call) -> Value:
    """It gives the tensor itself if that is there already."""
    value = call.subject
    return value.without("host") if "host" in value.notes else value.perhaps_viewing(value)


@handler
def do_cast(call: Call) -> Value:
    return call.subject.perhaps_viewing(call.subject)


@handler
def do_convert(call: Call) -> Value:
    value = do_cast(call) if call.name in _DTYPES else do_move(call)
    if value.refs or value.sharding or value.kind >= v.TUPLE:
        return value
    if call.name == "type" and len(call.operands) == 1:
        return v.STRING
    dtype = _dtype(call)
    if call.name == "to" and not dtype and "dtype" not in call.keywords:
        return value
    kind = v.MASK if dtype == "bool" else v.TENSOR
    traced = graph.DETACHED if "int" in dtype or dtype == "bool" else value.graph
    return value._replace(kind=kind, dtype=dtype, literals=(OTHER,), graph=traced)


@handler
def do_clone(call: Call) -> Value:
    value = call.subject
    if value.refs and (value.content.level < GIVEN or call.name == "clone"):
        return value.fresh()
    copy = subject_of(call)._replace(refs=(), kind=value.kind if value.kind != v.ANY else v.TENSOR)
    if call.name == "detach":
        return copy._replace(graph=graph.DETACHED).viewing(value)
    return copy._replace(base=None)


@handler
def do_view(call: Call) -> Value:
    return call.subject.viewing(call.subject)


@handler
def do_rearrange(call: Call) -> Value:
    """A view whose shape is not modelled."""
    value = call.subject
    return of_unknown_shape(v.derived(call.operands, v.TENSOR), value, call.site).viewing(value)


@handler
def do_elementwise(call: Call) -> Value:
    kind = v.MASK if "mask" in call.spec.facets else v.TENSOR
    result = elementwise((subject_of(call), *call.others), kind)
    is_open = call.spec.name.startswith("numpy") and result.content.level == GIVEN
    return perhaps_data(result, call.site) if is_open else result


@handler
def do_reshape(call: Call) -> Value:
    value = subject_of(call)
    size = (
        variation.join(value.extent.length, value.extent.inner)
        if value.kind in v.TENSORS
        else UNIFORM
    )
    first = (call.keywords.get("dim") or next(iter(call.others), v.PLAIN)).constant
    is_flat = call.name in ("flatten", "squeeze") or first == -1
    if any(each.content.varies for each in call.args[1:]):
        size = size.doubted(call.site, "the other dimensions may take up the difference")
    extent = Extent(size) if is_flat else SOME
    if call.name == "unsqueeze" and value.kind in v.TENSORS:
        extent = Extent(inner=size) if first == 0 else value.extent._replace(additions=0)
    kind = v.MASK if value.kind == v.MASK else v.TENSOR
    view = Value(value.content, kind, extent=extent, graph=value.graph, dtype=value.dtype)
    if extent is SOME:
        view = of_unknown_shape(view, value, call.site)
    return view.viewing(call.subject)


@handler
def do_reduce(call: Call) -> Value:
    value = subject_of(call)
    result = v.derived([value, *call.others], v.TENSOR)
    if value.kind == v.MASK and call.name in ("sum", "count_nonzero") and result.content.varies:
        result = result._replace(content=result.content.plus(COUNT | variation.SELECTED))
    if call.name in ("min", "max"):
        result = result._replace(content=result.content.extreme(call.name))
    is_partial = bool(call.others or "dim" in call.keywords)
    if call.name in ("mean", "norm", "std"):
        result = result._replace(dtype=v.SOME_FLOAT)
    if "dim" in call.keywords or call.name not in ("norm", "std"):  # Their first option is another.
        result = result._replace(extent=_rows_kept(call))
    return result._replace(kind=v.MASK) if call.name in ("any", "all") and is_partial else result


def _rows_kept(call: Call) -> Extent:
    """The extent of a reduction. One along a later dimension leaves a result for each row."""
    along = (call.keywords.get("dim") or next(iter(call.others), v.NONE)).constant
    length = call.subject.extent.length
    is_later = type(along) is int and (along > 0 or (along == -1 and call.name == "argmax"))
    return Extent(length) if is_later and call.subject.kind in v.TENSORS and length.varies else SOME


@handler
def do_fill(call: Call) -> Value:
    old = call.subject
    sources = call.args if call.name in ("fill_", "copy_", "set_", "zero_") else call.operands
    is_copy = call.name == "copy_"
    written = v.derived(as_written(each, call.site) if is_copy else each for each in sources)
    extent = old.extent._replace(additions=old.extent.additions + 1)
    new = old._replace(
        content=written.content,
        kind=old.kind or v.TENSOR,
        sample=_sole_number(call.at(0)) if call.name == "fill_" else _FILLS.get(call.name),
        extent=extent,
        graph=graph.join(old.graph, written.graph),
    )
    return write_in_place(call.frame, old, new, call.site)


@handler
def do_choose_token(call: Call) -> Value:
    content = subject_of(call).content
    return Value(
        content.plus(TOKEN if content.traits & variation.OUTPUT else 0),
        v.TENSOR,
        extent=_rows_kept(call) if call.name == "argmax" else SOME,
        graph=graph.DETACHED if call.name == "argmax" else call.subject.graph,
        dtype="int64" * (call.name == "argmax"),
    )


@handler
def do_sample(call: Call) -> Value:
    weights = call.subject
    inner = call.with_args(())
    content = variation.join(v.contents(as_tensor(weights, call.site)), draw(inner, "torch"))
    is_token = content.traits & variation.OUTPUT
    count = call.keywords.get("num_samples") or next(iter(call.others), v.PLAIN)
    is_counted = call.name == "multinomial" and count.constant != 1
    return Value(
        content.plus(TOKEN if is_token else 0),
        v.TENSOR,
        extent=sized(call, count, "this many are drawn") if is_counted else SOME,
        dtype="int64" * (call.name == "multinomial"),
    )


@handler
def do_is_tensor(call: Call) -> Value:
    given = call.at(0)
    return v.FALSE if closed(given.literals) and not given.refs else v.FLAG


@handler
def do_tree_map(call: Call) -> Value:
    return mapped(call.at(1), lambda leaf: call.invoke(call.at(0), leaf))
