"""What could not be read, apart from the places that the interpreter notes as it goes."""

from __future__ import annotations

from collections.abc import Iterator

from collint.domain.witness import Note, Site
from collint.index.program import Program


def of_launches(program: Program) -> Iterator[Note]:
    for each in program.launches.malformed():
        description = f"this config seems to choose a wrapping, but does not parse: {each.reason}"
        yield Note("blind-spot", Site(each.path, "", each.line), description)
