"""One unknown object stands for all the items of a container. Those picked by name are told apart.

Otherwise to wrap one model of a list or a table would wrap them all.
"""

from __future__ import annotations

from collint.domain.groups import Group, mixed
from collint.domain.values import Value
from collint.interpret.frame import Frame
from collint.interpret.outside import is_opaque
from collint.interpret.wrapping import in_place


def told_apart(frame: Frame, item: Value, key: object) -> Value:
    """The item under a literal key or position. What was done to all of them holds for it too."""
    if not is_opaque(item):
        return _of_any_family(item)
    every = item.objects[0]
    if every.is_touched:
        is_wrapped = any(each.reach != "part" for each in in_place(frame, item))
        if is_wrapped or not any(each.is_touched for each in every.picks.values()):
            return item
    return item._replace(refs=(every.pick(key),))


def _of_any_family(item: Value) -> Value:
    """Groups that one line makes, and that are then picked by name, lie along different axes."""
    if item.elem is not None:
        inner = _of_any_family(item.elem)
        return item if inner is item.elem else item._replace(elem=inner)
    if not any(type(ref) is Group for ref in item.refs):
        return item
    return item._replace(refs=tuple(mixed(ref) if type(ref) is Group else ref for ref in item.refs))
