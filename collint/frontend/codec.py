"""Turns the IR into bytes and back. Each function is packed apart, and unpacked when first read."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterator, Mapping
from functools import cached_property
from hashlib import blake2b
from typing import Any

from collint.frontend import nodes

_DIGEST_BYTES = 16


class _NodesOnly(pickle.Unpickler):
    """A cache can be shared, so what is in it must not be able to name code to run."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("builtins", "frozenset"):
            return frozenset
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


class _Sorted(tuple[str, ...]):
    """Is packed as a set would be, but to the same bytes in every process."""

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return frozenset, (sorted(self),)


def _pack_function(function: nodes.Function) -> bytes:
    sets: Any = {
        "local_names": _Sorted(function.local_names),
        "captured": _Sorted(function.captured),
    }
    return pickle.dumps(function._replace(**sets))


def _packed_functions(module: nodes.Module) -> dict[str, bytes]:
    if isinstance(module.functions, PackedFunctions):
        return module.functions.packed
    return {key: _pack_function(function) for key, function in module.functions.items()}


def pack_module(module: nodes.Module) -> bytes:
    packed: Any = _packed_functions(module)
    return pickle.dumps(module._replace(functions=packed))


def unpack_module(data: bytes) -> nodes.Module:
    module = _load(data)
    whole: nodes.Module = module._replace(functions=PackedFunctions(module.functions))
    return whole


class Packed:
    """A module's IR as bytes, behind two digests that neither comments nor layout affect."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.digest = data[:_DIGEST_BYTES]
        self.shape = data[_DIGEST_BYTES : 2 * _DIGEST_BYTES]
        """The digest of all but the functions' own code and the names in it."""

    @classmethod
    def of(cls, module: nodes.Module) -> Packed:
        functions: Any = _packed_functions(module)
        heads = [(key, each[:4]) for key, each in module.outlines.items()]
        top = sorted(module.outlines[nodes.TOP_LEVEL].mentions)
        rest = [sorted(each) if isinstance(each, frozenset) else each for each in module[2:]]
        shape = _digest(ascii((heads, top, rest)).encode())
        bodies = (_function_digest(module.outlines[key], data) for key, data in functions.items())
        data = pickle.dumps(module._replace(functions=functions))
        return cls(_digest(shape + b"".join(bodies)) + shape + data)

    @cached_property
    def tree(self) -> nodes.Module:
        return unpack_module(self.data[2 * _DIGEST_BYTES :])

    def function_digest(self, key: str) -> bytes:
        return _function_digest(self.tree.outlines[key], _packed_functions(self.tree)[key])


def _function_digest(outline: nodes.Outline, code: bytes) -> bytes:
    parts = [sorted(each) if isinstance(each, frozenset) else each for each in outline]
    return _digest(ascii(parts).encode() + code)


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=_DIGEST_BYTES).digest()


def unpack_node(data: bytes) -> object:
    return _load(data)


def pack_layout(layout: nodes.Layout) -> bytes:
    return pickle.dumps(layout)


def unpack_layout(data: bytes) -> nodes.Layout:
    layout: nodes.Layout = _load(data)
    return layout
