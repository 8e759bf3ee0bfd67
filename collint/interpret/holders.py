"""Names by which code can refer to each wrapped model, for a fix to hand to the shim."""

from __future__ import annotations

from collections.abc import Iterator

from collint.domain import values as v
from collint.domain.effects import Holders
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.witness import Site
from collint.interpret.frame import SHARDING, Frame
from collint.interpret.references import Partial


def holders(frame: Frame) -> Holders:
    """One name for each model, since one statement can wrap several. Their parts are left out."""
    found: dict[tuple[Site, tuple[Object, ...]], str] = {}
    named = list(_named(frame))
    # A model's own name is better than that of something which holds it.
    for name, model in [*named, *((n, part) for n, value in named for part in _held(value))]:
        cells = [frame.read((obj, SHARDING)) for obj in model.objects if obj.is_touched]
        for each in (model, *filter(None, cells)):
            for sharding in each.sharding:
                # The shim finds a group from sharded parameters or from a wrapper.
                is_visible = sharding.gathers or sharding.api
                if is_visible and (sharding.reach != "part" or name != "self"):
                    found.setdefault((sharding.witness[-1].site, tuple(model.objects)), name)
    models = {(site, obj) for site, objects in found for obj in objects}
    return tuple(
        (site, name)
        for (site, objects), name in found.items()
        if not any((site, outer) in models for obj in objects for outer in obj.holders())
    )


def _named(frame: Frame) -> Iterator[tuple[str, Value]]:
    scopes = [each for each in (frame.scope, frame.closure, frame.module) if each is not None]
    yield from ((name, value) for name, value in frame.variables.items() if name[:1] != "<")
    receiver = frame.variables.get("self", v.PLAIN).objects
    for owner, name in dict.fromkeys([*frame.cells, *frame.reads]):
        value = frame.cells.get((owner, name)) or frame.reads.get((owner, name))
        if value and name[:1] != "<" and (owner in scopes or owner in receiver):
            yield (name if owner in scopes else f"self.{name}"), value


def _held(value: Value) -> Iterator[Value]:
    if value.kind in (v.TUPLE, v.LIST):
        yield from value.parts()
    for ref in value.refs:
        if isinstance(ref, Partial):
            yield from (ref.callee, *ref.arguments, *(each for _, each in ref.keywords))
