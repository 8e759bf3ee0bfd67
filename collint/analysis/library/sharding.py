"""The wrappers that make a model communicate."""

from __future__ import annotations

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import element
from collint.analysis.domain.effects import Certainty, Op
from collint.analysis.domain.values import (
    FLAG,
    NO_CONST,
    OPAQUE,
    PLAIN,
    TRUE,
    Value,
    Why,
    derived,
    mapped,
)
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.calls import invoke
from collint.analysis.interpreter.entries import WRAPPED
from collint.analysis.interpreter.forwards import model_op
from collint.analysis.interpreter.objects import BUFFERS
from collint.analysis.interpreter.places import mutate
from collint.analysis.library.builtins import first
from collint.analysis.program import syntax
from collint.analysis.program.facts import facts_of
from collint.analysis.program.models import Model
from collint.analysis.program.symbols import External, Instance, Object
from collint.frontend import ir

_BLOCKS = "<sharded blocks>"
"""A name in `Summary.writes`: `fully_shard` has made some part of a model gather on each call."""
_WRAPPER_CLASSES = ("deepspeed.DeepSpeedEngine", "torch.nn.parallel.DistributedDataParallel")


def witness(call: Call, note: str) -> Why:
    return call.why(note)._replace(facts=facts_of(call.frame.premises))


def wrap(call: Call, model: Value, flags: int, how: Why) -> Value:
    wrapped = model.without_const().minus(f.NULLABLE | f.NONE | f.CAUSE).plus(flags | f.MODULE)
    if flags & f.SHARDED and not flags & f.ASSUMED:
        wrapped.flags &= ~f.ASSUMED
    if flags & (f.FSDP2 | f.CHILDREN | f.KEEPS) == f.FSDP2 | f.CHILDREN:
        wrapped.flags &= ~f.KEEPS
    is_lesser = flags & f.TENSOR_PARALLEL and model.flags & f.GATHERING
    if (flags & f.SHARDED and not is_lesser) or not model.flags & f.SHARDED:
        wrapped.how = how
    if flags & f.SHARDED:
        call.frame.note("sharded-model", call.line, how.note)
        for ref in model.refs:
            if isinstance(ref, Instance):
                seen = Value(wrapped.flags & f.WRAPPING, how=how)
                call.frame.engine.heap.write(ref.cls, WRAPPED, seen)
    return wrapped


def _in_place(call: Call, name: str, flags: int, how: Why) -> Value:
    def change(model: Value) -> Value:
        if model.flags & f.LIST:
            return mapped(model, change)
        return wrap(call, model, flags, how)

    mutate(call.frame, call.node(name), change)
    return change(call.get(name) or OPAQUE)


def do_fully_shard(call: Call, model: Model) -> Value:
    frame, flags = call.frame, f.FSDP2
    reshard = call.const("reshard_after_forward")
    flags |= f.RESHARDS if reshard is True else f.KEEPS if reshard is False else 0
    if call.given("mesh") is not None or call.more_keywords is not None:
        flags |= f.MESH
    node, bit = call.node("module"), frame.engine.heap.bit(_BLOCKS)
    if frame.loops or node is None or node[0] != ir.NAME:
        frame.writes |= 0 if flags & f.KEEPS else bit
    elif frame.writes & bit:
        # The blocks were most likely this model's own, and they gather whatever the rest keeps.
        flags = flags & ~f.KEEPS | f.CHILDREN
    return _in_place(call, "module", flags, witness(call, "sharded here by fully_shard"))


def do_fsdp(call: Call, model: Model) -> Value:
    strategy = syntax.label(call.node("sharding_strategy"))
    inner = call.get("module") or OPAQUE
    if strategy == "NO_SHARD":
        return wrap(call, inner, f.DDP, witness(call, "wrapped here, without sharding"))
    flags = f.KEEPS if strategy in ("SHARD_GRAD_OP", "_HYBRID_SHARD_ZERO2") else 0
    if call.given("process_group") or call.given("device_mesh"):
        flags |= f.MESH
    how = witness(call, f"sharded here by {call.name}")
    if call.given("auto_wrap_policy") is not None or call.more_keywords is not None:
        inner = _in_place(
            call, "module", flags | f.CHILDREN | (0 if flags & f.KEEPS else f.RESHARDS), how
        )
    return wrap(call, inner, flags | f.FSDP1 | model.facets & f.RESHARDS, how)


def do_ddp(call: Call, model: Model) -> Value:
    wrapped = wrap(call, call.get("module") or OPAQUE, f.DDP, witness(call, "wrapped here in DDP"))
    is_off = False in (call.const("broadcast_buffers"), call.const("forward_sync_buffers"))
    return wrapped.minus(f.BUFFERS) if is_off else wrapped


def do_tensor_parallel(call: Call, model: Model) -> Value:
    how = witness(call, "made tensor-parallel here")
    return _in_place(call, "module", f.TENSOR_PARALLEL | f.MESH, how)


def zero_flags(call: Call, stage: Value | None, config: Value | None) -> tuple[int, Why | None]:
    """The wrapping that a ZeRO stage gives, and the launch config if one had to be consulted."""
    launch = call.frame.launch
    if stage is None and config is not None and config.flags & f.DICT:
        section = config.entry("zero_optimization")
        if section is not None:
            stage = section.entry("stage") or OPAQUE
        elif config.elem is None and not config.flags & f.UNKNOWN:
            return f.DDP, None
    if stage is not None and stage.const is not NO_CONST:
        return (f.ZERO3 if stage.const in (3, "3") else f.DDP), None
    if stage is not None:
        return f.ZERO3 | f.DDP | f.ASSUMED, None
    if config is not None and type(config.const) is str:
        name = config.const.rpartition("/")[2]
        stages = {
            number for found, number in launch.stages if found.path.rpartition("/")[2] == name
        }
        if stages and 3 not in stages:
            return f.DDP, None
    if launch.zero3 is not None:
        return f.ZERO3 | f.DDP | f.ASSUMED, launch.zero3
    return f.DDP | f.ENGINE, None


def do_deepspeed(call: Call, model: Model) -> Value:
    flags, launch = zero_flags(call, None, call.given("config") or call.given("config_params"))
    if call.frame.has(f.ZERO3_CONFIG_KEPT):
        flags |= f.AUTO_SYNC
    note = "sharded here by ZeRO-3" if flags & f.ZERO3 else "wrapped here by DeepSpeed"
    if flags & f.ASSUMED:
        note = "wrapped here by DeepSpeed, which may be set to ZeRO-3"
    how = witness(call, note)._replace(previous=launch)
    inner = _in_place(call, "model", flags & ~f.DDP, how) if flags & f.ZERO3 else call.get("model")
    engine = wrap(call, inner or OPAQUE, flags, how).minus(f.BUFFERS).copy()
    engine.refs += (call.frame.engine.project.object(_WRAPPER_CLASSES[0]),)
    batches = Value(
        f.STREAM | f.EVEN, elem=Value(f.DATA, call.why("each rank loads different data"))
    )
    return Value(f.LIST, items=(engine, PLAIN, batches, PLAIN))


def unwrapped(model: Value) -> Value:
    """DDP's hooks are on the wrapper. Those of FSDP and ZeRO-3 are on the modules inside."""
    inner = model.minus(f.DDP).copy()
    inner.refs = tuple(
        r for r in model.refs if not isinstance(r, Object) or r.name not in _WRAPPER_CLASSES
    )
    return inner


def do_type_test(call: Call, model: Model) -> Value:
    """In a distributed run, a model that may be wrapped in DDP is, so tests for that succeed."""
    if len(call.args) == 2 and call.args[0].flags & f.DDP:
        subject, wanted = call.args
        if call.name == "hasattr" and wanted.const == "module":
            return TRUE
        refs = [ref for part in (wanted, *wanted.parts()) for ref in part.refs]
        models = [ref.model for ref in refs if isinstance(ref, External) and ref.model]
        is_plain = subject.flags & f.BUFFERS and not subject.flags & (f.SHARDED | f.ENGINE)
        if is_plain and any(each.does == "ddp" for each in models):
            return TRUE
    return FLAG


def do_unwrap(call: Call, model: Model) -> Value:
    return unwrapped(first(call))


def do_inner_module(call: Call, model: Model) -> Value:
    owner, module = call.receiver or OPAQUE, call.frame.module
    if owner.flags & f.WRAPPED:
        return unwrapped(owner)
    uses_deepspeed = any(
        name.partition(".")[0] == "deepspeed" for name in (module.name, *module.tree.imports)
    )
    if owner.refs or not uses_deepspeed:
        return owner if owner.flags & f.MODULE else derived(owner, kind=f.NULLABLE)
    how = call.why("the module inside what may be a DeepSpeed engine keeps its ZeRO-3 hooks")
    return Value(f.ENGINE | OPAQUE.flags, how=how)


def do_gathered(call: Call, model: Model) -> Value:
    """Makes sharded parameters whole. Using it on a model's parameters shows that it is sharded."""
    node, kind = call.node(model.params[0]), model.facets & f.SHARDED
    while node is not None and node[0] == ir.CALL and syntax.label(node) == "list" and node[2]:
        node = node[2][0]
    if node is not None and node[0] == ir.CALL and node[1][0] == ir.ATTR:
        node = node[1][1]
    elif kind & f.ZERO3:
        node = None
    how = witness(call, f"{call.name} is only used on a sharded model")

    def change(value: Value) -> Value:
        if value.flags & f.SHARDED or value.flags & f.CONTAINER:
            return value
        marked = value.plus(kind | f.ASSUMED | f.RESHARDS | f.MODULE)
        marked.how = how
        return marked

    mutate(call.frame, node, change)
    is_partial = call.const("recurse") is False or (kind & f.ZERO3 and node is None)
    return PLAIN if is_partial or call.const("enabled") is False else Value(f.GATHERED)


def do_module(call: Call, model: Model) -> Value:
    """A new module, which may hold the modules that it is given."""
    flags, how = f.MODULE | model.facets, None
    for value in call.values():
        for part in (value, *value.parts()):
            flags |= part.flags & f.BUFFERS
            if part.flags & f.SHARDED:
                flags, how = flags | f.CHILDREN | part.flags & (f.RESHARDS | f.ASSUMED), part.how
    if flags & f.BUFFERS:
        call.frame.writes |= call.frame.engine.heap.bit(BUFFERS)
    if call.name in ("ModuleList", "ModuleDict") and call.args:
        held = first(call)
        elem = held.elem if held.flags & f.DICT else element(held)
        return Value(flags, elem=elem and elem.without_const(), how=how)
    return Value(flags, how=how)


def do_submodules(call: Call, model: Model) -> Value:
    """`parameters()`, `modules()` and their named forms."""
    owner = call.receiver or PLAIN
    item = Value(owner.flags & (f.FSDP2 | f.ZERO3 | f.ASSUMED | f.MESH), how=owner.how)
    if "param" not in call.name:
        item = PLAIN
    if call.name.startswith("named_"):
        item = Value(f.LIST, items=(Value(f.SCALAR | f.TEXT), item))
    return Value(f.STREAM, elem=item)


def do_direct_forward(call: Call, model: Model) -> Value:
    """`model.forward(...)` skips FSDP2's hooks on the root, but not those further in."""
    call.callee_node = call.receiver_node
    return invoke(call, call.receiver or OPAQUE)


def do_state_dict(call: Call, model: Model) -> Value:
    owner = call.get("model") or call.receiver or PLAIN
    if not owner.flags & f.FSDP2 or call.given("options") is not None:
        return Value(f.DICT, elem=PLAIN)
    return Value(f.DICT, elem=Value(owner.flags & (f.FSDP2 | f.ASSUMED | f.MESH), how=owner.how))


def do_state_dict_options(call: Call, model: Model) -> Value:
    """The options stand for whether they make saving gather."""
    is_full = call.get("full_state_dict") or Value(f.SCALAR, const=False)
    return Value(0, entries={".full_state_dict": is_full})


def do_full_state_dict(call: Call, model: Model) -> Value:
    """FSDP1 always gathers for this, and FSDP2 when the options ask for a full state dict."""
    subject, options = call.get("model") or OPAQUE, call.given("options")
    is_full = (
        options is not None and (options.entry(".full_state_dict") or OPAQUE).const is not False
    )
    if subject.flags & f.FSDP1 or (is_full and subject.flags & f.SHARDED):
        op = model_op(call, "all_gather", subject)
    elif is_full and not subject.flags & f.WRAPPED:
        op = Op(
            "all_gather", effects.MODEL, (call.site,), Certainty.ASSUMED, "the model is sharded"
        )
    else:
        return do_state_dict(call, model)
    call.frame.note("collective", call.line, call.name)
    call.frame.emit(op)
    return do_state_dict(call, model)
