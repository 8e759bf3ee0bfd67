"""Find out at run time how a model is sharded, without importing the library that did it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from ._channel import Channel, Group, is_distributed, open_channel
from ._devices import compute_device
from ._modules import as_module

T = TypeVar("T")

_FSDP1 = "FullyShardedDataParallel"
_FSDP2 = "FSDPModule"
# FSDP2 lived in the second package before torch 2.6.
_FSDP_PACKAGES = ("torch.distributed.fsdp", "torch.distributed._composable.fsdp")


def voters(
    group: Group, model: object, forward_only: bool, device: torch.device | None = None
) -> Channel | None:
    """Reach the ranks of `group`, else those that `model` ties to this one, else all."""
    if model is None or not is_distributed():
        return open_channel([group], device)
    module = as_module(model)
    if module is None:
        return None if group is None else open_channel([group], device)
    return channel_for(module, group, gradients=not forward_only)


def channel_for(model: nn.Module, group: Group, *, gradients: bool = False) -> Channel | None:
    """Reach the ranks whose forwards, or backwards too, must match this one's, if there are any."""
    if not is_distributed():
        return None
    if group is not None:
        return open_channel([group], compute_device(model))
    groups = [*_shard_groups(model), *(_replica_groups(model) if gradients else ())]
    return open_channel(_dimensions(groups), compute_device(model))


def _dimensions(groups: Iterable[dist.ProcessGroup]) -> list[dist.ProcessGroup]:
    """Drop each group that another contains. The rest must cross at this rank, as in a mesh."""
    by_members: dict[frozenset[int], dist.ProcessGroup] = {}
    for group in dict.fromkeys(groups):
        by_members.setdefault(frozenset(dist.get_process_group_ranks(group)), group)
    widest = [ranks for ranks in by_members if not any(ranks < other for other in by_members)]
    if any(len(one & other) > 1 for one, other in combinations(widest, 2)):
        raise ValueError(
            "parts of this model are sharded over groups that overlap, and none of those contains "
            "the rest; pass group= with one that does"
        )
    return [by_members[ranks] for ranks in widest]


def is_sharded(module: nn.Module) -> bool:
    return next(_shard_groups(module), None) is not None


def is_fsdp(module: nn.Module) -> bool:
    return isinstance(module, (*_from_fsdp(_FSDP1), *_from_fsdp(_FSDP2)))


def with_root_gathered(model: Any, work: Callable[[], T], *, calls_root: bool) -> T:
    """Run `work` with the parameters of an FSDP root available.

    FSDP gathers them in the root's forward. `generate` never goes through an FSDP1 wrapper, and
    misses an FSDP2 root when that is an adapter, or when it calls an encoder directly.
    """
    if isinstance(model, _from_fsdp(_FSDP1)):
        # The caller may have summoned them, or left them gathered by an earlier forward.
        if model.training_state.name == "IDLE" and _root_is_sharded(model):
            with model.summon_full_params(model, recurse=False, writeback=False):
                return work()
    elif isinstance(model, _from_fsdp(_FSDP2)) and not calls_root:
        # The result travels in a list, where FSDP's casting of outputs cannot reach it.
        results: list[T] = []
        model._collint_work = lambda _: results.append(work())
        try:
            _from_fsdp("register_fsdp_forward_method")[0](model, "_collint_work")
            model._collint_work(None)
        finally:
            del model._collint_work
        return results[0]
    return work()


def _root_is_sharded(fsdp1: Any) -> bool:
    """Summoning gives full precision, so it would change a call that already worked without."""
    handle = fsdp1._handle
    if handle is None:
        return False
    never_run = fsdp1._is_root is None
    return bool(never_run or handle._use_orig_params or handle.needs_unshard())


def _from_fsdp(name: str) -> tuple[Any, ...]:
    """Look `name` up in the FSDP packages. If none is imported, no model can be using them."""
    packages = (sys.modules.get(package) for package in _FSDP_PACKAGES)
    return tuple(getattr(package, name) for package in packages if hasattr(package, name))


def _shard_groups(model: nn.Module) -> Iterator[dist.ProcessGroup]:
    """Yield the group of every all-gather that a forward may issue."""
    fsdp1, fsdp2 = _from_fsdp(_FSDP1), _from_fsdp(_FSDP2)
    module: Any
    for module in model.modules():
        if isinstance(module, fsdp1):
            if module.sharding_strategy.name != "NO_SHARD":
                yield module.process_group
        elif isinstance(module, fsdp2):
            yield from _mesh_groups(module, "shard_process_group")
        for parameter in module.parameters(recurse=False):
            if hasattr(parameter, "ds_process_group"):  # DeepSpeed sets it under ZeRO-3 only.
                yield parameter.ds_process_group


def _replica_groups(model: nn.Module) -> Iterator[dist.ProcessGroup]:
    """Yield the groups that only a backward pass uses, to average gradients."""
    fsdp1, fsdp2 = _from_fsdp(_FSDP1), _from_fsdp(_FSDP2)
    for module in model.modules():
        if isinstance(module, fsdp2):
            yield from _mesh_groups(module, "replicate_process_group")
            continue
        is_wrapper = isinstance(module, (nn.parallel.DistributedDataParallel, *fsdp1))
        # The last is a DeepSpeed engine's, at any stage.
        names = ("process_group", "_inter_node_pg") if is_wrapper else ("seq_data_parallel_group",)
        yield from filter(None, map(vars(module).get, names))


def _mesh_groups(fsdp2: Any, name: str) -> Iterator[dist.ProcessGroup]:
    # Private, but the public view will not do: gathered parameters name no mesh.
    state = fsdp2._get_fsdp_state()
    units = getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
    for unit in filter(None, units):
        if hasattr(unit.mesh_info, name):
            yield getattr(unit.mesh_info, name)
