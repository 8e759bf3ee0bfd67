"""Every rank draws the batches of all ranks, and the last round is dropped or split."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.extent import Extent
from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.libraries.registry import handler
from collint.libraries.torch.data import as_object, own_share


@handler
def do_cut_sampler(call: Call) -> Value:
    """With `world_size=1` it takes its cuts to be this rank's share already, and evens nothing."""
    cuts = (call.get("cuts") or v.PLAIN).extent.length
    if call.constant("world_size") == 1 and not cuts.varies:
        cuts = variation.unknown(call.site, "how the cuts are shared out is not known")
    batches = own_share(call, v.many(v.FLAG, Extent(cuts)), "each rank gets its own batches")
    return as_object(call, batches)
