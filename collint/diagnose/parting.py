"""Name the loop or branch at which two ranks parted, or the few that it can have been."""

import ast
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ..errors import CollintError
from ..report import Finding
from ..verify.explain import all_findings, check_source, fitting, local_stacks
from ..verify.records import Frame, Site
from .calls import is_uniform
from .candidates import Candidate, Suspicion
from .deciders import guards_a_collective, loss_choices, sync_switches
from .flow import Flow, Fork
from .routes import Routes, Way
from .source_file import called_name, end, walk_scope
from .sources import Sources

# These are reported at what decides an operation's arguments, and not at a fork before it.
_NOT_AT_A_FORK = ("CLD304", "CLD305", "CLD401")
_KINDS = {"for": "loop", "while": "loop", "if": "branch", "elif": "branch", "except": "handler"}


class Scene(NamedTuple):
    """Two ranks at different places. A place of None is the end of the program."""

    places: tuple[Site, Site | None]
    previous: tuple[Site, Site] | None = None
    """The operation that each had issued before, if there is a record of it."""
    histories: Sequence[Sequence[Site]] = ()
    rejoined: bool = False
    """The ranks were later seen at one place again."""


class _Analysis(NamedTuple):
    findings: list[Finding]
    unproven: set[tuple[str, int]]


class Locator:
    """Puts together the source's control flow and what the static check says about it."""

    def __init__(self, sources: Sources) -> None:
        self.problem: str | None = None
        """Why the source could not be checked."""
        self._sources = sources

    def candidates(self, scene: Scene, *, loose: bool = False) -> list[Candidate]:
        routes = Routes(self._sources, (*scene.places, *(scene.previous or ())))
        first, second = map(routes.point, scene.places)
        if first is None or second is None:
            return []
        if first == second:
            return self._at_one_line(scene)
        routes.learn(scene.histories)
        starts = [each for each in map(routes.point, scene.previous or ()) if each]
        ways = routes.forks((first, second), starts if len(starts) == 2 else None, loose=loose)
        found = [
            replace(self._rate(way), is_far_fetched=_must_be_empty(way, scene))
            for way in ways
            if not _is_idiom(way, scene)
        ]
        if scene.rejoined or scene.places[1] is None or not found:
            return found
        # A test can also decide what a later call communicates, as in `no_sync` or a zero loss.
        nearby = set().union(*map(routes.lines_after, starts))
        meeting = set.intersection(*({f.line for f in s.stack} for s in scene.places if s))
        for each in self.related(scene.places):
            if each.finding and each.finding.code == "CLD401" and each.line not in meeting:
                continue  # Arguments can only differ at a collective that both ranks have come to.
            if each.finding and each.finding.code in _NOT_AT_A_FORK:
                found.append(each)
            elif (each.path, each.line) in nearby and not self._leaves_a_record(each):
                found.append(replace(each, suspicion=Suspicion.UNREMARKED))
        if any(way.fork.kind == "call" for way in ways):
            frames = {frame for site in scene.places if site and site.via for frame in site.stack}
            found += [each for frame in frames for each in self._deciders(frame)]
        return found

    def _leaves_a_record(self, candidate: Candidate) -> bool:
        file = self._sources.file(candidate.path)
        return bool(file and file.tree and guards_a_collective(file.tree, candidate.line))

    def _deciders(self, frame: Frame) -> Iterator[Candidate]:
        """The model can skip parameters too, so a choice of the loss is only ever listed."""
        file = self._sources.file(frame.path)
        if not (scope := file and file.scope(frame)):
            return
        switches = list(sync_switches(scope, frame.line))
        for each in *switches, *loss_choices(scope, frame.line):
            line = each.test.lineno
            fork = Fork("branch", line, range(line, end(each.test) + 1), each.test)
            found = replace(self._rate(Way(frame.path, fork, scope, 1)), is_far_fetched=True)
            is_known = each in switches or found.finding
            yield found if is_known else replace(found, suspicion=Suspicion.UNLIKELY)

    def related(self, sites: Iterable[Site | None]) -> list[Candidate]:
        """The findings that point at these stacks."""
        stacks = local_stacks(site for site in sites if site and self._has_source(site))
        found = []
        for each in fitting(self._analysis.findings, stacks) if stacks else ():
            path, line, source = self._quote(each.path, each.line)
            kind = _KINDS.get(source.partition(" ")[0], "test")
            found.append(Candidate(path, line, source, kind, _suspicion(each), each))
        return found

    def doubts(self, sites: Iterable[Site], bar: Suspicion = Suspicion.UNPROVEN) -> list[Candidate]:
        """The findings and unproven places in the functions of these stacks."""
        found = []
        for frame in {frame for site in sites for frame in site.stack}:
            file = self._sources.file(frame.path)
            if file and (scope := file.scope(frame)):
                forks = Flow(scope).forks()
                found += [self._rate(Way(frame.path, fork, scope, 1)) for fork in forks]
        return [each for each in found if each.suspicion <= bar]

    def _has_source(self, site: Site) -> bool:
        return bool(site.stack) and all(self._sources.file(frame.path) for frame in site.stack)

    def can_reach(self, start: Site, target: Site) -> bool:
        """Unless the source shows that a rank at `start` never comes to `target`."""
        routes = Routes(self._sources, (start, target))
        first, second = routes.point(start), routes.point(target)
        same_root = bool(first and second) and start.lines[-1][::2] == target.lines[-1][::2]
        return not (same_root and first and second) or routes.reaches(first, second)

    def is_in_a_subgroup(self, site: Site) -> bool:
        """Whether the call at the top of a stack names its group."""
        file = self._sources.file(site.stack[0].path) if site.stack else None
        scope = file and file.scope(site.stack[0])
        return any(
            isinstance(node, ast.Call)
            and node.lineno <= site.stack[0].line <= end(node)
            and any(each.arg == "group" for each in node.keywords)
            for node in (walk_scope(scope) if scope else ())
        )

    def may_wait_unrecorded(self, site: Site, history: Sequence[Site]) -> bool:
        routes = Routes(self._sources, [site])
        routes.learn([history])
        return (start := routes.point(site)) is not None and routes.unrecorded_after(start)

    def backward_call(self, sites: Iterable[Site]) -> Site | None:
        """The one call of `backward` in the functions of these stacks, if there is just one."""
        found = set()
        for site in sites:
            for depth, frame in enumerate(site.stack):
                file = self._sources.file(frame.path)
                for node in walk_scope((file and file.scope(frame)) or ast.Pass()):
                    if file and isinstance(node, ast.Call) and called_name(node) == "backward":
                        own = Frame(frame.path, node.lineno, frame.function, file.line(node.lineno))
                        self._sources.called[own].add("backward")
                        found.add(Site((own, *site.stack[depth + 1 :]), "torch.autograd.backward"))
        return found.pop() if len(found) == 1 else None

    def _at_one_line(self, scene: Scene) -> list[Candidate]:
        """A library that differs with itself may be out of step since a slip that is not seen."""
        frame = scene.places[0].stack[0]
        line = Candidate(*self._quote(frame.path, frame.line), "call", Suspicion.UNREMARKED)
        related = self.related(scene.places)
        if not self._sources.called[frame]:
            return related or [line]
        if related and scene.previous and all(site.stack for site in scene.previous):
            return related
        return [replace(each, suspicion=Suspicion.UNLIKELY) for each in (*related, line)]

    def _rate(self, way: Way) -> Candidate:
        path, fork, scope, departed = way
        own = [each for each in self._analysis.findings if os.path.realpath(each.path) == path]
        findings = [each for each in own if each.line in fork.lines]
        findings = findings or [each for each in own if each.line == fork.ends_loop]
        if findings:
            best = min(findings, key=_suspicion)
            kind = fork.kind if best.line in fork.lines else "loop"
            return Candidate(
                *self._quote(path, best.line), kind, _suspicion(best), best, departed, fork.span
            )
        file = self._sources.file(path)
        scopes = [scope, file.tree] if file and file.tree else [scope]
        if fork.kind == "call" or (fork.test and is_uniform(fork.test, scopes)):
            suspicion = Suspicion.UNLIKELY
        elif any((path, line) in self._analysis.unproven for line in fork.lines):
            suspicion = Suspicion.UNPROVEN
        else:
            suspicion = Suspicion.UNREMARKED
        return Candidate(
            *self._quote(path, fork.line), fork.kind, suspicion, None, departed, fork.span
        )

    def _quote(self, path: str, line: int) -> tuple[str, int, str]:
        file = self._sources.file(path := os.path.realpath(path))
        return path, line, file.line(line) if file else ""

    @cached_property
    def _analysis(self) -> _Analysis:
        try:
            checked = check_source(self._sources.paths)
        except CollintError as error:
            self.problem = str(error)
            return _Analysis([], set())
        unproven = {
            (os.path.realpath(item.path), item.line)
            for item in checked.inventory
            if item.kind in ("unknown-loop", "unknown-branch")
        }
        return _Analysis(all_findings(checked), unproven)


def _suspicion(finding: Finding) -> Suspicion:
    return Suspicion.WEAK_FINDING if finding.pedantic else Suspicion.FINDING


def _is_idiom(way: Way, scene: Scene) -> bool:
    """Equal collectives in both arms of an `if`, after which the ranks go on together."""
    is_branch = way.fork.kind == "branch"
    return scene.rejoined and is_branch and all(_holds(way, site) for site in scene.places)


def _must_be_empty(way: Way, scene: Scene) -> bool:
    """Whether it is a loop that the ranks were not in, and that had passes when they were."""
    return (
        way.fork.kind == "loop"
        and not any(_holds(way, site) for site in scene.previous or ())
        and any(_holds(way, site) for history in scene.histories for site in history)
    )


def _holds(way: Way, site: Site | None) -> bool:
    stack = site.stack if site else ()
    return any(frame.path == way.path and frame.line in way.fork.span for frame in stack)
