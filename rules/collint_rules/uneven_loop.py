"""CLD101: a loop whose trip count differs by rank, and whose body communicates."""

from __future__ import annotations

from dataclasses import replace

from collint.analysis.domain import facets as f
from collint.analysis.domain.divergence import Divergence, Kind
from collint.report import Fix, Rewrite
from collint_rules.remedies import GUARDED, lockstep_fix, vote_fix, votes_in_world
from collint_rules.rule import FixChoices, Rule, Verdict

EXPLANATION = """\
Every rank must issue the same collectives. Under FSDP and ZeRO-3 each forward pass is one, and
under DDP each backward pass is. If one rank gets fewer batches it leaves the loop and enters the
next collective, while the others wait for it in this one. The job hangs with no traceback, and
only for some data sizes.

    for batch in batches[rank::world_size]:  # 11 batches: 6 on one rank, 5 on the other
        total += model(batch).sum()
    dist.all_reduce(total)

The usual causes are slicing by rank, splitting a stream by node, and filtering or packing after
the split. A loop that ends through `next(it, None)` or `StopIteration` counts too.

The fix wraps the iterable in `synced_iter`, which stops all ranks with the shortest and warns
about what was left unread. With `uneven-data = "finish"` it uses `lockstep` where it can, and
reads everything.

It is a false alarm when the lengths are equal for a reason that the source does not show, such as
a dataset whose size is a multiple of the world size. Declare the loader in `even-loaders`.
"""


def matches(divergence: Divergence) -> bool:
    kind, cause = divergence.kind, divergence.cause
    if kind is Kind.WHILE:
        return bool(cause & (f.EXHAUSTED | f.COUNT)) or not cause & (f.DATA | f.CLOCK | f.POLARITY)
    ends_loop = divergence.loop is not None and divergence.exit in ("break", "return")
    return kind is Kind.LENGTH or (ends_loop and bool(cause & f.EXHAUSTED))


def at_header(divergence: Divergence) -> Divergence:
    """The finding belongs to the loop, wherever in it the data runs out."""
    assert divergence.loop is not None
    return replace(divergence, span=divergence.loop.header, test=divergence.span)


def judge(divergence: Divergence, choices: FixChoices) -> Verdict:
    message = "ranks run this loop a different number of times, and each pass communicates"
    return Verdict(message, "length differs by rank", _remedy(divergence, choices))


def _remedy(divergence: Divergence, choices: FixChoices) -> Fix | str:
    loop = divergence.loop
    assert loop is not None
    if not divergence.reached_by_all:
        return GUARDED + "give every rank the same number of items"
    if choices.uneven_data == "finish" and (fix := lockstep_fix(loop)):
        return fix
    if divergence.kind is not Kind.LENGTH:
        return _vote(divergence)
    if loop.local_exits:
        return "no fix is offered, because the body also has an exit that only some ranks take"
    if loop.tests_length:
        return "no fix is offered, because the body tests a length that differs by rank"
    if loop.is_map:
        return "no fix is offered for map(); wrap its iterable in synced_iter(...)"
    if loop.is_async:
        return "no fix is offered for `async for`; give every rank the same number of items"
    if divergence.depends_on_keys:
        return "no fix is offered, because the keys differ too; loop over their sorted union"
    rewrite = Rewrite("call", loop.header, "synced_iter")
    fix = Fix("safe", "wrap the iterable in synced_iter(...)", (rewrite,))
    if loop.micro_batches:
        caveat = "this drops part of a batch on the ranks that have more"
    elif not votes_in_world(divergence):
        caveat = "all ranks of the job vote; pass group= if only some of them run this loop"
    elif divergence.certainty:
        caveat = "if the loop does not communicate in your runs, this drops data for nothing"
    else:
        return fix
    return replace(fix, safety="unsafe", caveat=caveat)


def _vote(divergence: Divergence) -> Fix | str:
    if divergence.is_handler:
        return "no fix is offered for a caught StopIteration; loop over synced_iter(...) instead"
    function = "all_ranks" if divergence.stays_if_true else "any_rank"
    caveat = "ranks that have more data drop it without a warning"
    return vote_fix(replace(divergence, span=divergence.test or divergence.span), function, caveat)


RULE = Rule(
    "CLD101",
    "uneven-loop",
    "Ranks run a loop a different number of times, and its body communicates.",
    EXPLANATION,
    matches,
    judge,
)
