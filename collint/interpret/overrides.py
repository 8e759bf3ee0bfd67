"""Defaults that a file or a command line overrides in bulk, under names that are not known."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.index.symbols import Class
from collint.interpret.frame import Frame
from collint.interpret.names import stand_in_for
from collint.interpret.static import weakened


def override_fields(frame: Frame, owner: Value) -> None:
    """Those of a config and of its sections. Any other object only loses its own constants."""
    roots = {obj.parent if obj.name == "__dict__" and obj.parent else obj for obj in owner.objects}
    for obj in roots:
        obj.is_open = True
    configs = {obj for obj in roots if (obj.is_touched or obj.is_built) and _is_a_record(obj)}
    for cell in list(frame.visible_cells()) if configs else ():
        section, name = cell
        if type(section) is Object and name.isidentifier() and _is_a_record(section):
            is_inside = not configs.isdisjoint((section, *section.holders()))
            if is_inside and (held := frame.read(cell)) is not None:
                frame.write(cell, weakened(held, section.child(name)))


def override_globals(frame: Frame) -> None:
    module = frame.module
    for cell in [each for each in frame.visible_cells() if each[0] is module]:
        if (held := frame.read(cell)) is not None and held.constant is not OTHER:
            frame.write(cell, v.opaque(stand_in_for(frame, module, cell[1])))


def _is_a_record(obj: Object) -> bool:
    """A namespace, an unknown library's node, or an instance of a class that declares fields."""
    cls = obj.cls
    return cls is None or (isinstance(cls, Class) and "__init__" not in cls.methods)
