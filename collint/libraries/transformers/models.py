"""Models and tokenizers."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.extent import Extent
from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.domain.variation import GIVEN, RAGGED, UNIFORM
from collint.domain.witness import Step
from collint.frontend import nodes as n
from collint.frontend.names import walk
from collint.index.program import Service
from collint.index.symbols import Class, Module
from collint.interpret import collectives
from collint.interpret.calls import Call
from collint.interpret.unknown_calls import call_unknown
from collint.interpret.wrapping import shardings_of, wrap_in_place
from collint.libraries.accelerate import plans
from collint.libraries.deepspeed import configs
from collint.libraries.registry import handler
from collint.libraries.torch.modules import do_module

_PADDED = "<padded>"
_FIXED = n.Keyword("padding", n.Const("max_length"))


@handler
def do_pretrained(call: Call) -> Value:
    """Under a ZeRO-3 config that transformers can see, a model is partitioned as it is built."""
    frame, model = call.frame, do_module(call)
    if (zero3 := configs.visible_zero3(frame)) is not None:
        collectives.emit(call, "broadcast", sharding=zero3)
    if call.given("tp_plan") is not None:
        step = Step(call.site, "tp_plan makes it reduce within each forward pass")
        assumption = "" if isinstance(call.constant("tp_plan"), str) else "tp_plan is not None"
        wrap_in_place(frame, model, Sharding("tensor-parallel", (step,), assumption=assumption))
    return model


@handler
def do_from_pretrained(call: Call) -> Value:
    """The factory, as a class of the project inherits it."""
    classes = [ref for ref in call.subject.refs if isinstance(ref, Class)]
    if not classes:
        return call_unknown(call, None)
    made = (call.frame.new_object(call.site, cls.name, cls) for cls in classes)
    return Value(literals=(), refs=tuple(made))


@handler
def do_save_pretrained(call: Call) -> Value:
    """Within `summon_full_params`, FSDP has nothing left to gather."""
    found, is_whole = shardings_of(call.frame, call.subject), "gathered" in call.frame.modes
    for way in found:
        is_flat = way.strategy == "fsdp1" and way.api and not is_whole
        is_gathered = way.strategy == "tensor-parallel" or is_flat
        if is_gathered and not call.given("state_dict"):
            collectives.emit(call, "all_gather", sharding=way)
            break
    return v.NONE


@handler
def do_zero3_config(call: Call) -> Value:
    holder = call.new()
    configs.announce(call, holder, plans.zero_plan(call, None, call.get("config_file_or_dict", 0)))
    return holder


@handler
def do_tokenize(call: Call) -> Value:
    """Texts differ in length, unless they are padded to one."""
    texts = [*call.args[:2], *filter(None, map(call.get, ("text", "text_target", "conversation")))]
    content = v.derived(texts).content._replace(traits=0)
    if call.flag("tokenize", default=True) is False:
        return Value(content, v.TEXT)
    is_fixed = call.constant("padding") not in (None, True, False, "longest")
    width = content.through(call.site, "the texts differ in length", "data")
    width = width if width.varies and not is_fixed else UNIFORM
    first = texts[0] if texts else v.PLAIN
    rows = first.extent.length if first.kind in v.SEQUENCES else UNIFORM
    rows = UNIFORM if rows.level == GIVEN else rows
    is_row = call.spec.member == "encode" or first.kind == v.TEXT
    if call.given("return_tensors") is not None or "Collator" in call.spec.name:
        # Its fields are known to be tensors of this shape. A collator's labels may have no width.
        dtype = "int64" if call.constant("padding") in (True, "longest") else ""
        ids = Value(content, v.TENSOR, extent=Extent(rows, inner=width), dtype=dtype)
    else:
        ids = Value(content, extent=Extent(width) if is_row else Extent(rows, inner=width))
    return ids if call.spec.member == "encode" else ids._replace(kind=v.ANY).noted("tokenized")


class Paddings(Service):
    def is_fixed_in(self, module: Module) -> bool:
        """Whether a file pads its texts to one length itself, as in a dataset's `map`."""
        return any(_FIXED in walk(each.code.body) for each in module.functions.values())


@handler
def do_padding_collator(call: Call) -> Value:
    """It notes the fields that it pads to the longest of each batch."""
    fields = ["input_ids", "attention_mask"]
    fields += [] if call.spec.member == "DataCollatorWithPadding" else ["labels"]
    is_dynamic = call.constant("padding", True) in (True, "longest")
    is_dynamic &= not call.frame.machine.program.service(Paddings).is_fixed_in(call.frame.module)
    return call.new(call.spec.object, {_PADDED: v.sequence(map(v.literal, fields * is_dynamic))})


@handler
def do_pad_batch(call: Call) -> Value:
    batch = do_tokenize(call)
    width = batch.extent.inner.assuming("the ranks' longest samples differ").plus(RAGGED)
    names = (each.constant for each in (call.field(_PADDED) or v.PLAIN).parts())
    padded = Value(batch.content, v.TENSOR, extent=Extent(inner=width))
    entries = {name: padded for name in names if isinstance(name, str)}
    if not entries:
        return batch
    entries.setdefault("labels", Value(batch.content))
    return batch._replace(entries=tuple(entries.items()))


@handler
def do_batch_decode(call: Call) -> Value:
    rows = call.at(0)
    return v.many(Value(v.contents(rows), v.TEXT), Extent(rows.extent.length))
