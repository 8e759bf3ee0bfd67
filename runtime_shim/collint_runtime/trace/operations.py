"""What each `c10d` operator is called, and which of its arguments the ranks must share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from .private_torch import reduction_code

Fields = tuple[tuple[str, object], ...]


class Operation(NamedTuple):
    name: str
    shared: str | None = None
    """The tensor argument whose dtype and sizes are the same on every rank of a correct call."""
    needs_everyone: bool = False
    """No rank can finish it before all have started. A broadcast's root, for one, may."""


# The list forms of all_gather and reduce_scatter let each rank's own part differ in size, so
# it is the list that is compared.
OPERATIONS = {
    "allreduce_": Operation("all_reduce", "tensors", True),
    "allreduce_coalesced_": Operation("all_reduce_coalesced", "tensors", True),
    "allgather_": Operation("all_gather", "output_tensors", True),
    "_allgather_base_": Operation("all_gather_into_tensor", "input_tensor", True),
    "allgather_coalesced_": Operation("all_gather_coalesced", "input_list", True),
    "allgather_into_tensor_coalesced_": Operation(
        "all_gather_into_tensor_coalesced", "inputs", True
    ),
    "reduce_scatter_": Operation("reduce_scatter", "input_tensors"),
    "_reduce_scatter_base_": Operation("reduce_scatter_tensor", "input_tensor", True),
    "reduce_scatter_tensor_coalesced_": Operation(
        "reduce_scatter_tensor_coalesced", "inputs", True
    ),
    "broadcast_": Operation("broadcast", "tensors"),
    "reduce_": Operation("reduce", "tensors"),
    "gather_": Operation("gather", "input_tensors"),
    "scatter_": Operation("scatter", "output_tensors"),
    "alltoall_": Operation("all_to_all", "input_tensors"),
    "alltoall_base_": Operation("all_to_all_single", "input"),
    "barrier": Operation("barrier", None, True),
    "monitored_barrier_": Operation("monitored_barrier"),
    "send": Operation("send", "tensors"),
    "recv_": Operation("recv", "tensors"),
    "recv_any_source_": Operation("recv", "tensors"),
}

_INTEGER_FIELDS = {"root_rank": "root", "dst": "peer", "src": "peer", "tag": "tag"}
_REDUCTIONS = {
    value.value: name.lower() for name, value in dist.ReduceOp.RedOpType.__members__.items()
}


def describer(
    operator: str, names: Sequence[str]
) -> Callable[[Sequence[Any], dist.ProcessGroup, bool], Fields | None]:
    """Build the function that turns one call's arguments into the fields of its record.

    That function also takes the group and whether this is the main thread. It returns None for a
    call on meta tensors, which a compiler makes while tracing and which communicates nothing.
    """
    operation = OPERATIONS[operator]
    shared = names.index(operation.shared) if operation.shared else None
    reduction = names.index("reduce_op") if "reduce_op" in names else None
    asynchronous = names.index("async_op") if "async_op" in names else None
    integers = [
        (_INTEGER_FIELDS[name], i) for i, name in enumerate(names) if name in _INTEGER_FIELDS
    ]
    exchange = _EXCHANGES.get(operator)

    def describe(arguments: Sequence[Any], group: dist.ProcessGroup, main: bool) -> Fields | None:
        fields: list[tuple[str, object]] = [("op", operation.name)]
        blocks = True
        if shared is not None and (tensors := _flatten(arguments[shared])):
            if tensors[0].is_meta:
                return None
            fields.append(("dtype", str(tensors[0].dtype).removeprefix("torch.")))
            if exchange:
                fields += exchange(dict(zip(names, arguments, strict=False)), group.size())
            else:
                sizes = tuple([tensor.numel() for tensor in tensors])
                blocks = any(sizes) and tensors[0].is_cpu  # A device's backend only enqueues.
                fields.append(("sizes", _shorten(sizes) if operator in _PER_RANK else sizes))
        if reduction is not None:
            fields.append(("reduction", _REDUCTIONS.get(reduction_code(arguments[reduction]))))
        for field, position in integers:
            fields.append((field, arguments[position]))
        if (
            main
            and blocks
            and operation.needs_everyone
            and asynchronous is not None
            and asynchronous < len(arguments)
            and not arguments[asynchronous]
        ):
            fields.append(("blocking", True))
        return tuple(fields)

    return describe


def _flatten(value: Any) -> list[torch.Tensor]:
    if not isinstance(value, list):
        return [value]
    if value and isinstance(value[0], list):
        return [tensor for inner in value for tensor in inner]
    return value


def _shorten(per_rank: Sequence[int]) -> tuple[int, ...]:
    """One number stands for all ranks where they are equal, so records do not grow with the job."""
    return tuple(per_rank[:1] if len(set(per_rank)) == 1 else per_rank)


def _list_exchange(arguments: dict[str, Any], members: int) -> Fields:
    return (
        ("sends", _shorten([tensor.numel() for tensor in arguments["input_tensors"]])),
        ("receives", _shorten([tensor.numel() for tensor in arguments["output_tensors"]])),
    )


def _split_exchange(arguments: dict[str, Any], members: int) -> Fields:
    def elements(tensor: torch.Tensor, splits: Sequence[int]) -> tuple[int, ...]:
        if not splits:
            return (tensor.numel() // members,)
        return _shorten([rows * tensor.shape[1:].numel() for rows in splits])

    return (
        ("sends", elements(arguments["input"], arguments["input_split_sizes"])),
        ("receives", elements(arguments["output"], arguments["output_split_sizes"])),
    )


_PER_RANK = frozenset({"allgather_", "reduce_scatter_"})
_EXCHANGES = {"alltoall_": _list_exchange, "alltoall_base_": _split_exchange}
