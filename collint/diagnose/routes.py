"""The ways through the source that lead from where two ranks last agreed to where they are.

The functions on the ranks' stacks are joined into one graph. The ranks can have parted at a fork
only if one way from it leads to one rank's place, another to the other's, and the two never meet.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

import networkx as nx

from ..verify.records import Frame, Site
from .calls import is_collective, is_unrecorded
from .flow import Flow, Fork, Node
from .source_file import Scope
from .sources import Sources

_DRIVERS = frozenset({"generate", "fit", "train", "evaluate", "predict", "validate", "test"})


class _Call:
    """One function, as called through one chain of statements."""

    def __init__(self, path: str, flow: Flow, caller: "_Point | None") -> None:
        self.path, self.flow, self.caller = path, flow, caller


class _Point(NamedTuple):
    call: _Call
    node: Node
    stage: Literal["before", "operation", "after"] = "before"
    """A statement that communicates is three points, so that a rank can be past its operation."""


class Way(NamedTuple):
    """A fork, and which of the two ranks took its less usual way."""

    path: str
    fork: Fork
    scope: Scope
    departed: int


END = "the end of the program"
_Target = _Point | str


class Routes:
    def __init__(self, sources: Sources, sites: Iterable[Site | None]) -> None:
        self._sources = sources
        self._roots: dict[Scope, _Call] = {}
        self._callees: defaultdict[_Point, dict[Scope, _Call]] = defaultdict(dict)
        self._operations: set[_Point] = set()
        self._libraries: defaultdict[_Point, set[str]] = defaultdict(set)
        self._stops: set[_Point] = set()
        self._points = {site: self._enter(site, grow=True) for site in sites if site}
        self._places = set(filter(None, self._points.values()))

    def point(self, site: Site | None) -> _Target | None:
        """None stands for the end of the program, and is returned if the source is not here."""
        return END if site is None else self._points[site]

    def learn(self, histories: Iterable[Sequence[Site]]) -> None:
        """Find the lines that no rank gets past without a record, judging by these histories.

        A collective is one. So is a line that communicated again and again, such as a sharded
        forward, unless some rank is seen to have passed it in silence.
        """
        moves: set[tuple[_Point, _Point]] = set()
        visits = Counter[_Point]()
        for history in histories:
            known = {id(site): site for site in history}
            points = {key: self._enter(site, grow=False) for key, site in known.items()}
            path = [point for point, _ in groupby(points[id(site)] for site in history) if point]
            moves.update(pairwise(path))
            visits |= Counter(path)
        self._stops = {point for point, count in visits.items() if count > 1} | self._places
        self._stops |= {
            point for point in visits if not self._libraries[point._replace(stage="before")]
        }
        graph = self._graph([source for source, _ in moves], through=True)
        passed = set()
        for source, target in moves:
            if target in graph and nx.has_path(graph, source, target):
                route = nx.shortest_path(graph, source, target, lambda at, *_: at in self._stops)
                passed.update(route[1:-1])
        self._stops -= passed

    def forks(
        self, targets: Sequence[_Target], starts: Sequence[_Target] | None, *, loose: bool = False
    ) -> list[Way]:
        """Where two ranks can have parted. A loose search lets them pass any line in silence."""
        origins = starts or [_Point(root, root.flow.entry) for root in self._roots.values()]
        reached = [set(self._graph([each], through=loose or not starts)) for each in origins]
        shared = set.intersection(*reached) if starts else set().union(*reached)
        graph = self._graph(shared, through=loose, stop_at=targets)
        if not all(target in graph for target in targets):
            return []
        graph.add_edges_from((target, "both") for target in targets)
        joins = nx.immediate_dominators(graph.reverse(copy=False), "both")

        def side(point: _Target) -> int | None:
            while point != "both" and point not in targets:
                point = joins[point]
            return targets.index(point) if point in targets else None

        ways = {}
        for point in graph:
            onward = [each for each in graph[point] if each in joins and each != "both"]
            if isinstance(point, _Point) and point in shared and onward and joins[point] == "both":
                departed = int(side(onward[0]) != 0 and side(onward[-1]) != 1)
                for way in self._ways(point, onward, departed):
                    ways[way.path, way.fork.line, way.fork.kind] = way
        return list(ways.values())

    def reaches(self, start: _Target, target: _Target) -> bool:
        return target in self._graph([start], through=True)

    def lines_after(self, start: _Target) -> set[tuple[str, int]]:
        """The lines that a rank can run before it next communicates."""
        points = (each for each in self._graph([start]) if isinstance(each, _Point))
        return {(point.call.path, line) for point in points for line in point.node.lines}

    def unrecorded_after(self, start: _Target) -> bool:
        """Whether the rank can next come to wait in a call that gloo keeps no record of."""
        graph = self._graph([start])
        return any(isinstance(each, _Point) and is_unrecorded(each.node.code) for each in graph)

    def _enter(self, site: Site, *, grow: bool) -> _Point | None:
        """The operation at a site. Without `grow`, a call outside the graph counts as one."""
        point = None
        for frame in reversed(site.stack):
            if (call := self._call(frame, point, grow)) is None:
                if grow or point is None:
                    return None
                self._libraries[point].add("a function")
                break
            if (node := call.flow.at(frame.line)) is None:
                return None
            point = _Point(call, node)
            self._libraries[point] |= self._sources.called[frame]
        if point is None:
            return None
        self._operations.add(point)
        return point._replace(stage="operation")

    def _call(self, frame: Frame, caller: _Point | None, grow: bool) -> _Call | None:
        file = self._sources.file(frame.path)
        if file is None or (scope := file.scope(frame)) is None:
            return None
        calls = self._callees[caller] if caller else self._roots
        if grow and scope not in calls:
            calls[scope] = _Call(frame.path, Flow(scope), caller)
        return calls.get(scope)

    def _graph(
        self, starts: Iterable[_Target], *, through: bool = False, stop_at: Collection[_Target] = ()
    ) -> "nx.DiGraph[_Target]":
        """All that can be reached. Without `stop_at`, a rank at a start has got past it."""
        graph: nx.DiGraph[_Target] = nx.DiGraph()
        pending = list(starts)
        past = set() if stop_at else set(pending)
        graph.add_nodes_from(pending)
        while pending:
            point = pending.pop()
            if not isinstance(point, _Point) or point in stop_at:
                continue
            if through or point in past or not self._is_stop(point):
                following = list(self._following(point))
            else:
                following = [] if point.stage == "operation" else list(self._raising(point))
            pending += [each for each in following if each not in graph]
            graph.add_edges_from((point, each) for each in following)
        return graph

    def _is_stop(self, point: _Point) -> bool:
        if point.stage == "before" and point not in self._operations and not self._callees[point]:
            return is_collective(point.node.code)
        return point in self._stops

    def _following(self, point: _Point) -> Iterator[_Target]:
        call, node, stage = point
        statement = _Point(call, node)
        if stage == "operation":
            yield point._replace(stage="after")
            return
        if node is call.flow.exit:
            yield call.caller._replace(stage="after") if call.caller else END
            return
        yield from self._raising(point)
        parts: list[_Target] = [_Point(c, c.flow.entry) for c in self._callees[statement].values()]
        parts += [point._replace(stage="operation")] * (statement in self._operations)
        if stage == "after" or not parts:
            yield from [END] if node.ends_program else (_Point(call, n) for n in node.successors)
        # A library may communicate, or call back, any number of times.
        if stage == "before" or len(parts) > 1 or self._libraries[statement]:
            yield from parts

    def _raising(self, point: _Point) -> Iterator[_Point]:
        at: _Point | None = point if point.node.code else None
        while at and not at.node.handlers:
            at = at.call.caller
        if at:
            yield from (_Point(at.call, handler) for handler in at.node.handlers)

    def _ways(self, point: _Point, onward: Sequence[_Target], departed: int) -> Iterator[Way]:
        call, node, _ = point
        caught = [each for each in self._raising(point) if each in onward]
        for each in caught or [point]:
            if fork := each.node.fork:
                yield Way(each.call.path, fork, each.call.flow.scope, departed)
        if node.lines and len(onward) - len(caught) > 1:
            drives = not _DRIVERS.isdisjoint(self._libraries[_Point(call, node)])
            fork = Fork("loop" if drives else "call", node.lines[0], node.lines)
            yield Way(call.path, fork, call.flow.scope, departed)
