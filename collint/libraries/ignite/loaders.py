"""`auto_dataloader` adds a distributed sampler, unless the dataset is iterable-style."""

from __future__ import annotations

from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.libraries.registry import handler
from collint.libraries.torch.data import do_loader, own_share


@handler
def do_shared_loader(call: Call) -> Value:
    loader = do_loader(call)
    shares = own_share(call, loader, "auto_dataloader gives each rank its own batches")
    return shares._replace(refs=loader.refs, literals=())
