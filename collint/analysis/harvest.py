"""Gathers the results from the contexts that are still in use once the analysis has settled."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from collint.analysis.domain import facets as f
from collint.analysis.domain.divergence import Divergence, Item, Kind
from collint.analysis.interpreter.context import Context


def harvest(entries: Sequence[Context]) -> tuple[list[Divergence], set[Item]]:
    live = _reachable(entries)
    found = [(context, each) for context in live for each in context.divergences]
    paired = _complementary(each for _, each in found)
    found = [(context, each) for context, each in found if (each.path, each.span) not in paired]
    guarded = _guarded(live) if found else set()
    divergences = [_not_for_all(each) if context in guarded else each for context, each in found]
    return divergences, {item for context in live for item in context.inventory}


def _reachable(entries: Sequence[Context]) -> list[Context]:
    seen = dict.fromkeys(entries)
    pending = list(seen)
    while pending:
        for callee in pending.pop().callees:
            if callee not in seen:
                seen[callee] = None
                pending.append(callee)
    return list(seen)


def _guarded(live: Sequence[Context]) -> set[Context]:
    """The contexts with a finding whose function some ranks may not call."""
    import networkx

    calls: networkx.DiGraph[object] = networkx.DiGraph()
    calls.add_node(_guarded)
    for caller in live:
        for callee, is_guarded in caller.callees.items():
            calls.add_edge(_guarded if is_guarded else caller, callee)
    below = {
        c.closure.function for c in networkx.descendants(calls, _guarded) if isinstance(c, Context)
    }
    return {context for context in live if context.closure.function in below}


def _complementary(divergences: Iterable[Divergence]) -> set[tuple[str, object]]:
    """Rank guards that cancel: the main rank issues a collective here, and the others there.

    The halves may be in one function, or in two that are used as a pair, such as `__enter__`
    and `__exit__`.
    """
    guards: dict[tuple[str, str], dict[object, Divergence]] = {}
    for each in divergences:
        if each.kind in (Kind.BRANCH, Kind.EXIT) and each.cause & (f.RANK | f.DATA):
            guards.setdefault((each.path, each.op.kind), {})[each.span] = each
    paired: set[tuple[str, object]] = set()
    for group in guards.values():
        for a in group.values():
            for b in group.values():
                if a is not b and _cancel(a, b):
                    paired.add((a.path, a.span))
    return paired


def _cancel(a: Divergence, b: Divergence) -> bool:
    if (
        a.cause | b.cause
    ) & f.DATA:  # As with a real call for some inputs and a dummy for the rest.
        is_opposite = a.kind is b.kind is Kind.BRANCH and a.polarity != b.polarity
        return a.scope == b.scope and is_opposite and a.mentions == b.mentions
    if a.side and b.side:
        return a.side != b.side and (a.scope == b.scope or a.op.kind in ("barrier", "broadcast"))
    return a.scope == b.scope and a.op.how is None and bool(a.mentions & b.mentions)


def _not_for_all(divergence: Divergence) -> Divergence:
    loop = divergence.loop and replace(divergence.loop, reached_by_all=False)
    return replace(divergence, reached_by_all=False, loop=loop)
