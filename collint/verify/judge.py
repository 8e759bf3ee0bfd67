"""Decide what the records read so far amount to."""

from collections.abc import Iterable, Mapping
from functools import partial

from .ledger import Ledger, Round
from .outcome import (
    Divergence,
    Failure,
    LineWarning,
    Outcome,
    Position,
    State,
    Summary,
    Verdict,
    View,
    name_ranks,
    views_of,
)
from .records import Group
from .waits import Wait, blocked_ranks, has_left, open_waits, stuck_ranks

MISMATCHES = {
    "operation": "the ranks issued different collectives",
    "dtype": "the ranks issued the same collective with different dtypes",
    "size": "the ranks issued the same collective with different sizes",
    "root": "the ranks issued the same collective with different roots",
    "reduction": "the ranks issued the same collective with different reductions",
    "members": "the ranks called new_group with different members",
    "line": "the ranks issued equal collectives from different lines",
}
_NOTHING_RECORDED = (
    "the ranks finished, but no collective was recorded, so nothing was compared. "
    "Processes that the script starts itself are not recorded"
)


def judge(ledger: Ledger) -> Outcome:
    waits = open_waits(ledger)
    blocked = blocked_ranks(ledger, waits)
    positions = {rank: _position(ledger, rank, blocked) for rank in range(ledger.world_size)}
    divergence = (
        _mismatch(ledger, positions)
        or _departure(ledger, waits, positions)
        or _deadlock(ledger, blocked, positions)
    )
    failure = _failure(ledger, waits)
    verdict: Verdict = "unfinished"
    if divergence:
        verdict, failure = "diverged", None  # What fails after a divergence is its symptom.
    elif failure:
        verdict = "failed"
    elif positions and all(state == "exited" for state, _, _ in positions.values()):
        verdict = "agreed"
        if ledger.is_empty:
            verdict, failure = "failed", Failure(_NOTHING_RECORDED)
    summary = Summary(
        ranks=ledger.world_size,
        groups=len(ledger.timelines),
        collectives=sum(timeline.agreed for timeline in ledger.timelines.values()),
        transfers=ledger.transfers,
        unchecked=ledger.unchecked,
    )
    warnings = tuple(
        LineWarning(views_of(_issued(each.first)), each.count)
        for each in sorted(ledger.mispairings.values(), key=lambda each: _latest(each.first))
    )
    return Outcome(
        verdict, summary, views_of(positions), warnings, divergence, failure, ledger.is_empty
    )


def _mismatch(ledger: Ledger, positions: Mapping[int, Position]) -> Divergence | None:
    found = [
        (group, timeline.open[timeline.mismatch[0]], timeline.mismatch[1])
        for group, timeline in ledger.timelines.items()
        if timeline.mismatch
    ]
    if not found:
        return None
    group, arrivals, kind = min(found, key=lambda each: _latest(each[1]))
    following = {rank: positions[rank] for rank in group.ranks} | _issued(arrivals)
    return Divergence(
        kind=kind,
        message=MISMATCHES[kind],
        last_agreed=_last_agreed(ledger, group.ranks, arrivals),
        next=views_of(following),
        time=_latest(arrivals),
        settled=len(arrivals) == len(group.ranks),
    )


def _departure(
    ledger: Ledger, waits: Iterable[Wait], positions: Mapping[int, Position]
) -> Divergence | None:
    for wait in waits:
        gone = [rank for rank in wait.absent if has_left(ledger, rank, wait.group)]
        if gone and (wait.collective or _is_awaited(ledger, wait)):
            break
    else:
        return None
    following = {rank: positions[rank] for rank in wait.absent} | _issued(wait.arrivals)
    times = [_latest(wait.arrivals)]
    for rank in gone:
        state = ledger.ranks[rank]
        times.append(state.exit.time if state.exit else state.closed[wait.group])
        following[rank] = ("exited" if state.exit else "closed", None, None)
    exited = all(ledger.ranks[rank].exit for rank in gone)
    left = "exited" if exited else "destroyed the process group"
    return Divergence(
        kind="exit",
        message=f"{name_ranks(gone)} {left} while {name_ranks(wait.arrivals)} waited",
        last_agreed=_last_agreed(ledger, following, wait.arrivals),
        next=views_of(following),
        time=max(times),
        settled=exited and wait.collective,
    )


def _is_awaited(ledger: Ledger, transfer: Wait) -> bool:
    """A receive may be posted for a message that never comes, so long as nobody waits for it."""
    [(rank, issue)] = transfer.arrivals.items()
    state = ledger.ranks[rank]
    if state.exit:  # gloo raises in the rank whose peer hangs up.
        return state.exit.status != 0 and state.last is issue
    return bool(
        state.pause and state.pause.waiting and state.pause.on_handle and state.last is issue
    )


def _deadlock(
    ledger: Ledger, blocked: Mapping[int, list[Wait]], positions: Mapping[int, Position]
) -> Divergence | None:
    stuck = stuck_ranks(blocked, partial(has_left, ledger))
    if not stuck:
        return None
    issues = {rank: wait.arrivals[rank] for rank, wait in stuck.items()}
    waits = set(stuck.values())
    gone = {rank for wait in waits for rank in wait.absent if has_left(ledger, rank, wait.group)}
    following = {rank: positions[rank] for rank in gone} | _issued(issues, "waiting")
    if gone:
        message = f"{name_ranks(gone)} left while {name_ranks(stuck)} waited"
    elif all(wait.collective for wait in waits):
        message = "the ranks wait for each other on different groups"
    else:
        message = "the ranks wait for each other, with a send or receive that has no partner"
    return Divergence(
        kind="exit" if gone else "deadlock",
        message=message,
        last_agreed=_last_agreed(ledger, following, issues),
        next=views_of(following),
        time=_latest(issues),
        settled=False,
    )


def _failure(ledger: Ledger, waits: Iterable[Wait]) -> Failure | None:
    """The failure that came first. One in a rank that was waiting is likely an echo of it."""
    absent_for = {rank: wait.absent for wait in waits for rank in wait.arrivals}
    failed = [
        (rank in absent_for, state.exit.time, rank, state.exit)
        for rank, state in ledger.ranks.items()
        if state.exit and state.exit.status
    ]
    if not failed:
        return None
    *_, rank, end = min(failed)
    message = f"rank {rank} failed" if end.traceback else f"rank {rank} exited with {end.status}"
    if absent := absent_for.get(rank):
        message += f" in an operation that {name_ranks(absent)} never joined"
    return Failure(message, rank, end.traceback)


def _position(ledger: Ledger, rank: int, blocked: Mapping[int, list[Wait]]) -> Position:
    state = ledger.ranks.get(rank)
    if state is None:
        return "missing", None, None
    if state.exit:
        return "failed" if state.exit.status else "exited", None, None
    if rank in blocked:
        call = blocked[rank][0].arrivals[rank].call
        return "waiting", call, call.site
    if state.pause:
        return "running", None, state.pause.site
    return "running", None, state.last.call.site if state.last else None


def _last_agreed(ledger: Ledger, ranks: Iterable[int], following: Round) -> tuple[View, ...]:
    """The latest collective that all these ranks shared before they issued `following`."""
    involved = set(ranks)
    witness = min(following)

    def qualifies(group: Group, agreed: Round) -> bool:
        return (
            witness in agreed
            and agreed[witness].number < following[witness].number
            and involved <= group.positions.keys()
        )

    rounds = [
        timeline.last_agreed
        for group, timeline in ledger.timelines.items()
        if timeline.last_agreed and qualifies(group, timeline.last_agreed)
    ]
    if not rounds:
        return ()
    latest = max(rounds, key=lambda agreed: agreed[witness].number)
    return views_of(_issued({rank: latest[rank] for rank in involved}))


def _issued(arrivals: Round, state: State = "issued") -> dict[int, Position]:
    return {rank: (state, issue.call, issue.call.site) for rank, issue in arrivals.items()}


def _latest(arrivals: Round) -> float:
    return max(issue.time for issue in arrivals.values())
