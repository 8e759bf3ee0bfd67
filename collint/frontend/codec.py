"""Turns the IR into bytes and back. Each function is packed apart, and unpacked when first read."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

from collint.frontend import nodes


class _NodesOnly(pickle.Unpickler):
    """A cache can be shared, so what is in it must not be able to name code to run."""

    def find_class(self, module: str, name: str) -> Any:
        found = getattr(nodes, name, None) if module == nodes.__name__ else None
        if not (isinstance(found, type) and issubclass(found, tuple)):
            raise pickle.UnpicklingError(f"{module}.{name} is not part of the IR")
        return found


def _load(data: bytes) -> Any:
    return _NodesOnly(io.BytesIO(data)).load()


class PackedFunctions(Mapping[str, nodes.Function]):
    def __init__(self, packed: dict[str, bytes]) -> None:
        self.packed = packed
        self._loaded: dict[str, nodes.Function] = {}

    def __getitem__(self, key: str) -> nodes.Function:
        if key not in self._loaded:
            self._loaded[key] = _load(self.packed[key])
        return self._loaded[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.packed)

    def __len__(self) -> int:
        return len(self.packed)


def pack_module(module: nodes.Module) -> bytes:
    packed: Any = {key: pickle.dumps(function) for key, function in module.functions.items()}
    return pickle.dumps(module._replace(functions=packed))


def unpack_module(data: bytes) -> nodes.Module:
    module = _load(data)
    whole: nodes.Module = module._replace(functions=PackedFunctions(module.functions))
    return whole


def pack_layout(layout: nodes.Layout) -> bytes:
    return pickle.dumps(layout)


def unpack_layout(data: bytes) -> nodes.Layout:
    layout: nodes.Layout = _load(data)
    return layout
