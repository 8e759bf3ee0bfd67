"""Go back through two ranks' histories for the moments at which they can have parted."""

from collections.abc import Iterator

from ..verify.records import Site
from .candidates import Candidate
from .evidence import History
from .parting import Locator, Scene

_MAX_SLIPS = 5


class Pair:
    """Two ranks, each up to the step at which it is stuck.

    Ranks can part well before it shows, for as long as equal collectives keep pairing up.
    """

    def __init__(
        self, histories: tuple[History, History], sites: tuple[list[Site], list[Site]]
    ) -> None:
        """`sites` holds the place of each step, and ends where the comparison does."""
        self._sites = sites
        first, second = (
            {
                (step.group, number): index
                for index, (step, number) in enumerate(zip(each.steps, each.numbers, strict=True))
                if index < len(own) and not step.is_transfer and own[index].stack
            }
            for each, own in zip(histories, sites, strict=True)
        )
        self._paired = [(index, second[key]) for key, index in first.items() if key in second]
        self._apart = [sites[0][i].lines != sites[1][j].lines for i, j in self._paired]

    @property
    def ends_apart(self) -> bool:
        return any(self._apart[-1:])

    def candidates(
        self, locator: Locator, places: tuple[Site, Site | None], ends: tuple[int, int]
    ) -> list[Candidate]:
        """`ends` counts the steps that each rank issued before it came to its place."""
        final = self.scene(places, ends)
        runs = list(self._runs())
        slips = [scene for scene in runs if self._is_slip(scene)][:_MAX_SLIPS]
        last = runs[-1] if runs and not runs[-1].rejoined else final
        earlier = [each for scene in slips for each in locator.candidates(scene)]
        # A library that differs with itself at one line has been put out of step before.
        if earlier and places[0].via and places[1] and places[0].lines == places[1].lines:
            return earlier
        return (
            earlier + locator.candidates(final)
            or locator.candidates(last)
            or locator.candidates(last, loose=True)
            or locator.candidates(last._replace(previous=None))
        )

    def _runs(self) -> Iterator[Scene]:
        """The start of each distinct stretch in which the ranks paired different lines."""
        last_together = max((n for n, apart in enumerate(self._apart) if not apart), default=-1)
        seen = set()
        for n, (i, j) in enumerate(self._paired):
            if self._apart[n] and not (n and self._apart[n - 1]):
                places = self._sites[0][i], self._sites[1][j]
                if places not in seen or n > last_together:
                    seen.add(places)
                    yield self.scene(places, (i, j))._replace(rejoined=n < last_together)

    def scene(self, places: tuple[Site, Site | None], ends: tuple[int, int]) -> Scene:
        before = [sites[:end] for sites, end in zip(self._sites, ends, strict=True)]
        previous = (before[0][-1], before[1][-1]) if all(before) else None
        return Scene(places, previous, before)

    def _is_slip(self, scene: Scene) -> bool:
        """Lines that pair by design, such as a leader's barrier, are each one rank's own."""
        return any(
            place is not None and any(site.lines == place.lines for site in sites)
            for place, sites in zip(scene.places, self._sites[::-1], strict=True)
        )
