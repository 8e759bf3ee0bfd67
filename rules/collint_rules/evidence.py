"""Builds the chain of evidence: what varies, what communicates, and what the others do instead."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from collint.domain.effects import BACKWARD, FORWARD, SWITCH, UNSEEN
from collint.domain.witness import Site, Step
from collint.judge.comparison import OTHER_WEIGHTS
from collint.judge.partings import Parting
from collint.judge.stretches import Reach
from collint.report import Evidence
from collint_rules.files import Files, line_of
from collint_rules.queries import is_while_test

_PHRASES = {FORWARD: "a forward pass", BACKWARD: "a backward pass"}
_NOTES = {
    FORWARD: "{}(...) runs the model, which communicates",
    BACKWARD: "{}() reduces the gradients across ranks",
    SWITCH: "each rank's trainer obeys its own {}, and they do not compare them",
    UNSEEN: "{}(...) could not be followed",
}
_EXITS = {
    "continue": "`continue` skips the rest of this pass",
    "break": "`break` leaves the loop",
    "return": "`return` leaves the function",
    "exit": "the process ends here",
}


def phrase(reach: Reach) -> str:
    """The collective, as a message names it."""
    operation = reach.operation
    if operation.kind == SWITCH:
        return f"the step that {operation.name} switches on"
    which = f"`{operation.part}`" if operation.part else "this model"
    plain = _PHRASES.get(operation.kind, operation.name)
    return f"{plain} of {which}" if OTHER_WEIGHTS in reach.tags else plain


def chain(parting: Parting, topics: tuple[str, str], files: Files) -> tuple[Evidence, ...]:
    """One link for each line. A line that plays several parts has all their notes."""
    links: dict[tuple[str, int], Evidence] = {}
    for topic, (site, note) in steps(parting, topics):
        place = (site.path, line_of(files, site))
        known = links.setdefault(place, Evidence(*place, note, topic))
        if note not in known.note:
            links[place] = replace(known, note=f"{known.note}; {note}")
    return tuple(links.values())


def steps(parting: Parting, topics: tuple[str, str]) -> Iterator[tuple[str, Step]]:
    varies, communicates = topics
    yield from ((varies, step) for step in parting.variation.witness)
    if parting.exit is not None and not is_while_test(parting):
        yield varies, Step(parting.exit.site, _EXITS[parting.exit.kind])
    yield from ((communicates, step) for step in _collective(parting.reach))
    other = parting.instead
    if (
        other is not None
        and other.operation.kind != UNSEEN
        and _where(other) != _where(parting.reach)
    ):
        note = f"enter {phrase(other)} while the rest wait in {phrase(parting.reach)}"
        yield "the other ranks", Step(other.operation.site, note)


def _where(reach: Reach) -> tuple[Site, Site]:
    return reach.site, reach.operation.site


def _collective(reach: Reach) -> Iterator[Step]:
    operation = reach.operation
    name, kind = operation.name, operation.kind
    if reach.trail:
        yield Step(reach.site, " -> ".join([*(hop.name for hop in reach.trail), name]))
    plain = "{} is a collective" + ("" if kind in name else f" ({kind})")
    yield Step(operation.site, _NOTES.get(kind, plain).format(name))
    yield from operation.sharding.witness if operation.sharding else ()
