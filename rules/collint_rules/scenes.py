"""Describes a parting to the repairs, which work on source text."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import decode_source

from collint.domain.effects import BACKWARD, FORWARD, UNSEEN, Operation
from collint.domain.variation import ADDRESS, EXHAUSTED, TOKEN, Variation
from collint.domain.witness import Site
from collint.judge.partings import Certainty, Parting
from collint_rules.files import Files, line_of
from collint_rules.queries import ends_decoding, runs_dry
from collint_rules.repairs.names import depends, dotted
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
        controls = (c for way in ways for c in way.others if c.kind not in ("graph", "payload"))
        for each in sorted(controls, key=lambda c: (c.certainty, _cause(c.kind, c.variation))):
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
            certain=all(map(_holds_in_every_run, ways)),
            reached_by_all=all(way.reached_by_all for way in ways),
            origins=tuple(sorted({(site.path, span(site)[0]) for site in steps})),
            is_by_rank_alone=any(way.choice and way.choice.ranks is not None for way in ways),
            is_narrowed=any(
                way.choice and way.choice.condition.unanimous == (not way.issued_if) for way in ways
            ),
            is_by_data=any(
                way.hides_data or (way.choice and way.choice.condition.is_by_data) for way in ways
            ),
            is_by_address=any(way.variation.traits & ADDRESS for way in ways),
        )

    def _collectives(self, parting: Parting) -> Iterator[Collective]:
        for reach in parting.collectives or parting.reaches:
            operation = reach.operation
            if operation.kind == UNSEEN:
                continue
            hops = [*reach.trail, (operation.site, operation.name)]
            kind = "generate" if "generate" in operation.tags else operation.kind
            span = self._files.span(reach.site) if reach.site[:2] == parting.site[:2] else None
            call = self._read(parting.site.path).at(span) if span and not reach.trail else None
            collective = Collective(
                span,
                kind if kind in (FORWARD, BACKWARD, "generate", "barrier") else "other",
                tuple(Call(site.path, line_of(self._files, site), name) for site, name in hops),
                always=reach.always,
                no_grad="no-grad" in reach.tags,
                in_world=operation.group.role == "world",
                group=_group(call),
                sharded=operation.sharding is not None and operation.sharding.gathers,
                is_foreign="foreign" in reach.tags,
            )
            for model in _models(parting, operation, call) or [""]:
                yield replace(collective, model=model or None)


def _holds_in_every_run(parting: Parting) -> bool:
    sharding = parting.reach.operation.sharding
    return parting.certainty == Certainty.PROVEN and not (sharding and sharding.guard)


def _group(call: ast.AST | None) -> str | None:
    keywords: list[ast.keyword] = getattr(call, "keywords", [])
    return next((dotted(each.value) or None for each in keywords if each.arg == "group"), None)


def _models(parting: Parting, operation: Operation, call: ast.AST | None) -> list[str]:
    """The names of all models that the operation may belong to."""
    sharding = operation.sharding
    if sharding is None:
        return []
    holders = (pair for each in (parting.loop, parting.choice) if each for pair in each.holders)
    names = list(dict.fromkeys(name for site, name in holders if site == sharding.witness[-1].site))
    if not isinstance(call, ast.Call) or operation.kind != FORWARD:
        return names
    called = re.sub(r"\.(forward|generate)$", "", dotted(_without_index(call.func)))
    if owners := [name for name in names if depends(called, [name])]:
        return owners[:1]
    is_a_module = called and "generate" not in operation.tags and sharding.gathers
    return [called] if is_a_module and not names else names


def _without_index(node: ast.expr) -> ast.expr:
    """The shim takes a list of models as it takes one."""
    return node.value if isinstance(node, ast.Subscript) else node


def _own_cause(parting: Parting) -> Cause:
    if ends_decoding(parting):
        return "token"
    cause = _cause("length" if runs_dry(parting) else parting.kind, parting.variation)
    return "data" if cause == "token" and parting.loop else cause


def _cause(kind: str, variation: Variation) -> Cause:
    if kind == "length" or variation.traits & EXHAUSTED:
        return "length"
    if kind == "order":
        return "order"
    if variation.traits & TOKEN:
        return "token"
    causes: dict[str, Cause] = {"rank": "rank", "data": "data", "clock": "signal"}
    return causes.get(variation.cause, "unknown")
