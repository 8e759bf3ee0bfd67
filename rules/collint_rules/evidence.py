"""Builds the chain of evidence: what varies, what communicates, and what the others do instead."""

from __future__ import annotations

from collections.abc import Iterator

from collint.analysis.domain import effects
from collint.analysis.domain.divergence import Divergence, Kind
from collint.analysis.domain.effects import Op
from collint.report import Evidence

_PHRASES = {effects.FORWARD: "a forward pass", effects.BACKWARD: "a backward pass"}
_TOPICS = {
    Kind.LENGTH: "each pass communicates",
    Kind.ORDER: "each pass communicates",
    Kind.WHILE: "each pass communicates",
    Kind.GENERATE: "each step communicates",
}


def phrase(op: Op) -> str:
    """The collective, as a message names it."""
    if op.kind == effects.SWITCH:
        return f"the step that {op.trail[-1].name} switches on"
    return _PHRASES.get(op.kind) or op.trail[-1].name


def chain(divergence: Divergence, source: str) -> tuple[Evidence, ...]:
    links = [
        Evidence(step.path, step.line, step.note, source)
        for step in (divergence.why.steps() if divergence.why else ())
    ]
    links += _collective(divergence.op, _TOPICS.get(divergence.kind, "only some ranks reach"))
    if (other := divergence.instead) is not None:
        site = other.trail[-1]
        note = f"enter {phrase(other)} while the rest wait in {phrase(divergence.op)}"
        links.append(Evidence(site.path, site.line, note, "the other ranks"))
    return tuple(dict.fromkeys(links))


def _collective(op: Op, topic: str) -> Iterator[Evidence]:
    first, last = op.trail[0], op.trail[-1]
    if len(op.trail) > 1:
        yield Evidence(first.path, first.line, " -> ".join(site.name for site in op.trail), topic)
    if op.kind == effects.FORWARD:
        note = f"{last.name}(...) runs the model, which communicates"
    elif op.kind == effects.BACKWARD:
        note = f"{last.name}() reduces the gradients across ranks"
    elif op.kind == effects.SWITCH:
        note = f"each rank's trainer obeys its own {last.name}, and they do not compare them"
    else:
        note = f"{last.name} is a collective" + ("" if op.kind in last.name else f" ({op.kind})")
    yield Evidence(last.path, last.line, note, topic)
    for step in op.how.steps() if op.how else ():
        yield Evidence(step.path, step.line, step.note, topic)
