"""TrainingArguments, and the parsers that make them."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.sharding import Shardings
from collint.domain.values import Value
from collint.index.symbols import Class, External
from collint.interpret.calls import Call
from collint.libraries.accelerate import plans
from collint.libraries.deepspeed import configs
from collint.libraries.registry import handler

ARGUMENTS = "transformers.TrainingArguments"
_KEPT = ("max_steps", "accelerator_config", "ddp_find_unused_parameters", "ddp_broadcast_buffers")


@handler
def do_training_arguments(call: Call) -> Value:
    fields = {f"<{name}>": call.keywords[name] for name in _KEPT if name in call.keywords}
    if call.more_keywords is not None:
        fields["<open>"] = v.TRUE
    plan = _plan(call)
    made = call.new(ARGUMENTS, {**fields, plans.PLAN: Value(sharding=plan)})
    if plan:
        configs.announce(call, made, plan)
    return made


def _plan(call: Call) -> Shardings:
    """An option that is not written out is left to the launch."""
    config, fsdp = call.given("deepspeed"), call.given("fsdp")
    if config is not None and (config.kind == v.DICT or isinstance(config.constant, str)):
        return plans.zero_plan(call, None, config)
    if fsdp is None:
        return ()
    words = [each.constant for each in fsdp.exact_items or (fsdp,)]
    if OTHER in words or not any(words):
        return ()
    if any("no_shard" in str(each) for each in words):
        return plans.planned(call, "ddp", "FSDP is set not to shard")
    options = call.given("fsdp_config") or v.PLAIN
    version = options.entry("version") or options.entry("fsdp_version") or v.PLAIN
    machine = call.frame.machine
    usual = machine.program.launches.trainer_fsdp(call.frame.launched.path)
    is_first = version.constant == 1 or (version.constant != 2 and usual == "fsdp1")
    return plans.planned(call, "fsdp1" if is_first else "fsdp2", "this selects FSDP")


@handler
def do_argument_parser(call: Call) -> Value:
    return call.new(call.spec.object, {"<classes>": call.get("dataclass_types", 0) or v.PLAIN})


@handler
def do_parse_arguments(call: Call) -> Value:
    """One instance of each class, with fields that are not known."""
    classes = call.field("<classes>") or v.PLAIN
    listed = classes.exact_items or ((classes,) if classes.refs else None)
    if listed is None:
        return v.opaque(call.frame.new_object(call.site, call.name))

    def instance(index: int, cls: Value) -> Value:
        ref = cls.refs[0] if len(cls.refs) == 1 else None
        kind = ref.spec and ref.spec.object if isinstance(ref, External) else ref
        is_known = isinstance(kind, Class | str) and kind
        obj = call.frame.new_object(call.site, f"arguments {index}", kind if is_known else None)
        return v.reference(obj) if is_known else v.opaque(obj)

    found = [instance(*each) for each in enumerate(listed)]
    if call.flag("return_remaining_strings") is not False:
        found.append(v.many(v.STRING))
    return v.sequence(found, v.TUPLE)
