"""Reach a verdict from the record of each rank's operations."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ..verify.judge import MISMATCHES
from ..verify.outcome import Position, State, View, name_ranks, views_of
from ..verify.records import Call, Group, Site
from .candidates import Candidate, Suspicion, choose, ranked
from .diagnosis import Diagnosis, camps, fewer
from .evidence import DEFAULT_GROUP, Evidence
from .from_stacks import casualties, have_exited, position_of, without_record
from .parting import Locator
from .rounds import Rounds
from .scenes import Pair
from .trails import strays


class HistoryJudge:
    def __init__(self, evidence: Evidence, locator: Locator) -> None:
        self._evidence, self._locator = evidence, locator
        self._histories = evidence.histories
        self._rounds = Rounds(evidence)
        heads = {rank: self._rounds.head(rank) for rank in sorted(self._histories)}
        self._heads = {rank: index for rank, index in heads.items() if index is not None}
        self._groups: dict[Group, Group] = {}

    def judge(self) -> Diagnosis | None:
        """None if the histories show no rank waiting."""
        if mismatch := self._rounds.mismatch():
            arrivals = self._rounds.arrivals(mismatch[0])
            shapes = {rank: self._call(rank, index).signature for rank, index in arrivals.items()}
            return self._diverged(MISMATCHES[mismatch[1]], arrivals, shapes)
        if not self._heads:
            return None
        if stuck := self._rounds.deadlocked():
            return self._deadlock({rank: self._heads[rank] for rank in stuck})
        found = casualties(self._evidence, self._heads) or self._stragglers() or self._missing()
        return replace(found, positions=found.positions or self._positions())

    def _deadlock(self, heads: Mapping[int, int]) -> Diagnosis:
        message = "the ranks wait for each other on different groups"
        places: Mapping[int, object] = {rank: self._place(rank, i) for rank, i in heads.items()}
        if len(set(places.values())) == 1:
            places = {rank: self._rounds.round(rank, index) for rank, index in heads.items()}
        odd = strays(self._histories, self._heads)
        if odd and set(odd) <= heads.keys() and len(odd) <= len(heads) - len(camps(places)[0]):
            for rank, index in heads.items():
                if rank not in odd and odd[0] in self._rounds.absent(rank, index):
                    return self._parted(message, heads, (rank, odd[0]), odd)
        return self._diverged(message, heads, places)

    def _diverged(
        self, message: str, steps: Mapping[int, int], keys: Mapping[int, object]
    ) -> Diagnosis:
        # Within a small group there is no majority, but the rest of the job may side with one.
        everywhere = {rank: self._place(rank, i) for rank, i in (self._heads | dict(steps)).items()}
        support = Counter(everywhere.values())
        sides = sorted(camps(keys), key=lambda side: (-len(side), -support[everywhere[side[0]]]))
        ranks = sides[0][0], sides[1][0]
        found = self._parted(message, steps, ranks, [rank for side in sides[1:] for rank in side])
        weights = [(len(side), support[everywhere[side[0]]]) for side in sides[:2]]
        ends = steps[ranks[0]], steps[ranks[1]]
        if weights[0] == weights[1] and self._first_is_odd(ranks, ends, found.candidates):
            return replace(found, ranks=tuple(sorted(keys.keys() - sides[1])))
        return found

    def _parted(
        self, message: str, steps: Mapping[int, int], ranks: tuple[int, int], odd: Sequence[int]
    ) -> Diagnosis:
        """`ranks` are a usual and an odd one, whose ways are traced back."""
        usual, other = ranks
        ends = steps[usual], steps[other]
        places = self._site(usual, ends[0]), self._site(other, ends[1])
        pair = self._pair(usual, other, (ends[0] + 1, ends[1] + 1))
        candidates = ranked(pair.candidates(self._locator, places, ends))
        agreed = {rank: self._previous(rank, index) for rank, index in steps.items()}
        return Diagnosis(
            "diverged",
            message,
            tuple(sorted(odd)),
            self._positions(steps),
            views_of(
                {r: self._position(r, i, "issued") for r, i in agreed.items() if i is not None}
            ),
            choose(candidates),
            candidates,
        )

    def _first_is_odd(
        self, ranks: tuple[int, int], ends: tuple[int, int], candidates: Sequence[Candidate]
    ) -> bool:
        """Of two equal sides, the odd one does what is new, or else took the less usual way."""
        familiar = [
            any(self._place(rank, i) == self._place(rank, end) for i in range(end))
            for rank, end in zip(ranks, ends, strict=True)
        ]
        if familiar[0] != familiar[1]:
            return familiar[1]
        return bool(candidates) and candidates[0].departed == 0

    def _stragglers(self) -> Diagnosis | None:
        """Follow the waiting to the ranks that wait for nobody."""
        waiters: dict[int, tuple[int, int]] = {}
        for rank, indices in self._rounds.unfinished.items():
            for index in sorted({indices[0], self._heads[rank]} if indices else ()):
                if (each := self._rounds.absent(rank, index)) and each[0] not in waiters:
                    waiters |= {absent: (rank, index) for absent in each if absent not in waiters}
        idle = sorted(rank for rank in waiters if rank not in self._heads)
        lagging = [] if self._evidence.from_logs else self._rounds.lagging()
        if lagging and 2 * len(lagging) <= self._evidence.world_size:
            message = f"{name_ranks(lagging)} never finished an operation that peers completed"
            if idle:
                message += f", and {name_ranks(idle)} issued nothing more"
            hint = "That points to the device or the network there; see dmesg and nvidia-smi."
            return Diagnosis("stalled", message, tuple(sorted(lagging + idle)), notes=(hint,))
        if not idle:
            return None
        return self._absentees(idle, *waiters[idle[0]])

    def _absentees(self, idle: Sequence[int], waiter: int, index: int) -> Diagnosis:
        """Ranks that are alive but issue nothing are slow, unless they have gone another way."""
        rank, who = idle[0], name_ranks(idle)
        ends = index, len(self._histories[rank].steps)
        pair = self._pair(waiter, rank, ends)
        place, last = self._site(waiter, index), self._sites(rank, ends[1])[-1:]
        live = self._evidence.snapshots.get(rank)
        elsewhere = None
        if pair.ends_apart and last[0].lines == place.lines:
            elsewhere = f"{who} had already passed the line at which the others wait"
            live = None
        elif live.state == "exited" if live else have_exited(self._evidence, idle):
            elsewhere = f"{who} finished the script while the others waited"
        elif live and live.state == "waiting" and live.site.lines != place.lines:
            elsewhere = f"{who} went on to wait elsewhere, and never issued what the others wait in"
        elif live and not self._locator.can_reach(live.site, place):
            elsewhere = f"{who} went past the operation that the others wait in"
        there = live.site if live and live.state != "exited" else None
        if elsewhere:
            candidates = ranked(pair.candidates(self._locator, (place, there), ends))
            found = Diagnosis(
                "diverged", elsewhere, fewer(idle, self._heads), candidates=candidates
            )
            return replace(found, parting=choose(candidates))
        message = f"{who} stopped issuing operations while the others went on to wait"
        if live:
            return Diagnosis("stalled", message, tuple(idle))
        exits = ranked(self._locator.candidates(pair.scene((place, None), ends)))
        if suspects := tuple(each for each in exits if each.suspicion == Suspicion.FINDING):
            message = f"{who} either stalled, or left for a part of the script without collectives"
            return Diagnosis("undecided", message, tuple(idle), candidates=suspects)
        is_gloo = self._histories[waiter].steps[index].group.backend == "gloo"
        if (
            is_gloo
            and last
            and self._locator.may_wait_unrecorded(last[0], self._sites(rank, ends[1]))
        ):
            message = (
                f"{who} either stalled, or came to wait in a call that gloo keeps no record of"
            )
            return Diagnosis("undecided", message, tuple(idle))
        return Diagnosis("stalled", message, tuple(idle))

    def _missing(self) -> Diagnosis:
        """Every rank on record waits, or is not known to be needed."""
        evidence = self._evidence
        waiter, index = next(iter(self._heads.items()))
        groups = {self._histories[rank].steps[i].group for rank, i in self._heads.items()}
        unlisted = any(not group.ranks and group.name != DEFAULT_GROUP for group in groups)
        needed = set().union(*map(self._rounds.members, groups))
        if unlisted:
            needed = set(range(evidence.world_size))
        missing = sorted(needed - self._histories.keys() - evidence.timed_out)
        idle = sorted(needed & self._histories.keys() - self._heads.keys())
        if unlisted and idle and not missing and not evidence.from_logs:
            return self._absentees(idle, waiter, index)
        if not missing:
            message = "every rank on record issued what the others wait in, so none is to blame"
            hint = "That fits a fault in the network, or a rank that these files do not mention."
            return Diagnosis("undecided", message, notes=(hint,))
        place, ends = self._site(waiter, index), (index, index)
        exits = self._locator.candidates(
            self._pair(waiter, waiter, ends).scene((place, None), ends)
        )
        if exits and have_exited(evidence, missing):
            message = f"{name_ranks(missing)} exited while the others waited"
            candidates = ranked(exits)
            found = Diagnosis(
                "diverged", message, fewer(missing, self._heads), candidates=candidates
            )
            return replace(found, parting=choose(candidates))
        suspects = [*exits, *self._locator.related([place]), *self._locator.doubts([place])]
        return without_record(evidence, missing, suspects)

    def _pair(self, first: int, second: int, ends: tuple[int, int]) -> Pair:
        histories = self._histories[first], self._histories[second]
        return Pair(histories, (self._sites(first, ends[0]), self._sites(second, ends[1])))

    def _sites(self, rank: int, count: int) -> list[Site]:
        return [self._site(rank, index) for index in range(count)]

    def _site(self, rank: int, index: int) -> Site:
        """Where a step was issued. If the dump does not say, the source or a stack may."""
        history = self._histories[rank]
        step = history.steps[index]
        if step.call.site.stack and not step.in_backward:
            return step.call.site
        live = self._evidence.snapshots.get(rank)
        if (
            live
            and live.state == "waiting"
            and index == len(history.steps) - 1 in self._rounds.unfinished[rank]
        ):
            return live.site
        return (step.in_backward and self._backward) or step.call.site

    @cached_property
    def _backward(self) -> Site | None:
        steps = {step for history in self._histories.values() for step in history.steps}
        return self._locator.backward_call({s.call.site for s in steps if not s.in_backward})

    def _call(self, rank: int, index: int) -> Call:
        return self._histories[rank].steps[index].call

    def _place(self, rank: int, index: int) -> object:
        return self._site(rank, index).lines, self._call(rank, index).signature

    def _previous(self, rank: int, index: int) -> int | None:
        steps = self._histories[rank].steps
        earlier = (i for i in reversed(range(index)) if steps[i].group is steps[index].group)
        return next(earlier, None)

    def _positions(self, steps: Mapping[int, int] | None = None) -> tuple[View, ...]:
        positions = {
            rank: position_of(self._evidence, rank) for rank in range(self._evidence.world_size)
        }
        for rank, history in self._histories.items():
            if steps and rank in steps:
                positions[rank] = self._position(rank, steps[rank], "issued")
            elif rank in self._heads:
                positions[rank] = self._position(rank, self._rounds.unfinished[rank][0], "waiting")
            elif positions[rank][0] == "missing":
                last = history.steps[-1].call.site if history.steps else None
                positions[rank] = "idle", None, last
        return views_of(positions)

    def _position(self, rank: int, index: int, state: State) -> Position:
        step, site = self._histories[rank].steps[index], self._site(rank, index)
        if step.group not in self._groups:
            members = self._rounds.members(step.group)
            self._groups[step.group] = replace(step.group, ranks=members)
        return state, replace(step.call, group=self._groups[step.group], site=site), site
