"""Does what a spec says of a call."""

from __future__ import annotations

from functools import partial

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.effects import Effects
from collint.domain.extent import SOME
from collint.domain.groups import SOME_MODEL_GROUP, Group
from collint.domain.merging import Test
from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.index.spec_format import Spec
from collint.index.symbols import Function
from collint.interpret import collectives, containers
from collint.interpret.aliases import mutate, write_in_place
from collint.interpret.arithmetic import of_unknown_shape
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.comparisons import boolean
from collint.interpret.doubts import doubt_list, doubt_storage
from collint.interpret.facets import with_facets
from collint.interpret.frame import Frame
from collint.interpret.references import Closure, Guarded, Managed, Manager, Member
from collint.interpret.truth import truth
from collint.interpret.wrapping import shardings_of, wrappings_nearby

_FAMILIES = {"sharded": ("fsdp1", "fsdp2", "zero3"), "gathering": ("fsdp1", "fsdp2", "zero3")}


def needed(call: Call, spec: Spec, subject: Value | None) -> list[Sharding]:
    """The wrappings of a value that a spec's `needs` asks for."""
    if subject is None:
        return []
    wanted = {each for word in spec.needs for each in _FAMILIES.get(word, (word,))}
    found = shardings_of(call.frame, subject) or shardings_of(
        call.frame, containers.any_value(subject)
    )
    return [
        each
        for each in found
        if (each.strategy in wanted or "wrapped" in wanted) and "generate-only" not in each.options
    ]


def apply_spec(call: Call, spec: Spec, assumption: str = "") -> Value:
    call.spec = spec
    frame, group = call.frame, collectives.group_for(call)
    if "staggered" in spec.facets:
        return _staggered(call, group, assumption)
    if spec.collective:
        _communicate(call, group, assumption or spec.assumes)
    if spec.does:
        result = frame.machine.semantics.handlers[spec.does](call)
    else:
        result = _plain_result(call, group)
    _overwrite(call, group)
    if (out := call.keywords.get("out")) and out.kind == result.kind == v.TENSOR:
        write_in_place(frame, out, out._replace(content=result.content, sample=None), call.site)
    if spec.raises:
        _may_raise(call)
    if spec.marks:
        _mark(call, group)
    elif spec.facets and (not spec.does or spec.does == "declared"):
        result = _described(call, result, group, assumption)
    elif assumption and result.content.varies:
        result = result._replace(content=result.content.assuming(assumption))
    if spec.items:
        note, assumed = spec.note or spec.member, spec.assumes * (not spec.collective)
        item = with_facets(frame, v.PLAIN, spec.items, call.site, note, assumed)
        result = result._replace(elem=item)
    return result


def _communicate(call: Call, group: Group, assumption: str) -> None:
    spec, frame = call.spec, call.frame
    subject = call.get(spec.of or "self", 0 if spec.of else None)
    wrappings: list[Sharding | None] = [*needed(call, spec, subject)[:1]] if spec.needs else [None]
    if spec.collective == "all_gather" and "gathered" in frame.modes:  # FSDP does not gather twice.
        wrappings = [each for each in wrappings if each is None or each.strategy != "fsdp1"]
    is_weak = spec.weak
    if spec.typed and subject is not None and not shardings_of(frame, subject):
        is_weak, group = not _may_be_a_shard(frame, subject), SOME_MODEL_GROUP
    payload = call.get(spec.payload) if spec.payload else None
    tags = frozenset({"weak"} if is_weak else ()) | collectives.vote_tags(payload or _pooled(call))
    mismatch = collectives.mismatch_in(call, group)

    def emit() -> None:
        for each in wrappings:
            collectives.emit(
                call,
                spec.collective,
                group,
                assumption=assumption,
                sharding=each,
                tags=tags,
                mismatch=mismatch,
                payload=collectives.traced_back(call, spec.payload, payload),
            )

    test = Test(call.site, outcome=True)
    if spec.when or spec.unless:
        test = truth(frame, call.get(spec.when or spec.unless) or v.FALSE, call.site)
        test = test if spec.when else test.negated()
        if spec.unless and test.outcome is None and not test.condition.if_true:
            return  # Whoever passes such an argument means it.
        tags |= {"weak"} if spec.unless and test.outcome is None else set()
    branch(frame, test, emit)


def _may_be_a_shard(frame: Frame, tensor: Value) -> bool:
    """Whether FSDP2 may have made it out of sight. One that is read or made here is whole."""
    if all(each.strategy != "fsdp2" for each in wrappings_nearby(frame, gathering=True)):
        return False
    is_typed = tensor.dtype not in ("", v.SOME_FLOAT) and not tensor.refs
    return not is_typed and tensor.notes.isdisjoint(("stored", "host", "whole"))


def _pooled(call: Call) -> Value | None:
    """What each rank puts into a collective that tells all of them about it."""
    name = call.spec.gathers or call.spec.derives
    return call.get(name) if name and call.spec.collective in ("all_reduce", "all_gather") else None


def _staggered(call: Call, group: Group, assumption: str) -> Value:
    """A manager that the main process passes through first, while the others wait at a barrier."""
    frame, note = call.frame, f"{call.name} lets the main process go first"
    is_main = truth(frame, _is_main(call, note), call.site)

    def wait(test: Test) -> Effects:
        barrier = partial(collectives.emit, call, "barrier", group, assumption=assumption)
        return frame.capture(lambda: branch(frame, test, barrier))

    manager = v.reference(Manager(before=wait(is_main.negated()), after=wait(is_main)))
    return v.reference(Managed(manager, call.at(0))) if _is_decorating(call) else manager


def _is_main(call: Call, note: str) -> Value:
    return with_facets(call.frame, v.PLAIN, frozenset({"rank", "is-main"}), call.site, note)


def _is_decorating(call: Call) -> bool:
    return any(isinstance(ref, Function | Closure | Managed | Guarded) for ref in call.at(0).refs)


def _plain_result(call: Call, group: Group) -> Value:
    spec = call.spec
    if spec.value is not None:
        return boolean(spec.value)
    if spec.keeps:
        return call.get(spec.keeps, 0) or v.PLAIN
    if spec.gathers:
        given = call.get(spec.gathers, 0) or v.PLAIN
        result = collectives.reduced(call, collectives.agreed(call, given, group))
        return (
            result
            if result.kind >= v.TUPLE
            else result._replace(extent=result.extent._replace(sample=None))
        )
    if spec.object:
        return call.new(spec.object) if not spec.attribute else _part(call, spec.object)
    if spec.derives and not spec.agrees:
        names = spec.derives.split()
        if spec.derives == "*":
            return of_unknown_shape(v.derived(call.operands), call.subject, call.site)
        return v.derived(filter(None, map(call.get, names)))
    if spec.attribute and call.receiver is not None and call.receiver.objects and not spec.facets:
        return v.opaque(call.receiver.objects[0].child(spec.member))
    if spec.attribute or spec.collective or spec.facets:
        return v.PLAIN
    return v.opaque(call.frame.new_object(call.site, call.name))


def _part(call: Call, section: str) -> Value:
    """An attribute that holds an object of a library. It is the same one each time."""
    owners = call.receiver.objects if call.receiver else []
    return v.reference(owners[0].child(call.name, section)) if owners else call.new(section)


def _overwrite(call: Call, group: Group) -> None:
    spec = call.spec
    for name in spec.agrees.split():
        if (old := call.get(name, 0)) is None:
            continue
        given = call.get(spec.derives) if spec.derives else None
        new = collectives.agreed(call, old, group)
        if given is not None:
            sent = collectives.agreed(call, given, group)
            is_list = old.kind >= v.TUPLE or "list" in name
            extent = old.extent if old.kind >= v.TUPLE and not old.extent.length.varies else SOME
            new = v.many(sent, extent) if is_list else sent._replace(kind=v.TENSOR)
        reductions = {str(ref).rpartition(".")[2] for ref in (call.get("op") or v.PLAIN).refs}
        new = collectives.reduced(call, new)
        if reductions == {"MAX"} and "length" in old.notes:
            new = new.noted("greatest")
        mutate(call.frame, old, new)
        if spec.collective == "all_reduce":  # Each tensor of a list is changed in place.
            for part, agreed in zip(old.parts(), new.parts(), strict=False):
                mutate(call.frame, part, agreed)
        for each in (old, *old.parts()):
            doubt_storage(call.frame, each, call.site)
        doubt_list(call, name, old)
    for name in spec.scatters.split():
        if (old := call.get(name, 0)) is not None:
            mutate(call.frame, old, collectives.scattered(call, old))


def _may_raise(call: Call) -> None:
    spec = call.spec
    if spec.when and not call.given(spec.when):
        return
    local = v.derived(call.operands).content
    if spec.raises != "<data>":
        local = variation.source(
            "data", call.site, spec.note or f"{call.name} can fail on one rank"
        )
    elif not local.varies:
        return
    failure = local.through(call.site, f"{call.name} can fail on it").assuming(
        "the error strikes only some ranks"
    )
    call.frame.may_raise(frozenset(spec.raises.split()), failure, call.site)


def _mark(call: Call, group: Group) -> None:
    old = call.get(call.spec.marks)
    if old is not None and old.content.level <= variation.UNKNOWN and old.constant is OTHER:
        note = call.spec.note or call.name
        mutate(
            call.frame,
            old,
            with_facets(call.frame, old, call.spec.facets, call.site, note, "", group),
        )


def _described(call: Call, result: Value, group: Group, assumption: str) -> Value:
    spec, frame = call.spec, call.frame
    note = spec.note or f"{call.name} {'is' if spec.attribute else 'returns'} this"
    first = call.at(0)
    if "alone" in spec.facets:
        if not call.args or first.kind == v.NUMBER:  # It is given options, and then the function.
            return v.reference(Member(spec, call.receiver, call.name, assumption))
        is_main = _is_main(call, f"{call.name} runs it on one rank only")
        return v.reference(Guarded(is_main, first, call.site))
    result = with_facets(
        frame,
        result,
        spec.facets | {"distant"} if spec.weak else spec.facets,
        call.site,
        note,
        assumption or spec.assumes * (not spec.collective),
        group,
    )
    if _is_decorating(call) and any(isinstance(ref, Manager) for ref in result.refs):
        return v.reference(Managed(result, first))
    return result
