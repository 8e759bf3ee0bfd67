"""Find out at run time how a model is sharded, without importing the library that did it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch.distributed as dist
from torch import nn

from ._channel import Channel, Group, is_distributed, open_channel

T = TypeVar("T")

_FSDP1 = "FullyShardedDataParallel"
_FSDP2 = "FSDPModule"
# FSDP2 lived in the second package before torch 2.6.
_FSDP_PACKAGES = ("torch.distributed.fsdp", "torch.distributed._composable.fsdp")


def as_module(model: object) -> nn.Module | None:
    """Return `model`, or for a plain object the modules that it holds, if it holds any."""
    if isinstance(model, nn.Module):
        return model
    held = [part for part in getattr(model, "__dict__", {}).values() if isinstance(part, nn.Module)]
    return nn.ModuleList(held) if held else None


def channel_for(model: nn.Module, group: Group) -> Channel | None:
    """Reach the ranks whose forwards must match this one's. None means that there are none."""
    if not is_distributed():
        return None
    if group is not None:
        return open_channel(group)
    groups = list(dict.fromkeys(_shard_groups(model)))
    if not groups:
        return None
    members = [set(dist.get_process_group_ranks(each)) for each in groups]
    everyone = set().union(*members)
    if everyone not in members:
        raise ValueError(
            "parts of this model are sharded over different groups, and none of those contains "
            "the rest; pass group= with one that does"
        )
    return open_channel(groups[members.index(everyone)])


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
            # Private, but the public view will not do: gathered parameters name no mesh.
            state = module._get_fsdp_state()
            units = getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
            for unit in filter(None, units):
                if hasattr(unit.mesh_info, "shard_process_group"):
                    yield unit.mesh_info.shard_process_group
        for parameter in module.parameters(recurse=False):
            if hasattr(parameter, "ds_process_group"):  # DeepSpeed sets it under ZeRO-3 only.
                yield parameter.ds_process_group
