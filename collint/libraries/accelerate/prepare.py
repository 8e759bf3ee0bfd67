"""What `prepare` does to models and loaders, and how accelerate splits inputs."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.effects import Effects
from collint.domain.extent import Extent
from collint.domain.leaves import localised, mapped
from collint.domain.values import Value
from collint.domain.variation import AGREED, FITTED, SAME, Variation
from collint.frontend.names import last_name
from collint.index.symbols import Class
from collint.interpret import collectives, containers
from collint.interpret.calls import Call
from collint.interpret.freezing import is_frozen
from collint.interpret.iteration import has_method
from collint.interpret.references import Manager
from collint.libraries.accelerate import plans
from collint.libraries.accelerate.accelerator import plan_of, setting
from collint.libraries.python.iterators import stream_of
from collint.libraries.registry import handler

EVEN = Variation(SAME, FITTED)
_LOADERS = ("loader", "data", "_dl", "dl_", "batches")
_NOT_MODELS = ("optim", "sched", "lr_", "_opt", "opt_")


def is_iterable_style(call: Call, dataset: Value) -> bool:
    return dataset.kind == v.STREAM or any(
        has_method(call.frame, obj, "__iter__") for obj in dataset.objects
    )


def shared_out(call: Call, loader: Value, length: Variation | None = None) -> Value:
    """A loader that gives each rank its own batches: as many, unless its own length differs."""
    source = stream_of(call, loader)
    local = variation.source("data", call.site, "each rank loads its own batches")
    item = containers.element(source)
    plain = Value(local, item.kind, (OTHER, None) if None in item.literals else (OTHER,))
    plain = plain._replace(notes=item.notes & {"stacked"})
    is_known = item.kind >= v.TUPLE or item.entries or item.extent.is_padded
    item = localised(item, local) if is_known else plain
    own = source.extent.length
    extent = Extent(length or (own if own.varies else EVEN), is_endless=source.extent.is_endless)
    batches = v.many(item, extent, v.STREAM)._replace(pull=source.pull, refs=loader.refs)
    return batches._replace(literals=() if loader.refs else batches.literals).noted("loader")


def prepared_loader(call: Call, loader: Value, owner: Value) -> Value:
    """By default the main process reads an iterable dataset, and broadcasts each batch."""
    dispatch, even = (setting(call, name, owner) for name in ("dispatch_batches", "even_batches"))
    dataset = call.field("dataset", loader) if loader.objects else None
    is_stream = dataset is not None and is_iterable_style(call, dataset)
    mode = dispatch.constant if dispatch else None
    if mode is True or (mode is None and is_stream):
        return shared_out(call, loader, EVEN)._replace(pull=_broadcast(call))
    if mode is not False and is_stream:
        return shared_out(call, loader, variation.unknown(call.site, "batches may be dispatched"))
    length = None
    if even is not None and even.constant is False and not is_stream:
        length = variation.source("data", call.site, "even_batches=False leaves the ranks uneven")
    batches = shared_out(call, loader, length)
    shuffle = call.field("<shuffle>", loader) if loader.objects else None
    if shuffle is not None and shuffle.constant is True:
        return batches._replace(pull=_broadcast(call, "once") + batches.pull)
    return batches


def _broadcast(call: Call, *tags: str) -> Effects:
    frame = call.frame
    read = Call(frame, call.site, "reading a prepared loader")
    tagged = frozenset(tags) | (frame.modes & {"joined"})
    return frame.capture(lambda: collectives.emit(read, "broadcast", tags=tagged))


def _role(call: Call, value: Value, label: str) -> str:
    """What an argument is: by its class, or else by its name."""
    program = call.frame.machine.program
    if value.is_none:
        return ""
    if value.kind == v.STREAM or "loader" in value.notes:
        return "loader"
    for obj in value.objects:
        if isinstance(obj.cls, Class) and program.is_module(obj.cls):
            return "model"
        if isinstance(obj.cls, Class) and has_method(call.frame, obj, "__iter__"):
            is_loader = "torch.utils.data.DataLoader" in program.sections(obj.cls)
            return "loader" if is_loader else ""
        if isinstance(obj.cls, str):
            return "model" if program.specs.is_a(obj.cls, "torch.nn.Module") else ""
    names = "_".join(["", label, *(obj.name for obj in value.objects[:1] if not label), ""]).lower()
    if any(word in names for word in _NOT_MODELS):
        return ""
    return "loader" if any(word in names for word in _LOADERS) else "model"


def _prepared(call: Call, value: Value, label: str) -> Value:
    role = _role(call, value, label)
    if role == "loader":
        return prepared_loader(call, value, call.subject)
    return _wrapped(call, value) if role == "model" else value


def _wrapped(call: Call, model: Value) -> Value:
    """A wrapper starts by sending the weights round. A frozen model gets none."""
    plan = plan_of(call)
    if model.objects and all(is_frozen(call.frame, obj) for obj in model.objects):
        plan = tuple(each for each in plan if each.gathers)
    elif any(obj.is_built for obj in model.objects):
        collectives.emit(call, "broadcast", assumption="the model has parameters to train")
    return plans.wrap(call, model, plan)


@handler
def do_prepare(call: Call) -> Value:
    if call.more_args is not None or not call.args:
        return v.opaque(call.frame.new_object(call.site, call.name))
    labels = [last_name(each) for each in call.node.arguments] if call.node else []
    if len(labels) != len(call.args):
        labels = [""] * len(call.args)
    results = [_prepared(call, *each) for each in zip(call.args, labels, strict=True)]
    return results[0] if len(results) == 1 else v.sequence(results, v.TUPLE)


@handler
def do_prepare_model(call: Call) -> Value:
    model = call.get("model") or v.PLAIN
    if call.flag("evaluation_mode") is not False:
        return model
    return _wrapped(call, model)


@handler
def do_prepare_loader(call: Call) -> Value:
    return prepared_loader(call, call.get("data_loader") or v.PLAIN, call.subject)


@handler
def do_skip_batches(call: Call) -> Value:
    loader, count = call.get("dataloader") or v.PLAIN, call.get("num_batches") or v.PLAIN
    if not count.content.varies:
        return loader
    rest = count.content.through(call.site, "each rank skips its own number of batches", "data")
    return stream_of(call, loader)._replace(extent=Extent(rest), refs=())


@handler
def do_split_between(call: Call) -> Value:
    inputs = call.get("inputs") or v.PLAIN
    local = variation.source("data", call.site, "each rank gets its own items")
    note = "without apply_padding, the first ranks can get one item more"

    def part(whole: Value) -> Value:
        is_even = call.flag("apply_padding") is not False or whole.extent.length.traits & FITTED
        length = EVEN if is_even else variation.source("data", call.site, note)
        if whole.kind in v.TENSORS:
            return Value(local, whole.kind, extent=Extent(length))
        return v.many(localised(containers.element(whole), local), Extent(length))

    if inputs.kind == v.DICT:
        share = Value(kind=v.DICT, elem=part(containers.any_value(inputs)), key=v.STRING)
        return v.reference(Manager(target=share))
    return v.reference(Manager(target=part(inputs)))


@handler
def do_pad_across(call: Call) -> Value:
    """Each rank keeps its own content, in a shape that all share."""
    given = call.get("tensor") or v.PLAIN
    return mapped(given, lambda leaf: leaf._replace(extent=Extent(inner=AGREED), sample=None))
