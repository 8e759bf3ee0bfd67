"""Modules: making them, listing their parts and calling them in roundabout ways."""

from __future__ import annotations

from functools import reduce
from operator import or_

from collint.domain import graph
from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.extent import SOME
from collint.domain.graph import FOREIGN, LISTED, UNTRACED, Graph
from collint.domain.leaves import mapped
from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.domain.witness import Step
from collint.index.symbols import Class
from collint.interpret import containers, models
from collint.interpret.aliases import mutate
from collint.interpret.assignments import hold, set_attribute
from collint.interpret.calls import Call
from collint.interpret.collectives import group_of
from collint.interpret.frame import PROCESS
from collint.interpret.freezing import set_trainable
from collint.interpret.iteration import consume
from collint.interpret.model_operations import (
    EVALUATING,
    IN_TRAINING,
    TRAINED,
    TRAINING,
    is_evaluating,
)
from collint.interpret.wrapping import FITTING_ALONE, MODULE, SOME_PART, shardings_of, wrap_in_place
from collint.libraries.python.objects import do_decorator
from collint.libraries.registry import handler

_OWN_DEVICE = "torch.device"
_DEVICE = (PROCESS, "<device>")


@handler
def do_module(call: Call) -> Value:
    module = call.new(call.spec.object or MODULE)
    module.objects[0].has_buffers |= "buffers" in call.spec.facets
    is_affine = call.flag("affine", default="InstanceNorm" not in call.name)
    if call.instance is None and False in (
        is_affine,
        call.flag("elementwise_affine", default=True),
    ):
        set_trainable(call.frame, module, v.FALSE)
    return module


@handler
def do_weightless_module(call: Call) -> Value:
    """A loss, an activation or the like, which has nothing to gather or to reduce."""
    module = do_module(call)
    if call.instance is None:
        module.objects[0].bit = FOREIGN
    return module


@handler
def do_module_list(call: Call) -> Value:
    """It is both a module and a container of modules."""
    module, is_sequence = call.new(MODULE), call.spec.member == "Sequential"
    if is_sequence and call.at(0).kind == v.DICT:
        parts = call.at(0)
        parts = v.many(containers.any_value(parts)) if parts.elem else v.sequence(parts.parts())
    elif is_sequence or not call.args:
        parts = v.sequence(call.args) if call.more_args is None else v.many(call.more_args)
    else:
        parts = consume(call.frame, call.args[0], call.site)
    if parts.kind != v.DICT:
        parts = containers.as_list(parts)
    if "Dict" in call.name and not call.args:
        parts = v.mapping(())
    hold(module.objects[0], parts)
    given = (obj for each in parts.exact_items or () for obj in each.objects)
    layers = [obj for obj in given if not isinstance(obj.cls, Class)]
    if is_sequence and call.instance is None and layers and len(layers) == len(call.args):
        bits = reduce(or_, map(call.frame.machine.bit_of, layers))
        module.objects[0].bit = bits & ~FOREIGN or FOREIGN
    return parts._replace(refs=module.refs, literals=())


@handler
def do_parameter(call: Call) -> Value:
    if call.flag("requires_grad", default=True) is False:
        return Value(kind=v.TENSOR)
    obj = call.frame.new_object(call.site, "parameter")
    return Value(kind=v.TENSOR, graph=Graph(call.frame.machine.bit_of(obj)))


@handler
def do_own_parameter(call: Call) -> Value:
    owners, machine = call.subject.objects, call.frame.machine
    if len(owners) != 1 or not owners[0].is_built or owners[0].cls != MODULE:
        return containers.part_of(call.subject._replace(sharding=()), call.name)
    traced = Graph(machine.bit_of(owners[0]))
    return Value(kind=v.TENSOR, literals=(OTHER, None), key=v.reference(owners[0]), graph=traced)


@handler
def do_set_trainable(call: Call) -> Value:
    set_trainable(call.frame, call.subject, call.get("requires_grad") or v.TRUE)
    return call.subject


@handler
def do_register_buffer(call: Call) -> Value:
    for obj in call.subject.objects:
        obj.has_buffers = True
    return v.NONE


@handler
def do_add_module(call: Call) -> Value:
    name = call.at(0).constant
    set_attribute(
        call.frame, call.subject, name if isinstance(name, str) else SOME_PART, call.at(1)
    )
    if call.subject.kind == v.LIST:
        mutate(call.frame, call.subject, containers.appended(call.subject, call.at(1)))
    return v.NONE


def _named(call: Call, item: Value) -> Value:
    item = item.noted("hashed-by-address")
    pair = v.sequence((v.STRING, item), v.TUPLE)
    return v.many(pair if call.name.startswith("named") else item, SOME, v.STREAM)


@handler
def do_parameters(call: Call) -> Value:
    """A parameter knows how its model is wrapped. What uses it is tied to all of the model."""
    wrappings = tuple(each._replace(api="") for each in shardings_of(call.frame, call.subject))
    owners = call.subject.objects
    bits = owners[0].bit if len(owners) == 1 and owners[0].bit else LISTED
    parameter = Value(kind=v.TENSOR, sharding=wrappings, graph=Graph(UNTRACED | bits))
    return _named(
        call, parameter._replace(key=v.reference(owners[0]) if len(owners) == 1 else None)
    )


@handler
def do_optimizer(call: Call) -> Value:
    """One that is made for weights which are seen not to be wrapped tells what is trained next."""
    weight = containers.element(call.get("params") or v.PLAIN)
    owners = weight.key.objects if weight.key else []
    is_seen = all(obj.is_built for obj in owners) if owners else not weight.graph.modules & LISTED
    if weight.kind == v.TENSOR and is_seen and not weight.sharding:
        call.frame.modes |= {FITTING_ALONE}
    return call.new(call.spec.object)


@handler
def do_submodule(call: Call) -> Value:
    owners = call.subject.objects
    return v.opaque(owners[0].child(SOME_PART)) if owners else v.PLAIN


@handler
def do_named_part(call: Call) -> Value:
    """A method that returns one submodule, the same each time."""
    return call.frame.attribute(call.subject, f"<{call.name}>", call.site)


@handler
def do_submodules(call: Call) -> Value:
    return _named(call, do_submodule(call))


@handler
def do_direct_forward(call: Call) -> Value:
    """A wrapper overrides `forward`. It skips the hooks of a module that is sharded in place."""
    module = call.subject
    inner = call.with_args(call.args)
    if call.name == "__call__" or module.sharding:
        return inner.run(module)
    parts = tuple(each for each in shardings_of(call.frame, module) if each.reach != "self")
    layers = Value(kind=module.kind, items=module.items, elem=module.elem, sharding=parts)
    return models.forward(inner, layers if module.kind == v.LIST else Value(sharding=parts))


@handler
def do_compile(call: Call) -> Value:
    return call.get("model") or do_decorator(call)


@handler
def do_checkpoint(call: Call) -> Value:
    inner = call.with_args(call.args[1:])
    inner.keywords = {name: each for name, each in call.keywords.items() if name != "use_reentrant"}
    return inner.run(call.at(0))


@handler
def do_transformed_call(call: Call) -> Value:
    """It runs a function or a module on one input or a tuple of them, and differentiates it."""
    given = call.at(2 if call.spec.member == "functional_call" else 1)
    inputs = given.exact_items if given.kind == v.TUPLE else None
    result = call.invoke(call.at(0), *inputs or (given,))
    if call.spec.member == "functional_call":
        return result
    derivative = v.derived((result, *call.args[2:]), v.TENSOR)
    return derivative if call.name == "jacobian" else v.sequence((result, derivative), v.TUPLE)


@handler
def do_apply_function(call: Call) -> Value:
    """`apply` runs the `forward` of an autograd function, and ties its results to the inputs."""
    frame, cls = call.frame, call.subject
    methods = [frame.machine.program.method(r, "forward") for r in cls.refs if isinstance(r, Class)]
    if len(methods) != 1 or methods[0] is None:
        return v.derived(call.args, v.TENSOR)
    owner = methods[0].owner
    context = [] if owner and "setup_context" in owner.methods else [call.new()]
    result = call.with_args([*context, *call.args]).run(v.reference(methods[0]))
    inputs = v.derived(call.args).graph
    if inputs == graph.DETACHED:
        return result
    return mapped(result, lambda leaf: leaf._replace(graph=graph.join(leaf.graph, inputs)))


@handler
def do_sync_batch_norm(call: Call) -> Value:
    module = call.get("module") or v.PLAIN
    if module.objects and all(
        obj.is_built and isinstance(obj.cls, Class) and not obj.has_buffers
        for obj in module.objects
    ):
        return module
    witness = (Step(call.site, "its batch norms exchange statistics in training mode"),)
    return wrap_in_place(
        call.frame,
        module,
        Sharding("sync-batch-norm", witness, group_of(call.get("process_group"))),
    )


@handler
def do_new_sync_batch_norm(call: Call) -> Value:
    module = do_module(call)
    call.keywords["module"] = module
    return do_sync_batch_norm(call)


@handler
def do_set_mode(call: Call) -> Value:
    """Synchronised batch norms communicate in one mode only, and so may a test of `training`."""
    is_off = call.name == "eval" or call.flag("mode", default=True) is False
    for obj in call.subject.objects:
        call.frame.write((obj, EVALUATING), v.TRUE if is_off else v.FALSE)
    if any(each.strategy == "sync-batch-norm" for each in shardings_of(call.frame, call.subject)):
        mode = (call.get("mode") or v.TRUE) if call.name == "train" else v.FALSE
        call.frame.write(TRAINING, mode)
    return call.subject


@handler
def do_device(call: Call) -> Value:
    """One that is picked by the rank, as a number or in its name, is this rank's own."""
    index = call.given("index") or call.at(0)
    if "rank" in index.notes or (index.kind == v.TEXT and index.content.cause == "rank"):
        return call.new(_OWN_DEVICE)
    return v.opaque(call.frame.new_object(call.site, call.name))


@handler
def do_set_device(call: Call) -> Value:
    device = call.get("device") or v.PLAIN
    if any(obj.cls == _OWN_DEVICE for obj in device.objects):
        device = call.frame.attribute(device, "index", call.site)
    is_rank = "rank" in device.notes
    call.frame.write(_DEVICE, device if is_rank else v.FLAG)
    return v.NONE


@handler
def do_current_device(call: Call) -> Value:
    return call.frame.read(_DEVICE) or v.FLAG


@handler
def do_training(call: Call) -> Value:
    """Code that turns gradients off is nearly always evaluating, and other code training."""
    if is_evaluating(call.frame, call.subject) or "no-grad" in call.frame.modes:
        return v.FALSE
    if TRAINED in call.frame.modes:
        return v.TRUE
    return v.FLAG._replace(condition=IN_TRAINING)


@handler
def do_trial_pass(call: Call) -> Value:
    """A profiler runs the model on an input that it makes up, if it is told what that is like."""
    frame, spec = call.frame, call.spec
    if not spec.when or any(map(call.given, spec.when.split())):
        outer, frame.modes = frame.modes, frame.modes | spec.facets
        call.invoke(call.get("model") or v.PLAIN, Value(kind=v.TENSOR))
        frame.modes = outer
    return v.PLAIN
