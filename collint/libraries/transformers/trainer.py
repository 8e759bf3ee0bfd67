"""The Trainer's state: its arguments, its model as it is wrapped, and its loaders."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.extent import Extent
from collint.domain.sharding import Shardings
from collint.domain.values import Value
from collint.index.symbols import Class
from collint.interpret import containers
from collint.interpret.apply import apply_spec
from collint.interpret.calls import Call
from collint.interpret.iteration import length
from collint.interpret.wrapping import shardings_of, unwrapped
from collint.libraries.accelerate import plans
from collint.libraries.accelerate.accelerator import communicate, plan_of
from collint.libraries.accelerate.prepare import EVEN, is_iterable_style, prepared_loader
from collint.libraries.registry import handler
from collint.libraries.transformers.arguments import ARGUMENTS

_KEPT = (
    "train_dataset", "eval_dataset", "data_collator", "callbacks", "compute_metrics", "ref_model",
    "reward_funcs",
)  # fmt: skip


def _is_arguments(call: Call, value: Value) -> bool:
    program = call.frame.machine.program
    return any(
        ARGUMENTS in (program.sections(obj.cls) if isinstance(obj.cls, Class) else (obj.cls,))
        for obj in value.objects
    )


@handler
def do_trainer(call: Call) -> Value:
    """The trainers of trl take their arguments in other positions."""
    fields = {f"<{name}>": value for name in ("model", *_KEPT) if (value := call.given(name))}
    arguments = next((each for each in call.operands if _is_arguments(call, each)), None)
    if arguments is not None:
        fields["<args>"] = arguments._replace(literals=())
        fields |= _accelerator_settings(call, arguments)
    is_given = arguments is not None or call.given("args") or call.more_keywords or call.more_args
    if is_given and not (arguments and all(obj.is_built for obj in arguments.objects)):
        fields["<open>"] = v.TRUE
    fields.setdefault("<find_unused_parameters>", v.TRUE)
    return call.new(call.spec.object, fields)


def _accelerator_settings(call: Call, arguments: Value) -> dict[str, Value]:
    """A Trainer keeps the fields that an Accelerator keeps."""
    found = {
        f"<{name.removeprefix('ddp_')}>": value
        for name in ("ddp_find_unused_parameters", "ddp_broadcast_buffers", "max_steps", "open")
        if (value := call.field(f"<{name}>", arguments))
    }
    if config := call.field("<accelerator_config>", arguments):
        for name in ("dispatch_batches", "even_batches"):
            value = config.entry(name) if config.kind == v.DICT else v.FLAG
            found |= {f"<{name}>": value} if value else {}
    return {**found, plans.PLAN: Value(sharding=plans.plan_in(call, [arguments]))}


def own(call: Call, name: str, section: str | None = None) -> Value:
    """What the constructor was given, or else an unknown part of the Trainer."""
    given = call.field(f"<{name}>")
    if given is not None and given.refs:
        return given
    owners = call.subject.objects
    obj = (
        owners[0].child(name, section)
        if owners
        else call.frame.new_object(call.site, name, section)
    )
    return v.reference(obj) if section else v.opaque(obj)


@handler
def do_trainer_part(call: Call) -> Value:
    return call.field(f"<{call.name}>") or own(call, call.name)


@handler
def do_trainer_arguments(call: Call) -> Value:
    return own(call, "args", ARGUMENTS)


@handler
def do_trainer_accelerator(call: Call) -> Value:
    accelerator = own(call, "accelerator", "accelerate.Accelerator")
    for obj in accelerator.objects:
        obj.touch()
        for name in (plans.PLAN, "<dispatch_batches>", "<even_batches>"):
            if (value := call.field(name)) is not None:
                call.frame.write((obj, name), value)
    return accelerator


def _as_planned(call: Call, model: Value, plan: Shardings) -> Value:
    if any(each.gathers for each in shardings_of(call.frame, model)):
        return model
    inner = (each._replace(api="") for each in plans.placed(call, plan) if each.gathers)
    return model._replace(sharding=(*model.sharding, *inner))


def held_model(call: Call, name: str = "model") -> Value:
    """`trainer.model` is not in DDP or an engine, but it is sharded."""
    model = call.field(name) or own(call, name)
    return _as_planned(call, unwrapped(model) if model.sharding else model, plan_of(call))


def wrapped_model(call: Call) -> Value:
    return _wrapped(call, call.field("model") or own(call, "model"))


def _wrapped(call: Call, model: Value) -> Value:
    plan = tuple(each._replace(options=each.options | {"owned"}) for each in plan_of(call))
    return plans.wrap(call, model, plan)


@handler
def do_launched_model(call: Call) -> Value:
    """An attribute of the Trainer, or the argument of a hook that evaluates."""
    if call.receiver is None:
        return _as_planned(call, call.at(0), plan_of(call))
    return wrapped_model(call) if call.name == "model_wrapped" else held_model(call, call.name)


@handler
def do_model(call: Call) -> Value:
    """The argument of a hook that trains."""
    return _wrapped(call, call.at(0))


@handler
def do_trainer_loader(call: Call) -> Value:
    frame = call.frame
    name = "train_dataset" if "train" in call.spec.member else "eval_dataset"
    given = call.given(name) or next(iter(call.args), v.NONE)
    dataset = call.field(name) or own(call, name) if given.is_none else given
    keywords = {"dataset": dataset}
    if collator := call.field("data_collator") or call.field("<data_collator>"):
        keywords["collate_fn"] = collator
    if not is_iterable_style(call, dataset):
        count = length(frame, dataset, call.site).content.minus(variation.COUNT)
        local = variation.source("data", call.site, "each rank loads its own batches")
        extent = Extent(count if count.varies else EVEN)
        keywords["sampler"] = v.many(Value(local, v.NUMBER), extent, v.STREAM)
    spec = frame.machine.program.specs.find("torch.utils.data.DataLoader")
    assert spec is not None
    loader = apply_spec(Call(frame, call.site, "DataLoader", keywords=keywords), spec)
    return prepared_loader(call, loader, call.subject)


@handler
def do_save_model(call: Call) -> Value:
    communicate(call, "all_gather", plan_of(call))
    return v.NONE


@handler
def do_add_callback(call: Call) -> Value:
    known = call.field("<callbacks>") or v.sequence(())
    for obj in call.subject.objects:
        obj.touch()
        call.frame.write((obj, "<callbacks>"), containers.appended(known, call.at(0)))
    return v.NONE
