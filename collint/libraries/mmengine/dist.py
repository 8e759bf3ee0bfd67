"""What mmengine's helpers return."""

from __future__ import annotations

from collint.domain import samples, variation
from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.extent import Extent
from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.libraries.registry import handler
from collint.libraries.torch_distributed.groups import do_rank, do_size


@handler
def do_rank_and_size(call: Call) -> Value:
    return v.sequence((do_rank(call), do_size(call)), v.TUPLE)


@handler
def do_only_on_main(call: Call) -> Value:
    """The other ranks get None, or an empty list from `gather`."""
    rank = variation.source("rank", call.site, f"only one rank gets the result of {call.name}")
    if call.spec.member == "gather":
        return v.many(v.PLAIN, Extent(rank))
    return Value(literals=(OTHER, None), sample=samples.table_of(1), choice=rank)
