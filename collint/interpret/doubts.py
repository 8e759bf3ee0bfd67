"""What is no longer known to differ, once something may have made it agree in place."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.join import join
from collint.domain.leaves import doubted, mapped
from collint.domain.objects import ELEMENT
from collint.domain.values import Value
from collint.domain.variation import SYNCED, Variation
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.frontend.names import access_path
from collint.interpret.aliases import mutate
from collint.interpret.calls import Call
from collint.interpret.frame import Frame
from collint.interpret.wrapping import SOME_PART


def doubt_fields(frame: Frame, value: Value, site: Site) -> None:
    """Some fields of an object have been made to agree, and it is not known which."""

    def unsure(leaf: Value) -> Value:
        if not leaf.content.varies or "rank" in leaf.notes:
            return leaf
        content = leaf.content.doubted(site, "this may make it equal").plus(SYNCED)
        return leaf._replace(content=content, sample=None)

    for obj in value.objects:
        while obj.parent is not None and obj.name in (ELEMENT, SOME_PART, "__dict__"):
            obj = obj.parent
        if obj.is_built or obj.is_touched or obj.cls:
            for cell in [each for each in frame.visible_cells() if each[0] is obj]:
                held = frame.read(cell)
                if held is not None and (changed := mapped(held, unsure)) != held:
                    frame.write(cell, changed)


def doubt_stores(frame: Frame, receiver: Value, names: Iterable[str], missing: Variation) -> None:
    """A method that was not followed may have set these fields, which held a literal."""
    for cell in product(receiver.objects, sorted(names)):
        if (held := frame.read(cell)) is not None and held.constant is not OTHER:
            frame.write(cell, join(held, Value(missing)))


def doubt_storage(frame: Frame, tensor: Value, site: Site) -> None:
    """A tensor may have been made equal, and with it the others that share its storage."""
    base = tensor.base or tensor
    views = [e for held in frame.held() for e in (held, *held.parts()) if e.base is base]
    for each in (base, *views):
        if each is not tensor and each.content.varies:
            content = each.content.doubted(site, "this may make its storage equal").plus(SYNCED)
            mutate(frame, each, each._replace(content=content, sample=None))


def doubt_aliases(frame: Frame, field: Value | None, site: Site) -> None:
    """A callee has made a field agree, which it may have done to the caller's own tensor."""
    if field is not None and field.content.varies:
        content = field.content.doubted(site, "this may reduce it in place").plus(SYNCED)
        mutate(frame, field, field._replace(content=content, sample=None))


def doubt_list(call: Call, name: str, item: Value) -> None:
    """`all_reduce(totals[i])` reduces one of the items, and it is not known which."""
    frame, node = call.frame, call.written(name)
    if type(node) is n.Subscript and type(node.key) is not n.Const and access_path(node.value):
        whole = frame.evaluate(node.value)
        if whole.kind in (*v.SEQUENCES, v.DICT) and all(each is not item for each in whole.parts()):
            mutate(frame, whole, doubted(whole, call.site, "this reduces one of its items"))


def is_named_like_an_exchange(frame: Frame, name: str) -> bool:
    words = frame.machine.program.specs.listed["@exchange-words"]
    return not words.keys().isdisjoint(name.lower().split("_"))


def _asks_for_a_handle(call: Call) -> bool:
    return "async_op" in call.keywords or call.name.endswith("_")


def _only_reports(call: Call) -> bool:
    listed = call.frame.machine.program.specs.listed
    words = call.name.lower().split("_")
    return any(word in listed["@printers"] or word in listed["@recorders"] for word in words)


def doubt_arguments(call: Call, receiver: Value | None = None) -> None:
    """A call that is made for its effect, and not followed, may have reduced a tensor in place.

    It may have filled an empty container. One that is named like an exchange may have reached into
    any container or object.
    """
    if not call.is_statement and not (
        _asks_for_a_handle(call) and is_named_like_an_exchange(call.frame, call.name)
    ):
        return
    frame, missing = call.frame, f"{call.name}() may have changed it"
    is_exchange = is_named_like_an_exchange(call.frame, call.name)
    if not is_exchange and _only_reports(call):
        return
    for argument in call.operands:
        if argument.kind in v.TENSORS and argument.content.varies:
            unsure = argument.content.doubted(call.site, missing)
            mutate(frame, argument, argument._replace(content=unsure))
            if is_exchange:
                doubt_storage(frame, argument, call.site)
        elif argument.kind in (v.LIST, v.SET, v.DICT) and argument.extent.sample == 0:
            mutate(frame, argument, v.many(v.PLAIN, kind=argument.kind))
        elif is_exchange and argument.kind >= v.TUPLE:
            for each in (argument, *argument.parts()):
                mutate(frame, each, doubted(each, call.site, missing))
        elif is_exchange:
            doubt_fields(frame, argument, call.site)
    if is_exchange and receiver is not None:
        doubt_fields(frame, receiver, call.site)
