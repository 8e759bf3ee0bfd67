"""The handlers that specs can name under `does`."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from pathlib import Path

from collint.interpret.interpreter import Handler

_HANDLERS: dict[str, Handler] = {}


def handler(function: Handler) -> Handler:
    """Register `do_name` as `name`."""
    name = function.__name__.removeprefix("do_")
    if _HANDLERS.setdefault(name, function) is not function:
        raise ValueError(f"two handlers are named {name}")
    return function


@cache
def handlers() -> dict[str, Handler]:
    for path in sorted(Path(__file__).parent.glob("*/[!_]*.py")):
        import_module(f"{__package__}.{path.parent.name}.{path.stem}")
    return _HANDLERS
