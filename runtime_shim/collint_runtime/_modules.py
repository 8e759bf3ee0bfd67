"""Find the modules behind whatever a program calls as its model."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable, Iterator

from torch import nn

_DEEPEST = 3  # A partial of a method of an object that holds a list. Also ends a cycle.


def as_module(model: object) -> nn.Module | None:
    """Return `model`, or the modules that it holds, if it holds any."""
    if isinstance(model, nn.Module):
        return model
    held = list(dict.fromkeys(_held(model, _DEEPEST)))
    return nn.ModuleList(held) if held else None


def _held(value: object, depth: int) -> Iterator[nn.Module]:
    if isinstance(value, nn.Module):
        yield value
        return
    parts: Iterable[object]
    if isinstance(value, functools.partial):
        parts = (value.func, *value.args, *value.keywords.values())
    elif inspect.ismethod(value):
        parts = (value.__self__,)
    elif inspect.isfunction(value):
        parts = _free_variables(value)
    elif isinstance(value, list | tuple | dict):
        members = value.values() if isinstance(value, dict) else value
        parts = [each for each in members if isinstance(each, nn.Module)]
    else:
        attributes = getattr(value, "__dict__", {}).values()
        parts = [each for each in attributes if isinstance(each, nn.Module | functools.partial)]
    for part in parts if depth else ():
        yield from _held(part, depth - 1)


def _free_variables(function: object) -> list[object]:
    try:
        found = inspect.getclosurevars(function)  # type: ignore[arg-type]
    except ValueError:  # A variable of the enclosing function is not assigned yet.
        return []
    # `getclosurevars` may list globals in hash order, which differs by rank.
    return [value for _, value in sorted({**found.globals, **found.nonlocals}.items())]
