"""Compare the ranks' histories: which operations do not fit, and who waits for whom."""

from collections import defaultdict
from collections.abc import Mapping

from ..verify.records import Group, difference
from ..verify.waits import Wait, stuck_ranks
from .evidence import DEFAULT_GROUP, Evidence, History, Step
from .watchdog import UNKNOWN_OPERATION

_ROOTED = ("broadcast", "reduce", "gather", "scatter")

Round = tuple[Group, int]
"""One collective: its group and its number there."""


class Rounds:
    def __init__(self, evidence: Evidence) -> None:
        self._histories = histories = evidence.histories
        self._world = tuple(range(evidence.world_size))
        self._enqueued: defaultdict[Group, dict[int, int]] = defaultdict(dict)
        self._first: dict[Round, Step] = {}
        self._mismatched: dict[Round, str] = {}
        self._with_transfers: set[Group] = set()
        for rank, history in histories.items():
            self._tally(rank, history)
        for rank, history in histories.items():
            for group, number in history.counters.items():
                # A group's counter may be that of a send or receive.
                if group not in self._with_transfers:
                    self._enqueued[group][rank] = max(number, self._enqueued[group].get(rank, 0))
        self._reached = {group: self._reached_by_all(group) for group in self._enqueued}
        # An operation also retires when a peer hangs up, and that peer leaves no dump.
        is_quiet = not any(history.pending for history in histories.values())
        self._may_have_failed = is_quiet and len(histories) < len(self._world)
        self.unfinished = {rank: self._unfinished(history) for rank, history in histories.items()}
        """The indices of each rank's unfinished steps. NCCL runs ahead, so the first one counts."""
        self._open = {r: {self.round(r, i) for i in self._collectives(r)} for r in histories}
        self._absent: dict[Round, tuple[int, ...]] = {}

    def round(self, rank: int, index: int) -> Round:
        history = self._histories[rank]
        return history.steps[index].group, history.numbers[index]

    def members(self, group: Group) -> tuple[int, ...]:
        """gloo lists none, so there they are the ranks that were seen to use the group."""
        if group.name == DEFAULT_GROUP:
            return self._world
        return group.ranks or tuple(sorted(self._enqueued[group]))

    def head(self, rank: int) -> int | None:
        """The index of the first unfinished collective or, failing that, send or receive."""
        return next(iter(self._collectives(rank) or self.unfinished[rank]), None)

    def arrivals(self, wanted: Round) -> dict[int, int]:
        """The index at which each rank issued this collective, if that is still on record."""
        group, number = wanted
        return {
            rank: index
            for rank, history in self._histories.items()
            for index, each in enumerate(history.numbers)
            if each == number and (step := history.steps[index]).group is group
            if not step.is_transfer
        }

    def mismatch(self) -> tuple[Round, str] | None:
        """The earliest collective on which ranks differ and that some rank has not got past."""
        found = []
        for rank, history in self._histories.items():
            for index in self.unfinished[rank] or range(len(history.steps))[-1:]:
                each = self.round(rank, index)
                if each in self._mismatched and not history.steps[index].is_transfer:
                    found.append((each[1], each))
                    break
        if not found:
            return None
        # Numbers compare only within a group.
        earliest = min((each for each in found if each[1][0] is found[0][1][0]), key=lambda e: e[0])
        return earliest[1], self._mismatched[earliest[1]]

    def absent(self, rank: int, index: int) -> tuple[int, ...]:
        """The ranks with a history that never issued their part of this step."""
        step = self._histories[rank].steps[index]
        if step.is_transfer:
            peer = step.call.peer
            return (peer,) if peer in self._histories and not self.unfinished[peer] else ()
        each = self.round(rank, index)
        if each not in self._absent:
            enqueued = self._enqueued[step.group]
            known = (member for member in self.members(step.group) if member in self._histories)
            self._absent[each] = tuple(m for m in known if enqueued.get(m, 0) < each[1])
        return self._absent[each]

    def lagging(self) -> list[int]:
        """The ranks whose oldest unfinished operation has been completed by a peer."""
        completed: dict[Round, bool] = {}
        found = []
        for rank, indices in self.unfinished.items():
            if indices and indices[0] in self._collectives(rank)[:1]:
                group, number = each = self.round(rank, indices[0])
                if each not in completed:
                    completed[each] = self._all_took_part(rank, indices[0]) and any(
                        last >= number and each not in self._open[peer]
                        for peer, last in self._enqueued[group].items()
                    )
                found += [rank] * completed[each]
        return found

    def deadlocked(self) -> list[int]:
        """The ranks in a cycle of waits over several groups, and those that wait for them."""
        excused = set(self.lagging())
        heads = {
            r: own[0] for r in self._histories if (own := self._collectives(r)) and r not in excused
        }
        rounds = {rank: self.round(rank, index) for rank, index in heads.items()}
        waits: dict[Round, Wait] = {}
        for rank, each in rounds.items():
            if each not in waits:
                needed = self.absent(rank, heads[rank]) or self._held_up(each, rounds)
                waits[each] = Wait(each[0], {}, needed, collective=True)
        blocked = {rank: [waits[each]] for rank, each in rounds.items()}
        return sorted(stuck_ranks(blocked, lambda rank, group: False))

    def _all_took_part(self, rank: int, index: int) -> bool:
        """A collective with a root can end on some ranks without a member that left no dump."""
        step = self._histories[rank].steps[index]
        if step.call.op in _ROOTED and not self._histories.keys() >= set(self.members(step.group)):
            return False
        return not self.absent(rank, index)

    def _held_up(self, each: Round, heads: Mapping[int, Round]) -> tuple[int, ...]:
        """Whom a collective waits for although every known member has issued it."""
        group = each[0]
        if group.backend != "gloo":  # A device runs its operations in order.
            return tuple(
                r
                for r in self.members(group)
                if heads.get(r, each) != each and each in self._open[r]
            )
        if len(heads) < len(self._world):
            return ()
        # A member has taken part in the group's earlier collectives, if it has had any.
        strangers = (rank for rank in heads if rank not in self._enqueued[group])
        return tuple(r for r in strangers if each[1] == 1 or not self._histories[r].is_whole)

    def _tally(self, rank: int, history: History) -> None:
        latest = {}
        for step, number in zip(history.steps, history.numbers, strict=True):
            if step.is_transfer:
                self._with_transfers.add(step.group)
                continue
            latest[step.group] = number
            if step.call.op != UNKNOWN_OPERATION:
                first = self._first.setdefault((step.group, number), step)
                if first is not step and (kind := difference(first.call, step.call)):
                    self._mismatched.setdefault((step.group, number), kind)
        for group, number in latest.items():
            self._enqueued[group][rank] = number

    def _reached_by_all(self, group: Group) -> int:
        """A rank whose buffer has wrapped may have used the group further back."""
        enqueued, histories = self._enqueued[group], self._histories
        known = (
            r
            for r in self.members(group)
            if r in enqueued or (r in histories and histories[r].is_whole)
        )
        return min((enqueued.get(rank, 0) for rank in known), default=0)

    def _unfinished(self, history: History) -> list[int]:
        """gloo retires an operation that timed out, but none can end without all its members."""
        indices = set(history.pending)
        for index in reversed(range(len(history.steps))):
            group = history.steps[index].group
            if group.backend != "gloo" or history.numbers[index] <= self._reached.get(group, 0):
                break
            indices.add(index)
        is_gloo = bool(history.steps) and history.steps[-1].group.backend == "gloo"
        if is_gloo and self._may_have_failed:
            indices.add(len(history.steps) - 1)
        return sorted(indices)

    def _collectives(self, rank: int) -> list[int]:
        steps = self._histories[rank].steps
        return [index for index in self.unfinished[rank] if not steps[index].is_transfer]
