"""Operators and conversions that a class of the project defines for itself."""

from __future__ import annotations

from collint.domain.values import Value
from collint.domain.witness import Site
from collint.index.symbols import Class
from collint.interpret.calls import call_method
from collint.interpret.frame import Frame

OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "|": "or", "&": "and"}
ORDERS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
AS_TEXT = ("str", "repr")


def special(
    frame: Frame, value: Value, names: tuple[str, ...], site: Site, *args: Value
) -> Value | None:
    """Call the first of these special methods that the class of all the value's objects has."""
    classes = {getattr(ref, "cls", None) for ref in value.refs}
    cls = classes.pop() if len(classes) == 1 else None
    if not isinstance(cls, Class) or not value.objects:
        return None
    for name in names:
        if frame.machine.program.method(cls, f"__{name}__") is not None:
            return call_method(frame, value, f"__{name}__", site, *args)
    return None
