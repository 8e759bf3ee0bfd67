"""What `collint inspect` lists: what was recognised, and what could be neither proved nor read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from collint.api.files import Files
from collint.domain.witness import Note

BLIND_SPOT = "blind-spot"
UNSETTLED = ("unknown-loop", "unknown-branch", BLIND_SPOT)
UNFINISHED = "; if that hides communication, declare it under `collectives` or `synchronisers`"
NOTEBOOK = "this notebook was skipped; move its training code into a .py file, or `exclude` it"


class Recognised(NamedTuple):
    """A sharded model, rank source, collective, unproven loop or branch, or blind spot."""

    kind: str
    path: str
    line: int
    description: str


def located(sightings: Iterable[Note], files: Files) -> list[Recognised]:
    """Call it inside `run_with_deep_stack`."""
    found = {
        Recognised(kind, site.path, files.span(site)[0], description)
        for kind, site, description in sightings
    }
    return sorted(found, key=lambda item: (item.path, item.line, item))
