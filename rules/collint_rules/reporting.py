"""Turns partings into findings, one for each cause. The order of the partings plays no part."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from collint.domain.witness import Site
from collint.frontend.nodes import TOP_LEVEL
from collint.judge.partings import Certainty, Parting
from collint.report import Evidence, Finding, Fix, Span
from collint.solve.solution import Solution
from collint_rules.evidence import chain, steps
from collint_rules.files import Files
from collint_rules.registry import rule_for
from collint_rules.repairs.scene import FixChoices, NoFix
from collint_rules.rule import Check
from collint_rules.scenes import Scenes


class Case(NamedTuple):
    """A parting, with the rule that reports it and where."""

    rule: Check
    parting: Parting
    span: Span


def findings(solution: Solution, files: Files, choices: FixChoices) -> list[Finding]:
    places = _by_place(solution.partings, files)
    leads = {place: cases[0] for place, cases in places.items()}
    causes = {place: _first_cause(place, leads) for place in leads}
    scenes, found = Scenes(files, choices), []
    for place, cases in places.items():
        if causes[place] == place:
            related = tuple(
                Evidence(*other, leads[other].rule.message(leads[other].parting), "same cause")
                for other, cause in causes.items()
                if cause == place != other
            )
            found.append(replace(_finding(cases, files, scenes), related=related))
    return found


def _by_place(partings: Iterable[Parting], files: Files) -> dict[tuple[str, int], list[Case]]:
    """For each line, the ways to reach it, with the most convincing first."""
    places: dict[tuple[str, int], list[Case]] = {}
    for parting in partings:
        if parting.certainty < Certainty.UNPROVEN:
            rule = rule_for(parting)
            site = rule.place(parting)
            case = Case(rule, parting, files.span(site))
            places.setdefault((site.path, case.span[0]), []).append(case)
    return {place: sorted(places[place], key=_preference) for place in sorted(places)}


def _preference(case: Case) -> tuple[object, ...]:
    rule, parting, span = case
    story = list(steps(parting, rule.topics))
    first = (parting.certainty, parting.kind == "graph", rule.precedence)  # A forward hangs sooner.
    strength = (*first, len(parting.reach.trail), span, len(story))
    return (*strength, [step.note for _, step in story], story, _message(case))


def _first_cause(place: tuple[str, int], leads: dict[tuple[str, int], Case]) -> tuple[str, int]:
    """The finding that this one merely follows from, or else itself."""
    own = leads[place].parting
    earlier = [other for other, case in leads.items() if _follows_from(own, case.parting)]
    firsts = (
        other
        for other in earlier
        if not any(_follows_from(leads[other].parting, each.parting) for each in leads.values())
    )
    return next(firsts, place)


def _follows_from(parting: Parting, cause: Parting) -> bool:
    """A second loop over the same items is a cause of its own: it needs its own fix.

    One that only pulls from a generator, whose loop is the one that communicates, is not.
    """
    own = {each.operation.site for each in parting.reaches}
    only_pulls = parting.kind == "length" and own <= {each.operation.site for each in cause.reaches}
    return (
        parting.site != cause.site
        and (only_pulls or parting.kind in ("branch", "exit", "graph", "handler"))
        and cause.certainty <= parting.certainty
        and (
            any(_is_on_the_way_out(step.site, cause) for step in parting.variation.witness)
            or _repeats_a_break(parting, cause)
        )
    )


def _is_on_the_way_out(site: Site, cause: Parting) -> bool:
    """Whether it is the test itself, or one between that and the exit which it leads to."""
    if cause.exit is None:
        return site == cause.site
    return site == cause.site or (cause.site.precedes(site) and site.precedes(cause.exit.site))


def _repeats_a_break(header: Parting, test: Parting) -> bool:
    """`while not done:` adds nothing to an `if done: break` in its body."""
    if not (header.loop and test.loop and header.choice and test.choice and test.exit):
        return False
    return (
        header.site == header.loop.site == test.loop.site
        and test.exit.kind == "break"
        and bool(header.choice.names)
        and header.choice.names == test.choice.names
        and header.variation.witness[:1] == test.variation.witness[:1]
    )


def _message(case: Case) -> str:
    assumed = " and ".join(case.parting.assumptions)
    return case.rule.message(case.parting) + (f" (if {assumed})" if assumed else "")


def _finding(cases: Sequence[Case], files: Files, scenes: Scenes) -> Finding:
    rule, parting, span = cases[0]
    fix, advice = _remedy(cases, scenes)
    site = rule.place(parting)
    return Finding(
        rule.code,
        rule.name,
        "error" if parting.certainty == Certainty.PROVEN else "warning",
        _message(cases[0]),
        site.path,
        *span,
        chain(parting, rule.topics, files),
        fix,
        advice,
        "" if site.scope == TOP_LEVEL else site.scope.partition("#")[0],
        parting.certainty == Certainty.WEAK,
    )


def _remedy(cases: Sequence[Case], scenes: Scenes) -> tuple[Fix | None, str]:
    """One place can be reached in several ways, and its fix must suit them all."""
    rule, lead, _ = cases[0]
    if rule.repair is None:
        return None, f"{rule.advice}; no fix is offered"
    ways = [each.parting for each in cases if each.parting.site == lead.site]
    try:
        fix = rule.repair(scenes.of(ways))
    except NoFix as reason:
        return None, f"{rule.advice}; no fix is offered, because {reason}"
    except Exception as error:  # A defect in a repair must not cost the finding.
        return None, f"{rule.advice}; no fix is offered, because collint failed: {error!r}"
    if fix.safety == "safe":
        return fix, f"`collint fix` can {fix.description}"
    return fix, f"`collint fix --unsafe-fixes` can {fix.description}; {fix.caveat}"
