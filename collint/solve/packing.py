"""Turns what units find into bytes and back."""

from __future__ import annotations

import io
import pickle
import sys
from enum import Enum
from functools import cache
from importlib import import_module
from typing import Any

from collint.domain.effects import Invoke

_HOMES = ("collint.domain.", "collint.interpret.", "collint.judge.", "collint.solve.")


@cache
def _names() -> dict[int, tuple[str, str]]:
    """The domains' named values, which code tells by identity."""
    return {
        id(value): (module, name)
        for module in sorted(sys.modules)
        if module.startswith(_HOMES[0])
        for name, value in vars(sys.modules[module]).items()
        if name.isupper() and isinstance(value, tuple)
    }


def _constant(module: str, name: str) -> object:
    found = _member(module, name)
    if not isinstance(found, tuple):
        raise pickle.UnpicklingError(f"{module}.{name} is not a constant")
    return found


@cache
def _member(module: str, name: str) -> object:
    return vars(import_module(module)).get(name) if module.startswith(_HOMES) else None


class _Packer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        name = _names().get(id(value))
        return NotImplemented if name is None else (_constant, name)


class _DataOnly(pickle.Unpickler):
    """A cache can be shared, so what is in it must not be able to name code to run."""

    def find_class(self, module: str, name: str) -> Any:
        found = _member(module, name)
        is_data = isinstance(found, type) and issubclass(found, tuple | Enum | Invoke)
        if not is_data and found is not _constant:
            raise pickle.UnpicklingError(f"{module}.{name} is not plain data")
        return found


def pack(value: object) -> bytes:
    stream = io.BytesIO()
    _Packer(stream, pickle.HIGHEST_PROTOCOL).dump(value)
    return stream.getvalue()


def unpack(data: bytes) -> Any:
    return _DataOnly(io.BytesIO(data)).load()
