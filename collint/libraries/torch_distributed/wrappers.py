"""DDP, FSDP and tensor parallelism, and their state dicts."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.extent import SOME, Extent
from collint.domain.groups import SOME_MODEL_GROUP, WORLD, Group
from collint.domain.guards import ALWAYS, condition_on
from collint.domain.objects import Object
from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.domain.witness import Step
from collint.index.symbols import External
from collint.interpret import collectives, containers
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.collectives import group_of
from collint.interpret.comparisons import setting_of
from collint.interpret.frame import SHARDING, Frame
from collint.interpret.model_modes import mode_of
from collint.interpret.references import Manager
from collint.interpret.switches import set_gradient_sync
from collint.interpret.truth import truth
from collint.interpret.wrapping import in_place, shardings_of, wrap_in_place, wrapper
from collint.libraries.registry import handler

DDP = "torch.nn.parallel.DistributedDataParallel"
FSDP = "torch.distributed.fsdp.FullyShardedDataParallel"


def data_group(given: Value | None) -> Group:
    """The group that a model is wrapped over. Its ranks hold different data."""
    group = group_of(given)
    if group.role == "world":
        return WORLD
    return (
        group._replace(role="model", api=WORLD.api)
        if group.role == "mesh"
        else SOME_MODEL_GROUP._replace(axes=group.axes)
    )


def _ddp(call: Call, api: str) -> Sharding:
    options = (
        {"find-unused"}
        if call.flag("find_unused_parameters") is not False or call.more_keywords
        else set()
    )
    witness = (Step(call.site, "DDP reduces its gradients across ranks"),)
    group = data_group(call.get("process_group") or call.get("device_mesh"))
    return Sharding("ddp", witness, group, api=api, options=frozenset(options))


@handler
def do_ddp(call: Call) -> Value:
    sharding = _ddp(call, DDP)
    collectives.emit(call, "broadcast", sharding.group)
    wrapped = wrapper(call.frame, call.get("module", 0) or v.PLAIN, sharding)
    if call.flag("broadcast_buffers", default=True) is not True:
        quiet = (each._replace(options=each.options - {"buffers"}) for each in wrapped.sharding)
        return wrapped._replace(sharding=tuple(quiet))
    return wrapped


@handler
def do_join(call: Call) -> Value:
    is_off = call.flag("enable", default=True) is False
    modes = mode_of(call.frame, "joined", call.get("joinables") or call.subject)
    return v.reference(Manager() if is_off else Manager(modes))


@handler
def do_no_sync(call: Call) -> Value:
    return v.reference(Manager(mode_of(call.frame, "no-sync", call.get("model") or call.subject)))


@handler
def do_replicate(call: Call) -> Value:
    return wrap_in_place(call.frame, call.get("module", 0) or v.PLAIN, _ddp(call, ""))


@handler
def do_fsdp(call: Call) -> Value:
    frame, module = call.frame, call.get("module", 0) or v.PLAIN
    strategy = call.get("sharding_strategy") or v.PLAIN
    names = {ref.name.rpartition(".")[2] for ref in strategy.refs if isinstance(ref, External)}
    if names == {"NO_SHARD"}:
        return wrapper(frame, module, _ddp(call, FSDP)._replace(options=frozenset({"find-unused"})))
    group = data_group(call.get("process_group") or call.get("device_mesh"))
    witness = (
        Step(call.site, "FSDP shards its parameters, and gathers them for each forward pass"),
    )
    subject = setting_of(strategy)
    guard = condition_on(subject, "== 'NO_SHARD'").if_false if subject else ALWAYS
    options = frozenset({"originals"} if call.flag("use_orig_params") else ())
    sharding = Sharding("fsdp1", witness, group, guard=guard, options=options)
    if call.given("auto_wrap_policy") or call.more_keywords:
        module = wrap_in_place(frame, module, sharding._replace(reach="parts"))
    elif _is_whole_model(call, module):
        sharding = sharding._replace(options=options | {"keeps"})
    return wrapper(frame, module, sharding._replace(api=FSDP))


@handler
def do_fully_shard(call: Call) -> Value:
    """The root keeps its parameters whole after a forward pass, unless it is told not to."""
    given = call.get("module", 0) or v.PLAIN
    module = containers.element(given) if given.kind >= v.TUPLE and not given.refs else given
    reshards = call.flag("reshard_after_forward") if call.given("reshard_after_forward") else None
    is_root = (
        all(obj.holder is None or not _is_layer_of(obj) for obj in module.objects)
        and not call.more_keywords
    )
    keeps = reshards is False or (
        not call.given("reshard_after_forward") and is_root and _is_whole_model(call, module)
    )
    witness = (
        Step(
            call.site, "fully_shard shards its parameters, and gathers them for each forward pass"
        ),
    )
    mesh = call.get("mesh") or (v.PLAIN if call.more_keywords else None)
    options = ({"keeps"} if reshards is False else {"keeps", "root"}) if keeps else set()
    sharding = Sharding("fsdp2", witness, data_group(mesh), options=frozenset(options))
    wrapped = wrap_in_place(call.frame, module, sharding)
    return given if given.refs else wrapped


def _is_layer_of(obj: Object) -> bool:
    return obj.holder is not None and (
        obj.parent is not None or obj.holder.cls == "torch.nn.Module" or obj.holder.is_built
    )


def _is_whole_model(call: Call, module: Value) -> bool:
    """Whether it has no sharded parts but those seen: it was made, or they were sharded, here."""
    return all(obj.is_built for obj in module.objects) or bool(in_place(call.frame, module))


@handler
def do_tensor_parallel(call: Call) -> Value:
    witness = (Step(call.site, "tensor parallelism reduces within each forward pass"),)
    group = group_of(call.get("device_mesh"))
    sharding = Sharding("tensor-parallel", witness, group._replace(api=WORLD.api))
    return wrap_in_place(call.frame, call.get("module", 0) or v.PLAIN, sharding)


@handler
def do_gathered(call: Call) -> Value:
    """A manager that gathers parameters on the way in. Forward passes inside it are local."""
    subject = call.get(call.spec.params[0], 0) if call.spec.params else None
    found = [
        s
        for each in (subject, subject and containers.any_value(subject))
        if each
        for s in shardings_of(call.frame, each)
    ]
    sharding = next((each for each in found if each.strategy in call.spec.facets), None)
    enabled = truth(call.frame, call.get("enabled") or v.TRUE, call.site)
    machine = call.frame.machine
    if machine.script and machine.wrappings and not any(s.gathers for s in machine.wrappings):
        return v.reference(Manager())  # The script shards nothing, so there is nothing to gather.
    before = call.frame.capture(
        lambda: branch(
            call.frame, enabled, lambda: collectives.emit(call, "all_gather", sharding=sharding)
        )
    )
    is_whole = enabled.outcome is not False and call.flag("recurse", default=True)
    modes = mode_of(call.frame, "gathered", subject or v.PLAIN) if is_whole else frozenset()
    return v.reference(Manager(modes, before=before))


@handler
def do_state_dict_type(call: Call) -> Value:
    """Within it, a model whose wrapping is out of sight is taken to be FSDP's."""
    module = call.get("module") or v.PLAIN
    unseen = [] if shardings_of(call.frame, module) else module.objects
    cells = [(obj, SHARDING) for obj in unseen if not obj.is_built]
    for obj, _ in cells:
        obj.touch()
    witness = (Step(call.site, "this is a setting of an FSDP model"),)
    wrapped = Value(sharding=(Sharding("fsdp1", witness, assumption="the model is sharded"),))
    before, after = (tuple((cell, held) for cell in cells) for held in (wrapped, v.PLAIN))
    return v.reference(Manager(writes_before=before, writes_after=after))


@handler
def do_gradient_sync(call: Call) -> Value:
    set_gradient_sync(call.frame, call.get("requires_gradient_sync", 0) or v.PLAIN, call.site)
    return v.NONE


@handler
def do_state_dict(call: Call) -> Value:
    """Those of FSDP2 and tensor parallelism hold DTensors."""
    distributed = ("fsdp2", "tensor-parallel")
    found = tuple(
        s._replace(api="")
        for s in shardings_of(call.frame, call.subject)
        if s.strategy in distributed
    )
    if not found and _is_not_wrapped_yet(call.frame, call.subject):
        return _whole_state()
    if not found:
        table = v.opaque(call.frame.new_object(call.site, call.name))
        return table._replace(extent=SOME, kind=v.DICT)
    return Value(kind=v.DICT, elem=Value(kind=v.TENSOR, sharding=found), key=v.STRING)


def _whole_state() -> Value:
    return Value(kind=v.DICT, elem=Value(kind=v.TENSOR).noted("whole"), key=v.STRING)


def _is_not_wrapped_yet(frame: Frame, model: Value) -> bool:
    """Whether a script has made it, and has wrapped nothing so far."""
    is_made = bool(model.objects) and all(obj.is_built or obj.origin for obj in model.objects)
    return is_made and frame.machine.script is not None and not frame.machine.wrappings


@handler
def do_state_dict_options(call: Call) -> Value:
    names = ("full_state_dict", "cpu_offload", "broadcast_from_rank0")
    return call.new(None, {name: call.get(name) or v.FALSE for name in names})


@handler
def do_set_state_dict(call: Call) -> Value:
    frame, options = call.frame, call.given("options")
    found = shardings_of(frame, call.get("model") or v.PLAIN)
    if (fsdp := next((each for each in found if each.strategy == "fsdp1"), None)) is not None:
        collectives.emit(call, "broadcast", sharding=fsdp)
    elif options and (asked := call.field("broadcast_from_rank0", options)):
        branch(frame, truth(frame, asked, call.site), lambda: collectives.emit(call, "broadcast"))
    return v.PLAIN


@handler
def do_distribute_tensor(call: Call) -> Value:
    """With `src_data_rank=None`, each rank takes its part from its own copy."""
    if call.constant("src_data_rank", 0) is not None:
        collectives.emit(call, "scatter", data_group(call.get("device_mesh")))
    return v.derived([call.get("tensor") or v.PLAIN], v.TENSOR)


@handler
def do_full_state_dict(call: Call) -> Value:
    """FSDP1 communicates for any state dict. FSDP2 does so only for a full one."""
    frame, model, options = call.frame, call.get("model") or v.PLAIN, call.given("options")
    found = [each for each in shardings_of(frame, model) if each.gathers]
    is_full = (call.field("full_state_dict", options) or v.FLAG) if options else v.FALSE
    test = truth(
        frame, v.TRUE if any(each.strategy == "fsdp1" for each in found) else is_full, call.site
    )
    is_plain = (
        not found
        and model.objects
        and all(obj.is_constructed for obj in model.objects)
        and (frame.machine.script or frame.made.issuperset(model.objects))
    )
    assumption = "" if found else "the model is sharded"
    if not is_plain:
        branch(
            frame,
            test,
            lambda: collectives.emit(
                call, "all_gather", sharding=next(iter(found), None), assumption=assumption
            ),
        )
    state = _whole_state() if test.outcome else Value(kind=v.DICT, elem=v.PLAIN)
    if test.outcome is False:
        state = do_state_dict(call.with_args([model]))
    offloads = call.field("cpu_offload", options) if options else None
    if is_full.constant is True and offloads is not None and offloads.constant is True:
        only_main = variation.source("rank", call.site, "only the main rank receives the entries")
        state = state._replace(extent=Extent(only_main))
    return v.sequence((state, state), v.TUPLE) if call.name == "get_state_dict" else state


@handler
def do_sharded_optimizer(call: Call) -> Value:
    group = data_group(call.given(call.spec.group))
    return call.new(call.spec.object, {"process_group": v.reference(group)})


@handler
def do_joinable_step(call: Call) -> Value:
    """Under `Join`, ranks that have run out of data go on taking part in this step."""
    group = data_group(call.field("process_group"))
    collectives.emit(call, "broadcast", group, tags=call.frame.modes & {"joined"})
    return v.PLAIN
