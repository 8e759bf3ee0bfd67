"""What could not be read, apart from the places that the interpreter notes as it goes."""

from __future__ import annotations

from collections.abc import Iterator

from collint.domain.witness import Note, Site
from collint.index.program import Program
from collint.index.symbols import External
from collint.interpret.blind_spots import is_undescribed

_HOOKS = {"train_step", "training_step", "validation_step", "eval_step", "compute_loss"}


def of_launches(program: Program) -> Iterator[Note]:
    for each in program.launches.malformed():
        description = f"this config seems to choose a wrapping, but does not parse: {each.reason}"
        yield Note("blind-spot", Site(each.path, "", each.line), description)


def of_classes(program: Program) -> Iterator[Note]:
    """A class that has a training step, and a base class from a library with no spec."""
    for module in program.sources:
        outlines = module.tree.outlines.values()
        hooks = {each.owner: each.name for each in outlines if each.name in _HOOKS and each.owner}
        for owner, hook in hooks.items():
            cls = module.classes[owner]
            for base in program.lineage(cls):
                if isinstance(base, External) and is_undescribed(program, base):
                    advice = "describe its hooks in a file under `models`"
                    description = f"{base.name} is not known, and seems to call {hook}; {advice}"
                    yield Note("blind-spot", cls.site, description)
