"""CLD101: a loop whose trip count differs by rank, and whose body communicates."""

from __future__ import annotations

from collint.domain.witness import Site
from collint.judge.partings import Parting
from collint.report import Fix
from collint_rules.queries import runs_dry
from collint_rules.repairs.lockstep import lockstep
from collint_rules.repairs.padding import padding
from collint_rules.repairs.scene import Scene, repair
from collint_rules.repairs.votes import votes
from collint_rules.rule import Check

EXPLANATION = """\
Every rank must issue the same collectives. Under FSDP and ZeRO-3 each forward pass is one, and
under DDP each backward pass is. If one rank gets fewer batches it leaves the loop and enters the
next collective, while the others wait for it in this one. The job hangs with no traceback, and
only for some data sizes.

    for batch in batches[rank::world_size]:  # 11 batches: 6 on one rank, 5 on the other
        total += model(batch).sum()
    dist.all_reduce(total)

The usual causes are slicing by rank, splitting a stream by node, and filtering or packing after
the split. A loop that ends through `next(it, None)` or `StopIteration` counts too. Uneven epochs
are not reported where only steps count and nothing communicates between two epochs.

An evaluation loop is fixed with `lockstep`, which reads every item. A training loop is fixed with
`synced_iter`, which stops all ranks with the shortest and warns about what was left unread. A loop
over micro-batches gets `padded_iter`, which adds repeats of zero weight.

It is a false alarm when the lengths are equal for a reason that the source does not show, such as
a dataset whose size is a multiple of the world size. Declare the loader in `even-loaders`.
"""


def place(parting: Parting) -> Site:
    """The finding belongs to the loop, wherever in it the data runs out."""
    return parting.loop.site if parting.loop else parting.site


def message(parting: Parting) -> str:
    return "ranks run this loop a different number of times, and each pass communicates"


def fix(scene: Scene) -> Fix:
    if scene.choices.uneven_data == "truncate":
        return repair(scene, votes, last=[lockstep, padding])
    return repair(scene, votes, first=[lockstep], last=[padding])


RULE = Check(
    "CLD101",
    "uneven-loop",
    "Ranks run a loop a different number of times, and its body communicates.",
    EXPLANATION,
    precedence=40,
    matches=runs_dry,
    message=message,
    topics=("length differs by rank", "each pass communicates"),
    advice="give every rank the same number of items",
    repair=fix,
    place=place,
)
