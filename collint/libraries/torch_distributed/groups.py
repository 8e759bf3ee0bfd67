"""Ranks, process groups and device meshes."""

from __future__ import annotations

from collint.domain import groups, samples, variation
from collint.domain import values as v
from collint.domain.constants import ANYTHING
from collint.domain.effects import UNSEEN, Mismatch, Operation
from collint.domain.extent import Extent
from collint.domain.groups import WORLD, Group, mesh_group
from collint.domain.leaves import doubted, mapped
from collint.domain.values import Value
from collint.domain.variation import FITTED, SAME, SYNCED, Variation
from collint.frontend.names import last_name, mentioned
from collint.interpret import collectives, containers
from collint.interpret.aliases import mutate
from collint.interpret.calls import Call
from collint.interpret.collectives import group_of
from collint.interpret.facets import rank_in, size_of_group
from collint.interpret.frame import PROCESS, Frame
from collint.libraries.registry import handler

_DESTROYED = (PROCESS, "<?destroyed>")
MESH = "torch.distributed.device_mesh.DeviceMesh"


def _group(call: Call) -> Group:
    """The group that a call is about: its argument, or the group whose method it is."""
    if call.spec.axis:
        return mesh_group(*call.spec.axis.split())
    is_own = (
        call.receiver
        and call.spec.group == "group"
        and any(isinstance(r, Group) for r in call.receiver.refs)
    )
    return group_of(call.receiver if is_own else call.get(call.spec.group))


@handler
def do_init_group(call: Call) -> Value:
    call.frame.machine.has_ranks = True
    destroyed = call.frame.read(_DESTROYED)
    is_first = destroyed is None and not call.frame.machine.wrappings
    tags = frozenset({"starts", "first"} if is_first else {"starts"})
    if destroyed != v.FLAG:  # Otherwise it only makes sure of a group that may be there.
        call.frame.effects.append(Operation(UNSEEN, WORLD, call.site, call.name, tags=tags))
    call.frame.write(_DESTROYED, v.FALSE)
    return v.NONE


@handler
def do_destroy_group(call: Call) -> Value:
    if call.given("group") is None:
        call.frame.write(_DESTROYED, v.TRUE)
    return v.NONE


@handler
def do_is_initialized(call: Call) -> Value:
    """The run is distributed, until its group has surely been destroyed."""
    destroyed = call.frame.read(_DESTROYED)
    if destroyed is None and _may_be_first(call.frame):
        call.frame.write(_DESTROYED, v.FLAG)
        return v.FLAG
    return v.FALSE if destroyed == v.TRUE else v.TRUE


def is_destroyed(frame: Frame) -> bool:
    return frame.read(_DESTROYED) == v.TRUE


def _may_be_first(frame: Frame) -> bool:
    """Whether a function that starts the group itself runs where no caller can have done so."""
    function, machine = frame.function, frame.machine
    starts = function is not None and "init_process_group" in function.outline.mentions
    return starts and (machine.script is not None or function is machine.entry)


@handler
def do_rank(call: Call) -> Value:
    note = call.spec.note or f"{call.name}{'' if call.spec.attribute else '()'} differs by rank"
    group = _group(call)
    if group.role == "other":
        words = (word for name in mentioned(call.node) for word in name.lower().split("_"))
        if named := groups.STAGES.intersection(mesh_group(*words).axes):
            group = group._replace(axes=group.axes | named)
    return rank_in(call.frame, group, call.site, note)


@handler
def do_size(call: Call) -> Value:
    return size_of_group(_group(call))


@handler
def do_axis_group(call: Call) -> Value:
    """The group along the axes that the spec's `axis` names."""
    return v.reference(_group(call))


@handler
def do_own_members(call: Call) -> Value:
    """The global ranks of this rank's own group, on which only its members agree."""
    note = f"{call.name} lists the members of this rank's own group"
    own = variation.source("rank", call.site, note, "there are several such groups")
    return v.many(Value(own._replace(shared=_group(call).axes), v.NUMBER))


@handler
def do_new_group(call: Call) -> Value:
    """All ranks of the job must make each group, with the same members and in the same order."""
    members = call.given("ranks")
    if call.flag("use_local_synchronization") is False:
        local = v.contents(members) if members else variation.UNIFORM
        is_alone = members is not None and members.extent.sample == 1  # It waits for nobody.
        mismatch = Mismatch("member list", local) if local.varies and not is_alone else None
        collectives.emit(call, "new_group", mismatch=mismatch)
    if members is None or members.extent.sample == samples.RANKS:
        return v.reference(WORLD)
    return _family(call)


@handler
def do_subgroups(call: Call) -> Value:
    """This rank's own group, and the list of them all."""
    family = _family(call)
    return v.sequence((family, v.many(family)), v.TUPLE)


def _family(call: Call) -> Value:
    site = call.site
    axis = f"group:{site.path}:{site.scope}:{site.node}"
    family = Group(frozenset({axis}), "other")
    return v.reference(groups.mixed(family) if _serves_several(call, axis) else family)


def _serves_several(call: Call, axis: str) -> bool:
    """Whether a helper is told the members, or has made groups for another caller before."""
    frame, function = call.frame, call.frame.function
    if function is None or function is frame.machine.entry:
        return False
    cell, caller = (PROCESS, f"<?{axis}>"), v.literal(frame.context)
    first = frame.read(cell) or caller
    frame.write(cell, first)
    members = last_name(call.written("ranks"))
    is_told = any(each.name == members for each in function.code.parameters)
    return is_told or frame.context not in first.literals


@handler
def do_mesh(call: Call) -> Value:
    shape, names = call.at(1), call.given("mesh_dim_names")
    dimensions = shape.exact_items or (call.get("mesh_shape") or v.PLAIN).exact_items
    if call.name == "init_device_mesh" and dimensions is not None and len(dimensions) == 1:
        return v.reference(WORLD._replace(api=MESH))
    spelt = [str(each.constant) for each in (names.exact_items if names else None) or ()] or ["?"]
    return v.reference(Group(variation.WHOLE_JOB, "world", api=MESH, names=tuple(spelt)))


def _along(call: Call) -> Group:
    mesh, key = group_of(call.receiver), call.get("mesh_dim", 0)
    if key is None or call.name == "_flatten":
        return mesh
    keys = [each.constant for each in key.exact_items or [key]]
    places = range(-len(mesh.names), len(mesh.names))
    spelt = [mesh.names[k] if isinstance(k, int) and k in places else k for k in keys]
    if mesh == WORLD._replace(api=MESH):
        return mesh
    if not all(isinstance(each, str) for each in spelt):
        return Group(frozenset(), "other", api=MESH)
    if mesh.names and set(spelt) == set(mesh.names):
        return mesh
    return mesh_group(*map(str, spelt))._replace(api=MESH)


@handler
def do_mesh_axis(call: Call) -> Value:
    return v.reference(_along(call))


@handler
def do_mesh_axes(call: Call) -> Value:
    names = group_of(call.receiver).names
    if not names or "?" in names:
        return v.many(v.reference(Group(frozenset(), "other")))
    return v.sequence(v.reference(mesh_group(name)) for name in names)


@handler
def do_axis_rank(call: Call) -> Value:
    return rank_in(
        call.frame, _along(call), call.site, "this is the rank's place along an axis of the mesh"
    )


@handler
def do_coordinate(call: Call) -> Value:
    names = next((ref.names for ref in call.subject.refs if isinstance(ref, groups.Group)), ())
    note = "this is the rank's place along an axis of the mesh"
    places = [rank_in(call.frame, groups.mesh_group(name), call.site, note) for name in names]
    return v.sequence(places) if places else v.many(do_axis_rank(call))


@handler
def do_scatter_objects(call: Call) -> Value:
    """An object may be a list, and each rank's of its own length."""
    box, parts = (call.get(name) or v.PLAIN for name in call.spec.params[:2])
    part = containers.any_value(parts)
    own = collectives.scattered(call, part._replace(literals=ANYTHING))
    if part.kind in v.SEQUENCES and not part.extent.length.traits & FITTED:
        length = v.contents(own).assuming("the parts differ in length")
        own = own._replace(extent=own.extent if part.exact_items else Extent(length))
    if "copies" in parts.notes:
        own = doubted(own, call.site, "every rank may be sent the same object")
    mutate(call.frame, box, v.sequence([own]))
    return v.NONE


@handler
def do_receive(call: Call) -> Value:
    """A peer may send each rank its own data, or the same to all of them."""
    sent = variation.unknown(call.site, "what the other ranks receive is not known", SYNCED)
    if (buffer := call.get(call.spec.params[0])) is not None:
        filled = mapped(buffer, lambda leaf: Value(sent, leaf.kind, extent=leaf.extent))
        mutate(call.frame, buffer, filled)
    return v.PLAIN


@handler
def do_gather_list(call: Call) -> Value:
    item = collectives.agreed(call, call.get("tensor", 0) or v.PLAIN, _group(call))
    return v.many(item, Extent(Variation(SAME, FITTED), samples.RANKS))


@handler
def do_gather_into_list(call: Call) -> Value:
    """Buffers that copy the shape of the local tensor are wrong if the shapes differ."""
    buffers, sent = call.get("tensor_list") or v.PLAIN, call.get("tensor") or v.PLAIN
    buffer = containers.element(buffers)
    effects = call.frame.effects
    for ours, theirs in (
        (sent.extent.length, buffer.extent.length),
        (sent.extent.inner, buffer.extent.inner),
    ):
        if (
            ours.varies
            and theirs.varies
            and groups.meets(ours, _group(call))
            and isinstance(effects[-1], Operation)
        ):
            effects[-1] = effects[-1]._replace(mismatch=Mismatch("shape", ours))
    return v.PLAIN


@handler
def do_timed_barrier(call: Call) -> Value:
    """With a timeout it tells the ranks that are left that another has stopped."""
    collectives.emit(
        call,
        "monitored_barrier",
        _group(call),
        tags=frozenset({"vote"} if call.given("timeout") else ()),
    )
    return v.PLAIN
