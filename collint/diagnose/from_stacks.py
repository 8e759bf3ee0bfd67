"""Reach a verdict from where each rank's main thread was, and from how the ranks ended."""

import signal
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from ..verify.outcome import Position, name_ranks, views_of
from .candidates import Candidate, Suspicion, choose, ranked
from .diagnosis import Diagnosis, camps, fewer
from .evidence import Evidence, Snapshot
from .parting import Locator, Scene

# The launcher ends the survivors with one, and the watchdog its own rank with the other.
_ECHOES = (0, -signal.SIGTERM, -signal.SIGABRT)
_MAX_SIDES = 4


def judge_stacks(evidence: Evidence, locator: Locator) -> Diagnosis:
    snapshots = evidence.snapshots.values()
    is_over = bool(evidence.exits) or any(each.state != "failed" for each in snapshots)
    found = (is_over and casualties(evidence)) or _compare(evidence, locator)
    if found.verdict != "stalled":
        # Stacks do not show a slip that lies further back.
        listed = {(each.path, each.line) for each in found.candidates}
        sites = [each.site for each in snapshots]
        doubts = ranked([*locator.doubts(sites), *locator.related(sites)])
        if not (listed or doubts):
            doubts = ranked(locator.doubts(sites, Suspicion.UNREMARKED))
        more = tuple(each for each in doubts if (each.path, each.line) not in listed)
        found = replace(found, candidates=found.candidates + more)
    positions = {rank: position_of(evidence, rank) for rank in range(evidence.world_size)}
    return replace(found, positions=views_of(positions))


def position_of(evidence: Evidence, rank: int) -> Position:
    if (seen := evidence.snapshots.get(rank)) is None:
        return "failed" if rank in evidence.first_failures else "missing", None, None
    return "busy" if seen.state == "unclear" else seen.state, None, seen.site


def casualties(evidence: Evidence, waiting: Iterable[int] = ()) -> Diagnosis | None:
    """The ranks that died of something other than waiting."""
    causes = {}
    suspects = {*evidence.snapshots, *evidence.first_failures} - {*evidence.timed_out, *waiting}
    for rank in sorted(suspects):
        seen, status = evidence.snapshots.get(rank), evidence.exits.get(rank, 0)
        if seen and seen.state == "failed":
            causes[rank] = f"failed with {seen.error[:200]}"
        elif status not in _ECHOES and not seen:
            causes[rank] = f"exited with {status}"
            with suppress(ValueError):
                causes[rank] = f"was killed by {signal.Signals(-status).name}"
    if not causes:
        return None
    first, *others = causes
    more = f"; {name_ranks(others)} ended too" if others else ""
    return Diagnosis("stalled", f"rank {first} {causes[first]}{more}", tuple(causes))


def have_exited(evidence: Evidence, silent: Iterable[int]) -> bool:
    """Whether these ranks ended normally: they hung up, and the launcher saw no failure there."""
    ended = [each for each in evidence.snapshots.values() if each.error]
    hung_up = bool(ended) and all(each.lost_a_peer for each in ended)
    statuses = {evidence.exits.get(rank, 0) for rank in silent}
    return hung_up and bool(evidence.exits) and statuses <= {0, -signal.SIGTERM}


def without_record(
    evidence: Evidence, missing: Sequence[int], suspects: Iterable[Candidate]
) -> Diagnosis:
    """Ranks that left nothing are dead, unless the source offers them a way out."""
    who = name_ranks(missing)
    candidates = tuple(each for each in ranked(suspects) if each.suspicion < Suspicion.UNLIKELY)
    if evidence.aborted_on_size:
        message = f"gloo aborted {who}, because the ranks' collectives had different sizes"
        return Diagnosis("diverged", message, tuple(missing), candidates=candidates)
    from_dumps = bool(evidence.histories) and not evidence.from_logs
    if candidates or not from_dumps or 2 * len(missing) > evidence.world_size:
        message = f"the others wait for {who}, of which nothing is on record"
        return Diagnosis("undecided", message, tuple(missing), candidates=candidates)
    hint = "If that dump exists but was not collected, add it and run this again."
    message = f"the others wait for {who}, which left no dump: dead, or frozen"
    return Diagnosis("stalled", message, tuple(missing), notes=(hint,))


def _compare(evidence: Evidence, locator: Locator) -> Diagnosis:
    snapshots = evidence.snapshots
    missing = [rank for rank in range(evidence.world_size) if rank not in snapshots]
    waiting = {r: each for r, each in snapshots.items() if each.state in ("waiting", "unclear")}
    if not waiting:
        return Diagnosis("undecided", "no rank is seen to wait for another")
    sides = camps({rank: each.site.lines for rank, each in waiting.items()})
    usual = snapshots[sides[0][0]]
    if away := sorted(snapshots.keys() - waiting.keys()):
        return _not_waiting(away, snapshots[away[0]], usual, locator, evidence)
    if len(sides) > 1:
        return _waiting_apart(
            sides, evidence, locator, is_whole=not missing or evidence.aborted_on_size
        )
    if not missing:
        return Diagnosis("undecided", "every rank on record is at the same place")
    candidates = ranked(locator.candidates(Scene((usual.site, None))))
    if candidates and have_exited(evidence, missing):
        message = f"{name_ranks(missing)} exited while the others waited"
        parting = choose(candidates, from_stacks=True)
        return Diagnosis(
            "diverged", message, fewer(missing, waiting), parting=parting, candidates=candidates
        )
    return without_record(evidence, missing, candidates if evidence.aborted_on_size else ())


def _not_waiting(
    away: Sequence[int], seen: Snapshot, usual: Snapshot, locator: Locator, evidence: Evidence
) -> Diagnosis:
    who, ranks = name_ranks(away), tuple(away)
    scene = Scene((usual.site, None if seen.state == "exited" else seen.site))
    if seen.state == "exited" or not locator.can_reach(seen.site, usual.site):
        candidates = ranked(locator.candidates(scene))
        if not any(each.suspicion < Suspicion.UNLIKELY for each in candidates):
            return Diagnosis("undecided", f"{who} got ahead of ranks that wait", ranks)
        if usual.state == "waiting" and (candidates[0].finding or _blocks(evidence)):
            message = f"{who} went past the place at which the others wait"
            parting = choose(candidates, from_stacks=True)
            odd = fewer(away, evidence.snapshots.keys() - away)
            return Diagnosis("diverged", message, odd, parting=parting, candidates=candidates)
        message = f"{who} went past the place at which the others seem to wait"
        return Diagnosis("undecided", message, ranks, candidates=candidates)
    if 2 * len(away) > len(evidence.snapshots) and usual.state == "unclear":
        return Diagnosis("undecided", "most ranks are at work, so the job may only be slow")
    return Diagnosis("stalled", f"the others wait for {who}, busy outside any collective", ranks)


def _waiting_apart(
    sides: list[list[int]], evidence: Evidence, locator: Locator, *, is_whole: bool
) -> Diagnosis:
    """NCCL only enqueues, so ranks that wait at different lines may merely have run ahead."""
    places = [evidence.snapshots[side[0]].site for side in sides[:_MAX_SIDES]]
    scenes = [Scene(pair) for pair in combinations(places, 2)]
    candidates = ranked(each for scene in scenes for each in locator.candidates(scene))
    if len(sides[0]) == len(sides[1]) and candidates and candidates[0].departed == 0:
        sides[:2] = sides[1], sides[0]
    odd = tuple(sorted(rank for side in sides[1:] for rank in side))
    in_collectives = all(each.state == "waiting" for each in evidence.snapshots.values())
    parting = choose(candidates, from_stacks=True)
    if parting and parting.kind == "loop" and len(sides) > 2:
        # With several groups, the ranks that stay in a loop are held up on different lines of it.
        inside = {r for r, each in evidence.snapshots.items() if parting.holds(each.site)}
        odd = fewer(evidence.snapshots.keys() - inside, inside) or odd
    is_borne_out = parting is not None and parting.suspicion == Suspicion.FINDING
    if parting and parting.kind != "loop" and any(map(locator.is_in_a_subgroup, places[1:])):
        is_borne_out = False  # These may only wait for a member that has joined the majority.
    if is_whole and in_collectives and (_blocks(evidence) or is_borne_out):
        message = "the ranks wait in different collectives"
        return Diagnosis("diverged", message, odd, parting=parting, candidates=candidates)
    message = "the ranks are at different places, but stacks alone do not prove that they parted"
    return Diagnosis("undecided", message, odd, candidates=candidates)


def _blocks(evidence: Evidence) -> bool:
    """Whether the backend is known to be gloo, on which a rank stays in the call that hangs."""
    return any("gloo" in each.error for each in evidence.snapshots.values())
