"""Changes in place. A value is replaced wherever the running function can see that very value."""

from __future__ import annotations

from collections.abc import Sequence

from collint.domain import graph
from collint.domain.budgets import MAX_NESTING
from collint.domain.objects import ELEMENT
from collint.domain.values import TENSOR, TUPLE, Value
from collint.domain.variation import GIVEN, UNIFORM, Variation
from collint.domain.witness import Site
from collint.interpret.frame import Frame


def mutate(frame: Frame, old: Value, new: Value) -> bool:
    """Returns whether anything held `old`."""
    if new is old:
        return True
    found = False
    variables = frame.variables
    for name, value in variables.items():
        if value is old or value.items or value.entries or value.elem:
            changed = replaced(value, old, new)
            if changed is not value:
                variables[name], found = changed, True
    for cell in frame.touched:
        held = frame.cells.get(cell) or frame.reads.get(cell)
        if held is not None and (changed := replaced(held, old, new)) is not held:
            frame.write(cell, changed)
            found = True
    if not found and len(old.refs) == 1:
        for obj in old.objects:
            if obj.parent is not None and obj.name != ELEMENT:
                obj.parent.touch()
                frame.write((obj.parent, obj.name), new)
                frame.machine.assigned_names.add(obj.name)
                found = True
    return found


def write_in_place(frame: Frame, old: Value, new: Value, site: Site) -> Value:
    """What is written into a view is written into a part of its base. Returns the view."""
    base = old.base
    whole = base and partly_written(base, new.content, site)
    if whole and new.graph is not old.graph:
        whole = whole._replace(graph=graph.join(whole.graph, new.graph))
    view = new if whole is base else new._replace(base=whole)
    mutate(frame, old, view)
    if base and whole:
        mutate(frame, base, whole)
        _move_views(frame, base, whole, UNIFORM, site)
    elif old.kind == TENSOR and new.content.level > old.content.level:
        _move_views(frame, old, new, new.content.doubted(site, "this may write into it"), site)
    return view


def _move_views(frame: Frame, old: Value, new: Value, written: Variation, site: Site) -> None:
    """The views that were taken earlier are views of the changed tensor."""
    for each in [view for view in frame.variables.values() if view.base is old is not new]:
        mutate(frame, each, partly_written(each, written, site)._replace(base=new))


def partly_written(tensor: Value, written: Variation, site: Site) -> Value:
    """A tensor, of which a part that may be all of it has been written."""
    is_less_sure = written.level > max(tensor.content.level, GIVEN)
    content = written if is_less_sure else tensor.content.overwritten(written, site)
    return tensor if content is tensor.content else tensor._replace(content=content, sample=None)


def _holds(value: Value, part: Value, depth: int = 0) -> bool:
    """It avoids generators, as it looks through every variable at each change in place."""
    if value is part or depth >= MAX_NESTING:
        return value is part
    for item in value.items or ():
        if _holds(item, part, depth + 1):
            return True
    for _, item in value.entries or ():
        if _holds(item, part, depth + 1):
            return True
    return value.elem is not None and _holds(value.elem, part, depth + 1)


def replaced(value: Value, old: Value, new: Value, depth: int = 0) -> Value:
    if value is old:
        return new
    if not _holds(value, old, depth):
        return value

    def inner(part: Value) -> Value:
        return replaced(part, old, new, depth + 1)

    return value._replace(
        items=value.items and tuple(map(inner, value.items)),
        entries=value.entries and tuple((key, inner(item)) for key, item in value.entries),
        elem=value.elem and inner(value.elem),
    )


def write_back(frame: Frame, actual: Value, before: Value, after: Value) -> None:
    """Do to a caller's argument what the callee did to its copy, `before`."""
    if after is before or after == before:
        return
    ours, theirs, given = (list(each.parts()) for each in (before, after, actual))
    is_same_shell = before._replace(items=after.items, entries=after.entries, elem=after.elem)
    is_done = mutate(frame, actual, after.fresh()) and is_same_shell != after
    if not is_done and len(ours) == len(theirs) == len(given):
        for part in zip(given, ours, theirs, strict=True):
            write_back(frame, *part)


def handed_back(result: Value, given: Sequence[Value], actual: Sequence[Value | None]) -> Value:
    """A result, alone or in a tuple, shares the storage of an argument that it comes from."""
    if result.kind == TUPLE and result.items:
        return result._replace(items=tuple(handed_back(e, given, actual) for e in result.items))
    if result.content.varies:
        source = result.base or result
        for own, argument in zip(given, actual, strict=False):
            if own is source and argument is not None:
                return result.perhaps_viewing(argument)
    return result
