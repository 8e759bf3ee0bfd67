"""Starting the ranks from one parent process."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.groups import WORLD
from collint.domain.leaves import doubted, mapped
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.variation import PASS
from collint.interpret.calls import Call
from collint.interpret.facets import rank_in
from collint.interpret.references import objects_in
from collint.libraries.python.system import call_with, do_thread
from collint.libraries.registry import handler

_ARGUMENTS = ("args", "kwargs")


@handler
def do_spawn(call: Call) -> Value:
    rank = rank_in(
        call.frame, WORLD, call.site, "each process gets its own index as the first argument"
    )
    _run_ranks(call, call.get("fn"), _from_the_parent(call, "args"), None, rank)
    return v.NONE


@handler
def do_process(call: Call) -> Value:
    """A loop that starts a process in each pass, and hands it the pass's number, starts ranks."""
    given = [value for each in map(call.get, _ARGUMENTS) if each for value in each.parts()]
    if not any(map(_counts_passes, given)):
        return do_thread(call)
    rank = rank_in(call.frame, WORLD, call.site, "each process gets its own number from the loop")
    args, kwargs = (
        each and mapped(each, lambda leaf: rank if _counts_passes(leaf) else leaf)
        for each in (_from_the_parent(call, name) for name in _ARGUMENTS)
    )
    _run_ranks(call, call.get("target"), args, kwargs)
    return call.new("threading.Thread")


def _run_ranks(
    call: Call, target: Value | None, args: Value | None, kwargs: Value | None, *first: Value
) -> None:
    mark = len(call.frame.pending)
    call_with(call, target or v.PLAIN, args, kwargs, *first)
    del call.frame.pending[mark:]  # An error ends all the ranks before the parent hears of it.


def _counts_passes(value: Value) -> bool:
    return value.kind == v.NUMBER and bool(value.content.traits & PASS)


def _from_the_parent(call: Call, name: str) -> Value | None:
    """What a child is given. One process read its clock or drew numbers for all the children."""
    frame, args = call.frame, call.get(name)
    if args is None:
        return None

    def shared(leaf: Value) -> Value:
        if leaf.content.cause == "rank":
            return leaf
        return doubted(leaf, call.site, "one process hands it to all that it starts")

    if args.items and (count := call.get("nprocs")) is not None:
        items = (each.noted("processes") if each is count else each for each in args.items)
        args = args._replace(items=tuple(items))
    given = set(objects_in(args))
    for cell in [each for each in frame.visible_cells() if _is_within(each[0], given)]:
        held = frame.read(cell)
        if held is not None and (changed := mapped(held, shared)) != held:
            frame.write(cell, changed)
    return mapped(args, shared)


def _is_within(owner: object, objects: set[Object]) -> bool:
    return type(owner) is Object and not objects.isdisjoint((owner, *owner.holders()))
