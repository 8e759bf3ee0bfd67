"""Changes in place. A value is replaced wherever the running function can see that very value."""

from __future__ import annotations

from collint.domain.budgets import MAX_NESTING
from collint.domain.leaves import mapped
from collint.domain.objects import ELEMENT
from collint.domain.values import Value
from collint.domain.witness import Site
from collint.index.symbols import Class
from collint.interpret.frame import Frame
from collint.interpret.wrapping import SOME_PART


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


def replaced(value: Value, old: Value, new: Value, depth: int = 0) -> Value:
    if value is old:
        return new
    if depth >= MAX_NESTING:
        return value
    if value.items:
        items = [replaced(item, old, new, depth + 1) for item in value.items]
        if any(a is not b for a, b in zip(items, value.items, strict=True)):
            return value._replace(items=tuple(items))
    if value.entries:
        entries = [(key, replaced(item, old, new, depth + 1)) for key, item in value.entries]
        if any(a[1] is not b[1] for a, b in zip(entries, value.entries, strict=True)):
            return value._replace(entries=tuple(entries))
    if value.elem and (elem := replaced(value.elem, old, new, depth + 1)) is not value.elem:
        return value._replace(elem=elem)
    return value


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


def doubt_fields(frame: Frame, value: Value, site: Site) -> None:
    """Some fields of an object have been made to agree, and it is not known which."""

    def doubted(leaf: Value) -> Value:
        if not leaf.content.varies or "rank" in leaf.notes:
            return leaf
        content = leaf.content.doubted(site, "this may make it equal")
        return leaf._replace(content=content, sample=None)

    for obj in value.objects:
        while obj.parent is not None and obj.name in (ELEMENT, SOME_PART, "__dict__"):
            obj = obj.parent
        if isinstance(obj.cls, Class):
            for cell in [each for each in frame.visible_cells() if each[0] is obj]:
                held = frame.read(cell)
                if held is not None and (changed := mapped(held, doubted)) != held:
                    frame.write(cell, changed)
