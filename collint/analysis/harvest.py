"""Gathers the results from the contexts that are still in use once the analysis has settled."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import permutations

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


def origins(entries: Sequence[Context]) -> dict[str, tuple[str, ...]]:
    """For each file with a divergence, files whose entries are enough to reach them all."""
    found: dict[str, set[str]] = {}
    seen: set[Context] = set()
    for entry in entries:
        pending = [entry]
        while pending:
            if (context := pending.pop()) not in seen:
                seen.add(context)
                pending += context.callees
                for each in context.divergences:
                    found.setdefault(each.path, set()).add(entry.closure.function.module.path)
    return {path: tuple(sorted(starts)) for path, starts in found.items()}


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
    """Guards that cancel: some ranks issue a collective here, and the others there.

    The halves are in one function, or else in two that have no other half, such as `__enter__`
    and `__exit__`.
    """
    guards: dict[tuple[str, str], dict[object, Divergence]] = {}
    for each in divergences:
        if each.kind in (Kind.BRANCH, Kind.EXIT) and each.cause & (f.RANK | f.DATA):
            guards.setdefault((each.path, each.op.kind), {})[each.span] = each
    paired: set[tuple[str, object]] = set()
    for group in guards.values():
        for find in (_pairs_in_one_function, _pairs_across_functions):
            single = [each for each in group.values() if (each.path, each.span) not in paired]
            paired |= {(a.path, a.span) for a, _ in find(single)}
    return paired


def _pairs_in_one_function(guards: Sequence[Divergence]) -> list[tuple[Divergence, Divergence]]:
    return [(a, b) for a, b in permutations(guards, 2) if _cancel_in_one_function(a, b)]


def _pairs_across_functions(guards: Sequence[Divergence]) -> list[tuple[Divergence, Divergence]]:
    """Among several candidates, only methods of one class belong together."""
    pairs = [
        (a, b)
        for a, b in permutations(guards, 2)
        if a.side ^ b.side == f.POLARITY and a.op.kind in ("barrier", "broadcast")
    ]
    if len(pairs) <= 2:
        return pairs
    return [(a, b) for a, b in pairs if _class_of(a) and _class_of(a) == _class_of(b)]


def _class_of(divergence: Divergence) -> str:
    return divergence.scope.rpartition(".")[0]


def _cancel_in_one_function(a: Divergence, b: Divergence) -> bool:
    if a.scope != b.scope or a.op.trail == b.op.trail:
        return False
    if (a.cause | b.cause) & f.DATA:
        # As with a real call for some inputs and a dummy for the rest.
        is_opposite = a.kind is b.kind is Kind.BRANCH and a.polarity != b.polarity
        return is_opposite and a.mentions == b.mentions
    if a.side and b.side:
        return a.side != b.side
    return a.op.how is None and bool(a.mentions & b.mentions)


def _not_for_all(divergence: Divergence) -> Divergence:
    loop = divergence.loop and replace(divergence.loop, reached_by_all=False)
    return replace(divergence, reached_by_all=False, loop=loop)
