"""Judges a loop over something unresolved by the project's own loaders that could stand there."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from collint.domain.effects import BACKWARD, FORWARD
from collint.domain.groups import meets
from collint.domain.variation import ASSUMED, EXHAUSTED, IMPLIED, LOCAL_BY_DEFAULT
from collint.domain.witness import Grown
from collint.index.layout import top_folder
from collint.index.program import Program
from collint.index.scripts import Scripts
from collint.index.symbols import Module
from collint.interpret.frame import Producer
from collint.interpret.iteration import UNKNOWN_DATASET, UNKNOWN_SAMPLER
from collint.judge.partings import Certainty, Parting


def with_candidates(
    program: Program, partings: Sequence[Parting], producers: Collection[Producer]
) -> tuple[Parting, ...]:
    """An unproven loop becomes a warning if an uneven producer could be what it reads."""
    loops = {index: each for index, each in enumerate(partings) if _is_open(program, each)}
    files = {program.modules[each.site.path] for each in loops.values()}
    homes = {each: _homes(program, each, files) for each in _unclaimed(producers, partings)}
    judged = list(partings)
    for index, loop in loops.items():
        near = (producer for producer, paths in homes.items() if loop.site.path in paths)
        if fitting := [producer for producer in near if _fills_the_gap(producer, loop)]:
            judged[index] = _supplied(loop, fitting)
    return tuple(judged)


def _is_open(program: Program, parting: Parting) -> bool:
    can_run_out = parting.kind == "length" or parting.variation.traits & EXHAUSTED
    if not can_run_out or parting.variation.varies or parting.loop is None:
        return False
    words = program.specs.listed["@loader-names"]
    return (
        "loader" in parting.loop.tags
        or any(word in name.lower() for word in words for name in parting.loop.names)
        or parting.kind != "length"
    )


def _homes(program: Program, producer: Producer, files: Iterable[Module]) -> set[str]:
    """The files whose loops it can feed. If one of them imports it, other jobs have their own."""
    scripts, source = program.service(Scripts), program.modules[producer.site.path]
    near = {
        home
        for home in files
        if program.can_meet(source, home) and top_folder(source.path) == top_folder(home.path)
    }
    if tied := {each for each in near if scripts.are_tied(each, source)}:
        near = {each for each in near if each in tied or not scripts.is_job(each)}
    return {each.path for each in near}


def _supplied(parting: Parting, fitting: Iterable[Producer]) -> Parting:
    producer = min(fitting, key=lambda each: (-each.length.level, each.name, each.site))
    length = producer.length._replace(
        level=ASSUMED,
        traits=parting.variation.traits & EXHAUSTED,
        assumption=f"its items come from {producer.name}",
        guard=frozenset(),
    )
    reaches = tuple(
        each
        for each in parting.reaches
        if meets(length, each.operation.group) and each.operation.kind in (FORWARD, BACKWARD)
    )
    return (
        parting._replace(variation=length, reaches=reaches, floor=Certainty.ASSUMED)
        if reaches
        else parting
    )


def _fills_the_gap(producer: Producer, parting: Parting) -> bool:
    """Where a loader is seen being made, only the part of it that is not known is open."""
    missing = {step.note for step in parting.variation.witness}
    return (UNKNOWN_DATASET if "Sampler" in producer.name else UNKNOWN_SAMPLER) not in missing


def _unclaimed(producers: Collection[Producer], partings: Collection[Parting]) -> list[Producer]:
    """The producers whose own loops have not been found. One that has a loop is not lost.

    Only those count that filter or pack. A plain split is mostly padded in a way that was missed.
    One that is only taken to get local data would put one guess on another.
    """
    seen = {
        step.site for each in partings if each.variation.varies for step in each.variation.witness
    }
    return [
        each
        for each in producers
        if each.length.witness[-1].site not in seen and each.length.traits & IMPLIED
        if each.length.assumption != LOCAL_BY_DEFAULT and not _only_passes_on(each)
    ]


def _only_passes_on(producer: Producer) -> bool:
    """A wrapper is as uneven as what one caller gave it. That says nothing of other callers."""
    steps = producer.length.witness[:-1]
    own = [each for each in steps if each.site.path == producer.site.path]
    return bool(own) and all(isinstance(each, Grown) for each in own)
