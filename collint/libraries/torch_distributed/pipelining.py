"""Stages and schedules, which remember the group that they span."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.groups import Group, mesh_group
from collint.domain.values import Value
from collint.interpret import collectives, containers, models
from collint.interpret.calls import Call
from collint.interpret.facets import with_facets
from collint.libraries.registry import handler

_GROUP = "<group>"


def _group(call: Call) -> Group:
    known = collectives.group_of(call.field(_GROUP) or v.PLAIN)
    return mesh_group("pp") if known.role == "other" else known


@handler
def do_pipeline_stage(call: Call) -> Value:
    default = v.PLAIN if call.more_keywords else v.NONE
    return call.new(call.spec.object, {_GROUP: call.get("group") or default})


@handler
def do_pipeline_schedule(call: Call) -> Value:
    given = call.subject
    stage = containers.element(given) if given.kind >= v.TUPLE else given
    return call.new(call.spec.object, {_GROUP: call.field(_GROUP, stage) or v.PLAIN})


@handler
def do_in_pipeline(call: Call) -> Value:
    spec = call.spec
    return with_facets(call.frame, v.PLAIN, spec.facets, call.site, spec.note, "", _group(call))


@handler
def do_schedule_step(call: Call) -> Value:
    collectives.emit(call, f"pipeline {call.spec.member}", _group(call))
    return Value(models.local_input(call))
