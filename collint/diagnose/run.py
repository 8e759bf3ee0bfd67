"""From the paths that the user gave to a diagnosis."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ..errors import CollintError
from ..verify.outcome import name_ranks
from .collect import collect
from .diagnosis import Diagnosis
from .evidence import Evidence
from .from_histories import HistoryJudge
from .from_stacks import judge_stacks
from .parting import Locator
from .sources import Sources


def diagnose(paths: Sequence[str], source: str, warn: Callable[[str], None]) -> Diagnosis:
    if not os.path.isdir(source):
        raise CollintError(f"--source needs a folder, and {source} is not one")
    sources = Sources(source)
    evidence = collect(paths, sources, warn)
    locator = Locator(sources)
    found = HistoryJudge(evidence, locator).judge() or judge_stacks(evidence, locator)
    notes = (*found.notes, *evidence.notes, *_gaps(evidence, sources, locator))
    is_settled = found.parting or (found.verdict == "stalled" and evidence.snapshots)
    return replace(found, notes=notes, advice=() if is_settled else tuple(_advice(evidence)))


def _gaps(evidence: Evidence, sources: Sources, locator: Locator) -> Iterator[str]:
    for path in sorted(sources.changed):
        yield (
            f"{os.path.relpath(path, sources.root)} has changed since the job ran, so its lines "
            "cannot be followed. Check out the revision that ran."
        )
    if sources.absent:
        yield (
            f"{min(sources.absent)} was not found under {sources.root}. "
            "Give the folder of the job's source with --source."
        )
    if locator.problem:
        yield f"The source was not checked: {locator.problem}"
    if evidence.histories and not evidence.from_logs:
        if missing := set(range(evidence.world_size)) - evidence.histories.keys():
            yield f"There is no dump for {name_ranks(missing)}."
        if any(each.steps and not each.is_whole for each in evidence.histories.values()):
            yield "The dumps hold only the latest operations; an earlier slip would not show."


def _advice(evidence: Evidence) -> Iterator[str]:
    steps = {step for history in evidence.histories.values() for step in history.steps}
    if evidence.from_logs or not steps:
        yield (
            "flight-recorder dumps from every node: start the job with "
            "TORCH_NCCL_TRACE_BUFFER_SIZE=2000 and TORCH_NCCL_DUMP_ON_TIMEOUT=1"
        )
    elif not any(step.call.site.stack for step in steps):
        yield "dumps with frames: the pickles, not JSON, with TORCH_INCLUDE_STACK_TRACE=1"
    if len(evidence.snapshots) < evidence.world_size:
        yield "each rank's stack while the job hangs: py-spy dump --pid PID > rankN.txt"
    if not evidence.exits and len(evidence.histories) < evidence.world_size > len(
        evidence.snapshots
    ):
        yield "the launcher's log, which says how each rank ended"
    if steps and not evidence.from_logs and len(evidence.snapshots) >= evidence.world_size:
        yield "a full trace: run the job under `python -m collint_runtime.trace`"
