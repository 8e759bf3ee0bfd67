"""Who waits for whom, and which of those waits can never end."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .ledger import Ledger, Round
from .records import Group


@dataclass(frozen=True, eq=False)
class Wait:
    """An operation that some ranks have issued and that needs the `absent` ones."""

    group: Group
    arrivals: Round
    absent: tuple[int, ...]
    collective: bool


def open_waits(ledger: Ledger) -> list[Wait]:
    """Every unfinished operation, oldest first."""
    waits = []
    for group, timeline in ledger.timelines.items():
        for arrivals in timeline.open.values():
            if absent := tuple(rank for rank in group.ranks if rank not in arrivals):
                waits.append(Wait(group, arrivals, absent, collective=True))
    for (group, source, destination, _), queue in ledger.channels.items():
        owner, peer = (source, destination) if queue[0].call.op == "send" else (destination, source)
        waits.append(Wait(group, {owner: queue[0]}, (peer,), collective=False))
    return sorted(waits, key=lambda wait: min(each.time for each in wait.arrivals.values()))


def blocked_ranks(ledger: Ledger, waits: Sequence[Wait]) -> dict[int, list[Wait]]:
    """The ranks that cannot go on until one of the listed operations ends.

    Having an unfinished operation is not enough: it may be asynchronous, and its rank busy.
    """
    unfinished = defaultdict(list)
    for wait in waits:
        for rank in wait.arrivals:
            unfinished[rank].append(wait)
    blocked = {}
    for rank, own in unfinished.items():
        state = ledger.ranks[rank]
        if state.exit and not state.exit.status:
            continue
        own.sort(key=lambda wait: wait.arrivals[rank].number)
        if certain := [wait for wait in own if wait.arrivals[rank].call.blocking]:
            blocked[rank] = certain[:1]
        elif state.pause and state.pause.waiting and rank not in ledger.opaque:
            # Only a wait on a handle can be for a send or receive.
            blocked[rank] = [wait for wait in own if wait.collective or state.pause.on_handle]
    return {rank: own for rank, own in blocked.items() if own}


def has_left(ledger: Ledger, rank: int, group: Group) -> bool:
    """Whether the rank is done with the group of its own accord, rather than by failing."""
    state = ledger.ranks.get(rank)
    if state is None:
        return False
    return state.exit.status == 0 if state.exit else group in state.closed


def stuck_ranks(
    blocked: Mapping[int, Sequence[Wait]], has_left: Callable[[int, Group], bool]
) -> dict[int, Wait]:
    """The ranks that stay blocked even if every other rank does all that is asked of it."""
    waiters = defaultdict(list)
    for rank, own in blocked.items():
        for wait in own:
            waiters[wait].append(rank)
    needed_by = defaultdict(list)
    lacking = {}
    for wait in waiters:
        if not any(has_left(rank, wait.group) for rank in wait.absent):
            held = [rank for rank in wait.absent if rank in blocked]
            lacking[wait] = len(held)
            for rank in held:
                needed_by[rank].append(wait)
    stuck = {rank: own[0] for rank, own in blocked.items()}
    ending = [wait for wait, count in lacking.items() if not count]
    while ending:
        for rank in waiters[ending.pop()]:
            if stuck.pop(rank, None):
                for wait in needed_by[rank]:
                    lacking[wait] -= 1
                    if not lacking[wait]:
                        ending.append(wait)
    return stuck
