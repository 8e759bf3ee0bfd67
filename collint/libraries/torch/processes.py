"""Starting the ranks from one parent process."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.groups import WORLD
from collint.domain.leaves import doubted, mapped
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.interpret.facets import rank_in
from collint.interpret.references import objects_in
from collint.libraries.python.system import call_with
from collint.libraries.registry import handler


@handler
def do_spawn(call: Call) -> Value:
    rank = rank_in(
        call.frame, WORLD, call.site, "each process gets its own index as the first argument"
    )
    mark = len(call.frame.pending)
    call_with(call, call.get("fn") or v.PLAIN, _from_the_parent(call), None, rank)
    del call.frame.pending[mark:]  # An error ends all the ranks before the parent hears of it.
    return v.NONE


def _from_the_parent(call: Call) -> Value | None:
    """The arguments of `spawn`. One process read its clock or drew numbers for all the children."""
    frame, args = call.frame, call.get("args")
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
