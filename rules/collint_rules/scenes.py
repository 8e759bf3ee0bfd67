"""Describes a parting to the repairs, which work on source text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import decode_source

from collint.domain.effects import BACKWARD, FORWARD, UNSEEN
from collint.domain.variation import EXHAUSTED, TOKEN, Variation
from collint.domain.witness import Site
from collint.judge.partings import Certainty, Parting
from collint.judge.stretches import Reach
from collint_rules.files import Files, line_of
from collint_rules.queries import ends_decoding, runs_dry
from collint_rules.repairs.scene import Call, Cause, Collective, Control, FixChoices, NoFix, Scene
from collint_rules.repairs.source import Source


class Scenes:
    def __init__(self, files: Files, choices: FixChoices) -> None:
        self._files, self._choices = files, choices
        self._read = cache(self._parse)

    def _parse(self, path: str) -> Source:
        try:
            return Source(decode_source(self._files.source(path)))
        except (SyntaxError, ValueError, RecursionError):
            raise NoFix(f"the Python that runs collint cannot parse {path}") from None

    def of(self, ways: Sequence[Parting]) -> Scene:
        """`ways` are those of reaching one place, with the most certain first."""
        lead, span = ways[0], self._files.span
        others: dict[Site, Control] = {}
        for each in sorted((c for way in ways for c in way.others), key=lambda c: c.certainty):
            cause = _cause(each.kind, each.variation)
            reported = each.certainty <= Certainty.ASSUMED
            others.setdefault(each.site, Control(span(each.site), cause, reported))
        steps = [step.site for way in ways for step in way.variation.witness if step.site.scope]
        return Scene(
            self._read,
            lead.site.path,
            Control(span(lead.site), _own_cause(lead)),
            tuple(dict.fromkeys(each for way in ways for each in self._collectives(way))),
            tuple(sorted(others.values())),
            self._choices,
            certain=lead.certainty == Certainty.PROVEN,
            reached_by_all=all(way.reached_by_all for way in ways),
            related=tuple(sorted({site.path for site in steps})),
        )

    def _collectives(self, parting: Parting) -> Iterator[Collective]:
        for reach in parting.collectives or parting.reaches:
            if reach.operation.kind != UNSEEN:
                yield self._collective(parting, reach)

    def _collective(self, parting: Parting, reach: Reach) -> Collective:
        operation, sharding = reach.operation, reach.operation.sharding
        hops = [*reach.trail, (operation.site, operation.name)]
        holders = dict(
            (parting.loop.holders if parting.loop else ())
            + (parting.choice.holders if parting.choice else ())
        )
        kind = "generate" if "generate" in operation.tags else operation.kind
        return Collective(
            self._files.span(reach.site) if reach.site[:2] == parting.site[:2] else None,
            kind if kind in (FORWARD, BACKWARD, "generate", "barrier") else "other",
            tuple(Call(site.path, line_of(self._files, site), name) for site, name in hops),
            always=reach.always,
            no_grad="no-grad" in reach.tags,
            in_world=operation.group.role == "world",
            model=holders.get(sharding.witness[-1].site) if sharding else None,
            sharded=sharding is not None and sharding.gathers,
        )


def _own_cause(parting: Parting) -> Cause:
    if ends_decoding(parting):
        return "token"
    cause = _cause("length" if runs_dry(parting) else parting.kind, parting.variation)
    return "data" if cause == "token" else cause


def _cause(kind: str, variation: Variation) -> Cause:
    if kind == "length" or variation.traits & EXHAUSTED:
        return "length"
    if kind == "order":
        return "order"
    if variation.traits & TOKEN:
        return "token"
    causes: dict[str, Cause] = {"rank": "rank", "data": "data", "clock": "signal"}
    return causes.get(variation.cause, "unknown")
