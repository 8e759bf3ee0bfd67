"""What runs on Ray's workers, and what they are given."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.leaves import localised
from collint.domain.values import Value
from collint.interpret import collectives
from collint.interpret.calls import Call
from collint.libraries.python.iterators import stream_of
from collint.libraries.python.system import call_with
from collint.libraries.registry import handler
from collint.libraries.torch.data import own_share
from collint.libraries.torch_distributed.wrappers import DDP, FSDP

_TUNE_AND_TRAIN = ("ray.tune.", "ray.train.")


@handler
def do_on_workers(call: Call) -> Value:
    config = call.given("train_loop_config") or v.opaque(call.frame.new_object(call.site, "config"))
    call.invoke(call.get("train_loop_per_worker") or v.PLAIN, config)
    return call.new()


@handler
def do_ray_report(call: Call) -> Value:
    """Workers of Ray Train wait for each other here. A trial of Ray Tune is one process."""
    names = {f"{each.module}.{each.member}." for each in call.frame.module.tree.imports}
    tunes, trains = (any(e.startswith(root) for e in names) for root in _TUNE_AND_TRAIN)
    if trains or not tunes:
        collectives.emit(call, "ray.train barrier")
    return v.PLAIN


@handler
def do_ray_model(call: Call) -> Value:
    model, strategy = call.get("model") or v.PLAIN, call.constant("parallel_strategy", "ddp")
    if strategy is None:
        return model
    name = FSDP if strategy == "fsdp" else DDP
    wrapper = v.reference(call.frame.machine.program.external(name))
    return call_with(call, wrapper, None, call.given("parallel_strategy_kwargs"), model)


@handler
def do_ray_loader(call: Call) -> Value:
    """A sampler is added to a map-style loader, so that one which is uneven stays so."""
    loader = call.get("data_loader") or v.PLAIN
    if call.flag("add_dist_sampler", default=True) is False:
        return loader
    shares = own_share(call, stream_of(call, loader), "Ray gives each worker its own batches")
    return shares.noted("loader")


@handler
def do_remote_argument(call: Call) -> Value:
    """The driver sends each actor its own part of the data, and all of them the same settings."""
    given, names = call.at(0), call.frame.machine.program.specs.listed["@batch-names"]
    name = next((obj.root.name for obj in given.objects), "")
    if name not in names:
        return given
    note = f"the driver sends `{name}` to this actor"
    local = variation.source("data", call.site, note, "each actor gets its own data")
    if given.elem is not None:
        return given._replace(elem=localised(given.elem, local))
    return given._replace(content=local)
