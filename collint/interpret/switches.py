"""Each rank's own flags, which tell a library to stop, save, evaluate or reduce gradients."""

from __future__ import annotations

from dataclasses import replace

from collint.domain import values as v
from collint.domain import variation
from collint.domain.effects import SWITCH, Choice, Effect, Effects, Invoke, Operation
from collint.domain.groups import WORLD
from collint.domain.values import Value
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.frontend.names import last_name
from collint.index.symbols import Class
from collint.interpret.branches import branch
from collint.interpret.frame import PROCESS, Frame
from collint.interpret.truth import truth

AGREED_SWITCH = "agreed switch"
"""Owns a cell for each flag that a function makes agree, from which its callers learn of that."""
GRADIENT_SYNC = (PROCESS, "<grad sync>")


def set_gradient_sync(frame: Frame, flag: Value, site: Site) -> None:
    content = flag.content.through(site, "this decides whether gradients are reduced")
    frame.write(GRADIENT_SYNC, flag._replace(content=content))


def set_switch(frame: Frame, target: n.Attribute, owner: Value, value: Value, site: Site) -> None:
    """Setting one counts as the collectives that the framework then issues, or leaves out."""
    name = f"{last_name(target.value)}.{target.name}"
    program = frame.machine.program
    section = program.specs.listed["@switches"].get(name)
    if section is None or section.partition(".")[0] not in program.libraries(frame.module):
        return
    own = (obj.cls for obj in owner.objects if isinstance(obj.cls, Class))
    if any(all(isinstance(base, Class) for base in program.lineage(cls)) for cls in own):
        return  # The project has its own, and so its own loop that reads it.
    if value.content.traits & variation.SYNCED and not value.content.varies:
        frame.write((AGREED_SWITCH, name), v.TRUE)
        forget_switch(frame, name)
        return
    operation = Operation(SWITCH, WORLD, site, name)
    branch(
        frame,
        truth(frame, value._replace(kind=v.NUMBER), site),
        lambda: frame.effects.append(operation),
    )


def forget_switch(frame: Frame, name: str) -> None:
    """The ranks have now agreed on the flag, so that how each had set it no longer matters."""
    frame.effects[:] = _without(tuple(frame.effects), name)


def _without(effects: Effects, name: str, depth: int = 0) -> Effects:
    kept: list[Effect] = []
    for each in effects:
        if isinstance(each, Choice):
            then, orelse = (_without(arm, name, depth) for arm in (each.then, each.orelse))
            kept.append(each._replace(then=then, orelse=orelse))
        elif isinstance(each, Invoke) and not depth:
            kept.append(replace(each, body=_without(each.body, name, depth + 1)))
        elif not (isinstance(each, Operation) and each.kind == SWITCH and each.name == name):
            kept.append(each)
    return tuple(kept)
